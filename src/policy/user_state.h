// The policy's state is a fold over the history's rows, so a correction, which changes a row that has been
// applied, needs a replay from that row on. Snapshots keep the replay short. They are taken only during a
// replay, so a session without corrections takes none.
#pragma once

#include <array>
#include <cstdint>
#include <memory>

#include "dataset/feedback_history.h"
#include "policy/policy.h"

namespace tpgr {

/// A user's history and the policy's state for it. The state depends only on the rows, never on how the calls
/// were interleaved.
class UserState {
 public:
  /// `policy` and `scale` must outlive this.
  UserState(const Policy& policy, const RewardScale& scale)
      : scale_(scale), history_(scale), current_(policy.start_session()) {}

  /// Changes only the history. `value` is NaN for none, and must otherwise pass `RewardScale::check`.
  void add_feedback(ItemId item, double value, bool is_correction = false, double time = kNoTime) {
    history_.add(item, value, is_correction, time);
  }
  /// See `FeedbackHistory::append_row`.
  void append_row(ItemId item, double value, double time, bool was_skipped = false) {
    history_.append_row(item, value, time, was_skipped);
  }
  /// Applies to the results of `get_policy_session` until the next call or `reset`.
  void set_request_time(double time) { request_time_ = time; }
  /// Like `set_request_time`.
  void set_request_context(EncodedContext context) { request_context_ = std::move(context); }
  /// Applies up to `max_rows` pending rows to the policy's state. Returns whether none is left.
  bool apply_rows(size_t max_rows = SIZE_MAX);
  /// Applies all pending rows first. The reference is valid until the next change.
  const PolicySession& get_policy_session();
  void reset();

  const FeedbackHistory& get_history() const { return history_; }
  /// Whether a row has changed after it was applied, since the last `reset`.
  bool has_corrections() const { return has_corrections_; }
  /// Includes the snapshots.
  size_t estimate_bytes() const;

 private:
  /// Snapshot i is taken between one and two times interval i before the end of the history.
  static constexpr std::array<size_t, 3> kSnapshotIntervals{32, 256, 2048};

  /// Restores the latest state that has applied at most `row_count` rows.
  void rewind_state(size_t row_count);
  void save_due_snapshots();

  const RewardScale& scale_;
  FeedbackHistory history_;
  std::unique_ptr<PolicySession> current_;
  std::array<std::unique_ptr<PolicySession>, kSnapshotIntervals.size()> snapshots_;  // Each may be null.
  double request_time_ = kNoTime;
  EncodedContext request_context_;
  bool is_replaying_ = false;
  bool has_corrections_ = false;
};

}  // namespace tpgr
