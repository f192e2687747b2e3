// The retention rule of both stores. A decision is deleted once it is older than the retention period. Any
// other record is deleted with its whole stream, once the stream's newest record is that old.
#pragma once

#include <chrono>
#include <cstdint>
#include <string>
#include <string_view>

#include "tpgr/option.h"

namespace tpgr {

inline constexpr std::string_view kDecisionPrefix = R"({"type":"decision")";

inline constexpr std::chrono::days kDefaultRetention{30};
inline constexpr std::chrono::milliseconds kUnlimitedRetention{0};

inline std::string format_unlimited_retention_warning() {
  return "the state has no stored retention and holds records older than the default of 30 days, so no "
         "record is deleted; pass " +
         format_option("retention-days") + " once to set it";
}

/// Returns the retention for a state that has none stored, given the age of its oldest record in
/// microseconds. A record that the default would have deleted shows that a longer setting was in use.
inline std::chrono::milliseconds infer_retention(std::int64_t oldest_age) {
  constexpr std::chrono::days kUpgradeDowntime{1};
  const bool is_too_old = std::chrono::microseconds(oldest_age) > kDefaultRetention + kUpgradeDowntime;
  return is_too_old ? kUnlimitedRetention : kDefaultRetention;
}

}  // namespace tpgr
