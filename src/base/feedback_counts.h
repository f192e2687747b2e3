#pragma once

#include <algorithm>

#include "base/types.h"

namespace tpgr {

/// Running counts of a session's feedback.
struct FeedbackCounts {
  int positive_count = 0;
  int negative_count = 0;
  int streak = 0;  ///< The count of consecutive positive rewards, or minus that of negative ones.
  size_t steps_since_positive = 0;

  void add(Reward feedback) {
    const float reward = feedback.value_or(0);
    positive_count += static_cast<int>(reward > 0);
    negative_count += static_cast<int>(reward < 0);
    steps_since_positive = reward > 0 ? 0 : steps_since_positive + 1;
    streak = reward > 0 ? std::max(streak, 0) + 1 : reward < 0 ? std::min(streak, 0) - 1 : 0;
  }
};

}  // namespace tpgr
