// Parallel validation of whole arrays, so that loading a large file is bound by memory bandwidth.
#pragma once

#include <atomic>
#include <cmath>

#include "base/array.h"
#include "base/parallel.h"

namespace tpgr {

/// Returns whether `predicate(index)` holds for all of [0, count). A branch-free predicate is vectorized.
bool all_indices_satisfy(size_t count, const auto& predicate) {
  constexpr size_t kBlockSize = 1 << 16;
  const auto check_range = [&](size_t begin, size_t end) {
    std::uint32_t failed = 0;
    for (size_t index = begin; index < end; ++index) failed |= static_cast<std::uint32_t>(!predicate(index));
    return failed == 0;
  };
  if (count <= kBlockSize) return check_range(0, count);
  std::atomic<bool> all_passed = true;
  parallel_blocks(count, kBlockSize, [&](size_t begin, size_t end) {
    if (!check_range(begin, end)) all_passed = false;
  });
  return all_passed;
}

template <class T>
bool all_satisfy(const Array<T>& values, const auto& predicate) {
  return all_indices_satisfy(values.size(), [&](size_t index) { return predicate(values[index]); });
}

inline bool all_finite(std::span<const float> values) {
  return all_indices_satisfy(values.size(), [&](size_t index) { return std::isfinite(values[index]); });
}

/// Returns whether `offsets` are the CSR row offsets of `size` elements, with no row over `max_row_size`.
inline bool are_valid_row_offsets(const Array<std::uint64_t>& offsets, size_t size, size_t max_row_size) {
  // A decreasing offset wraps around to a row size above any limit.
  return !offsets.empty() && offsets[0] == 0 && offsets.back() == size &&
         all_indices_satisfy(offsets.size() - 1,
                             [&](size_t row) { return offsets[row + 1] - offsets[row] <= max_row_size; });
}

}  // namespace tpgr
