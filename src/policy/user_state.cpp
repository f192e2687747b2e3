#include "policy/user_state.h"

namespace tpgr {
namespace {

size_t count_applied_rows(const std::unique_ptr<PolicySession>& state) {
  return state == nullptr ? 0 : state->event_count();
}

}  // namespace

bool UserState::apply_rows(size_t max_rows) {
  if (const size_t unchanged = history_.take_unchanged_count(); unchanged < count_applied_rows(current_))
    rewind_state(unchanged);
  const auto pending = history_.get_rows().subspan(count_applied_rows(current_));
  for (const FeedbackHistory::Row& row : pending.first(std::min(pending.size(), max_rows))) {
    if (is_replaying_) save_due_snapshots();
    current_->observe(row.to_event(scale_));
  }
  const bool is_complete = pending.size() <= max_rows;
  if (is_complete) is_replaying_ = false;
  return is_complete;
}

const PolicySession& UserState::get_policy_session() {
  apply_rows();
  current_->set_request_time(request_time_);  // A replay may have replaced `current_`.
  current_->set_request_context(request_context_);
  return *current_;
}

void UserState::reset() {
  history_.clear();
  current_->reset();
  snapshots_ = {};
  request_time_ = kNoTime;
  request_context_.clear();
  is_replaying_ = has_corrections_ = false;
}

size_t UserState::estimate_bytes() const {
  // A state grows with its item-kNN scores, which reach their limit at about 160 rows.
  const auto estimate_state_bytes = [](size_t row_count) {
    return 24'000 + 5'000 * std::min<size_t>(row_count, 160) + 50 * row_count;
  };
  size_t bytes = estimate_state_bytes(count_applied_rows(current_)) + 90 * history_.get_rows().size();
  for (const auto& snapshot : snapshots_)
    bytes += snapshot == nullptr ? 0 : estimate_state_bytes(count_applied_rows(snapshot));
  return bytes;
}

void UserState::rewind_state(size_t row_count) {
  for (auto& snapshot : snapshots_) {
    if (count_applied_rows(snapshot) > row_count) snapshot.reset();
  }
  if (const auto& latest = *std::ranges::max_element(snapshots_, {}, count_applied_rows)) {
    current_ = latest->clone();
  } else {
    current_->reset();
  }
  is_replaying_ = has_corrections_ = true;
}

void UserState::save_due_snapshots() {
  const size_t applied = count_applied_rows(current_);
  for (size_t index = 0; index < snapshots_.size(); ++index) {
    const size_t interval = kSnapshotIntervals[index];
    const bool is_due = applied + interval == history_.get_rows().size() / interval * interval;
    if (is_due && applied > count_applied_rows(snapshots_[index])) snapshots_[index] = current_->clone();
  }
}

}  // namespace tpgr
