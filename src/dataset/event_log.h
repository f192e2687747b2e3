// A Dataset has one merged reward per user and item. Sequence models and time-based evaluation instead need
// every row of the log, including repeats and impressions without feedback.
#pragma once

#include <vector>

#include "dataset/raw_events.h"

namespace tpgr {

struct EventLog {
  /// Users x items, with one entry per row of the log. The reward is NaN for an impression without feedback.
  CsrMatrix rows;
  /// Unix seconds per entry, or NaN if it has none. Empty if no entry has a time.
  Array<double> times;

  size_t user_count() const { return rows.row_count(); }
  size_t item_count() const { return rows.column_count; }
  size_t event_count() const { return rows.entries.size(); }
  double get_time(size_t entry) const { return times.empty() ? kNoTime : times[entry]; }

  /// Replaces `events` by the user's, in order. Each event after the first on an item has `is_repeat` set.
  void get_events(UserId user, std::vector<Event>& events) const;
  /// Returns one row per element of `users`, with the events that are not at or after `end_time`.
  EventLog select_users(std::span<const UserId> users, double end_time = HUGE_VAL) const;
  /// Item i becomes old_to_new_index[i]. Its events are removed if that is kNone.
  void remap_items(std::span<const ItemId> old_to_new_index, size_t new_item_count);
  /// Returns each user's largest reward in magnitude per item. It omits the users who have none.
  CsrMatrix merge_rewards() const;
};

/// Returns the rows that `dataset` was made from, with raw values instead of rewards.
EventLog read_raw_log(const Dataset& dataset, const RawEvents& raw_events);
/// Converts `rows`, which hold raw values, to rewards on `scale`.
EventLog make_event_log(CsrMatrix rows, Array<double> times, const RewardScale& scale);
/// Returns the rows that `dataset` was made from. If `raw_events` is null, these are its merged entries.
EventLog make_event_log(const Dataset& dataset, const RawEvents* raw_events);

}  // namespace tpgr
