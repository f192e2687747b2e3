#pragma once

#include <algorithm>
#include <cmath>

#include "models/two_stage/sequence/sequence_index.h"

namespace tpgr {

/// When an event or a request takes place. A time is in units of SequenceIndex::time_scale after the model's
/// latest data, so it is negative within the training period.
struct SessionTime {
  double value = 0;
  double gap_seconds = kNoTime;  ///< Since the previous interaction, if both have a time.
};

/// Applies the rules for times, so that encoders receive finite times that never decrease:
/// - An event or request without a time follows both the model's latest data and the session's latest event.
/// - One that is earlier than its predecessor is simultaneous with it.
/// - A model that was trained without times ignores them.
class SessionClock {
 public:
  /// `index` must outlive this.
  explicit SessionClock(const SequenceIndex& index) : index_(&index) {}

  SessionTime get_time(double unix_seconds) const {
    const bool has_time = !std::isnan(unix_seconds) && index_->time_scale > 0;
    const double seconds = get_seconds(unix_seconds);
    return {has_time || seconds != 0 ? seconds / index_->time_scale : 0,
            has_time ? seconds - interaction_seconds_ : kNoTime};
  }
  /// Like `get_time`, but a request without a time still has a gap if the latest interaction has a time.
  SessionTime get_request_time(double unix_seconds) const {
    return get_time(std::isnan(unix_seconds) ? index_->latest_time : unix_seconds);
  }
  SessionTime advance(const Event& event) {
    const SessionTime time = get_time(event.time);
    latest_seconds_ = get_seconds(event.time);
    if (event.reward && !event.was_skipped)
      interaction_seconds_ = std::isnan(event.time) ? kNoTime : latest_seconds_;
    return time;
  }

 private:
  double get_seconds(double unix_seconds) const {
    constexpr double kMaxOffset = 1e12;
    const bool has_time = !std::isnan(unix_seconds) && index_->time_scale > 0;
    return std::max(has_time ? std::clamp(unix_seconds - index_->latest_time, -kMaxOffset, kMaxOffset) : 0,
                    latest_seconds_);
  }

  const SequenceIndex* index_;
  double latest_seconds_ = -HUGE_VAL;
  double interaction_seconds_ = kNoTime;
};

}  // namespace tpgr
