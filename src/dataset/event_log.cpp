#include "dataset/event_log.h"

#include "base/index_map.h"
#include "base/parallel.h"

namespace tpgr {
namespace {

/// Applies `transform` to the rows, which it may erase, with the functions that operate on a Log.
void transform_as_log(EventLog& events, const auto& transform) {
  Log log{.rows = std::move(events.rows), .times = std::move(events.times), .has_values = true};
  transform(log);
  events = {std::move(log.rows), std::move(log.times)};
}

}  // namespace

void EventLog::get_events(UserId user, std::vector<Event>& events) const {
  thread_local IndexMap items;
  items.clear();
  events.clear();
  for (size_t entry = rows.starts[user]; const auto [item, reward] : rows.row(user)) {
    const size_t distinct_count = items.size();
    events.push_back({.item = item,
                      .reward = std::isnan(reward) ? Reward() : reward,
                      .is_repeat = items.insert(item) < distinct_count,
                      .time = get_time(entry++)});
  }
}

EventLog EventLog::select_users(std::span<const UserId> users, double end_time) const {
  EventLog result{.rows = {.column_count = item_count()}};
  // Reserved pages cost nothing until written.
  result.rows.entries.reserve(event_count());
  result.times.reserve(times.size());
  for (const UserId user : users) {
    for (size_t entry = rows.starts[user]; entry < rows.starts[user + 1]; ++entry) {
      if (get_time(entry) >= end_time) continue;
      result.rows.entries.push_back(rows.entries[entry]);
      if (!times.empty()) result.times.push_back(times[entry]);
    }
    result.rows.starts.push_back(result.event_count());
  }
  return result;
}

void EventLog::remap_items(std::span<const ItemId> old_to_new_index, size_t new_item_count) {
  for (SparseEntry& entry : rows.entries) entry.index = old_to_new_index[entry.index];
  rows.column_count = new_item_count;
  transform_as_log(
      *this, [](Log& log) { erase_rows_if(log, [](SparseEntry entry) { return entry.index == kNone; }); });
}

CsrMatrix EventLog::merge_rewards() const {
  Log log{.rows = rows};
  merge_repeated_pairs(log, FeedbackKind::kEvents);
  drop_rows_without_reward(log);
  Array<std::uint64_t>& starts = log.rows.starts;
  starts.resize(std::ranges::unique(starts).begin() - starts.begin());
  return std::move(log.rows);
}

EventLog make_event_log(CsrMatrix rows, Array<double> times, const RewardScale& scale) {
  EventLog events{std::move(rows), std::move(times)};
  transform_as_log(events, [&](Log& log) { assign_rewards(log, scale); });
  return events;
}

EventLog read_raw_log(const Dataset& dataset, const RawEvents& raw_events) {
  CsrMatrix rows{.column_count = dataset.interactions.column_count};
  for (UserId user = 0; user < dataset.interactions.row_count(); ++user)
    rows.starts.push_back(rows.starts.back() + raw_events.count_events(user));
  rows.entries.resize(rows.starts.back());
  Array<double> times(dataset.times.empty() ? 0 : rows.entries.size());
  parallel_blocks(rows.row_count(), 1024, [&](size_t begin, size_t end) {
    for (size_t user = begin; user < end; ++user) {
      const std::span<SparseEntry> row = rows.row(user);
      raw_events.copy_events(
          dataset, user, row,
          times.empty() ? std::span<double>() : times.slice(rows.starts[user], row.size()));
    }
  });
  return {std::move(rows), std::move(times)};
}

EventLog make_event_log(const Dataset& dataset, const RawEvents* raw_events) {
  if (raw_events == nullptr) return {dataset.interactions, dataset.times};
  auto [rows, times] = read_raw_log(dataset, *raw_events);
  return make_event_log(std::move(rows), std::move(times), dataset.scale);
}

}  // namespace tpgr
