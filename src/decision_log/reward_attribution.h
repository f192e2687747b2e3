// Computes when each decision's rewards become final: after `wait`, at the session's next decision, or early
// once all its items have feedback. The result depends only on records up to that time, so it is stable, and
// consecutive windows contain each decision exactly once.
//
// Early feedback is a biased sample if clients report only positive feedback. So early finalization happens
// only at a high-response time: one at which at least 90% of the recent decisions are fully answered.
#pragma once

#include "decision_log/stored_records.h"

namespace tpgr {

/// An interval (from, to] that is known to contain no high-response time.
struct LowResponseInterval {
  Microseconds from = 0;
  Microseconds to = 0;
};

class RewardAttribution {
 public:
  RewardAttribution(const StoredRecords& stored, Microseconds wait, LowResponseInterval low_response = {});

  /// Returns Unix seconds, or infinity if the time is after `now`.
  double get_finalization_time(size_t slate, Microseconds now) const;
  /// The same for an infinite `wait`.
  double get_finalization_time_without_timeout(size_t slate) const;
  /// Returns whether the decisions finalized in (since, until] are determined, given every stream that has a
  /// record in (from, until] or a decision whose deadline is in the window.
  bool is_window_determined(Microseconds from, Microseconds since, Microseconds until) const;
  /// Returns the longest low-response interval that ends at `until`, given the same streams.
  LowResponseInterval get_low_response_interval(Microseconds from, Microseconds until) const;

 private:
  struct DecisionTimes {
    Microseconds made_at = 0;
    Microseconds answered_at = kMaxTime;    ///< When its last item received feedback.
    Microseconds superseded_at = kMaxTime;  ///< The time of the session's next decision.
    Microseconds deadline = 0;              ///< The minimum of `made_at + wait` and `superseded_at`.
  };

  void compute_decision_times(const StoredRecords& stored);
  void compute_high_response_times();
  /// Returns the time from which `high_response_times_` is exact, given every stream active after `from`.
  Microseconds get_exact_start(Microseconds from) const;
  /// Returns the first one at or after `time`, or kMaxTime.
  Microseconds find_high_response_time(Microseconds time) const;

  Microseconds wait_;
  LowResponseInterval low_response_;
  std::vector<DecisionTimes> times_;                            // Per slate.
  std::vector<std::pair<Microseconds, Microseconds>> by_time_;  // (made_at, answered_at)
  std::vector<Microseconds> high_response_times_;
};

}  // namespace tpgr
