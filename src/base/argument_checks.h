#pragma once

#include <fmt/core.h>

#include <cmath>
#include <cstdint>
#include <span>
#include <string_view>

#include "tpgr/error.h"

namespace tpgr {

inline void require_size(std::string_view name, size_t actual, size_t expected) {
  if (actual != expected) throw InputError(fmt::format("there are {} {}; give {}", actual, name, expected));
}

inline void require_in_range(std::string_view name, std::int64_t value, std::int64_t low, std::int64_t high) {
  if (value < low || value > high)
    throw InputError(fmt::format("there is no {} {}; give one from {} to {}", name, value, low, high));
}

/// The bound of 1e12 keeps sums of squares within the range of a float.
inline void require_finite(std::string_view name, std::span<const float> values) {
  for (const float value : values) {
    if (!(std::abs(value) <= 1e12F))
      throw InputError(
          fmt::format("{} holds {}; give finite numbers of magnitude at most 1e12", name, value));
  }
}

}  // namespace tpgr
