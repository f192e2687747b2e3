#include "dataset/append_events.h"

#include <algorithm>
#include <bit>

#include "base/parallel.h"

namespace tpgr {
namespace {

/// The time, the item and the bits of the value.
using EventKey = std::tuple<double, ItemId, std::uint32_t>;

/// Sets the item to kNone in each of the user's rows that matches a stored event.
void mark_stored_events(Log& log, UserId user, const UserData& stored, std::span<const ItemId> item_indices) {
  const UserId stored_user = stored.find_user(log.users[user]);
  const std::span<SparseEntry> row = log.rows.row(user);
  if (stored_user == kNone || row.empty()) return;
  const auto make_key = [&](double time, ItemId item, float value) {
    return EventKey(time, item, log.has_values ? std::bit_cast<std::uint32_t>(value) : 0);
  };
  const std::span<const double> times = log.times.slice(log.rows.starts[user], row.size());
  std::vector<EventKey> keys;
  for (size_t index = stored.events.starts[stored_user];
       const auto [item, value] : stored.events.row(stored_user)) {
    const double time = stored.times[index++];
    if (time >= times.front()) keys.push_back(make_key(time, item_indices[item], value));
  }
  std::ranges::sort(keys);
  std::vector<size_t> match_counts(keys.size() + 1);  // Indexed by the first of each run of equal keys.
  for (size_t index = 0; index < row.size(); ++index) {
    const EventKey key = make_key(times[index], row[index].index, row[index].reward);
    const size_t first = std::ranges::lower_bound(keys, key) - keys.begin();
    const size_t unmatched = first + match_counts[first];
    if (unmatched == keys.size() || keys[unmatched] != key) continue;
    ++match_counts[first];
    row[index].index = kNone;
  }
}

}  // namespace

size_t drop_rows_without_item(Log& log) {
  return erase_rows_if(log, [](SparseEntry entry) { return entry.index == kNone; });
}

size_t drop_stored_events(Log& log, const UserData& stored, std::span<const ItemId> item_indices) {
  if (log.times.empty() || stored.times.empty()) return 0;
  parallel_blocks(log.rows.row_count(), 256, [&](size_t begin, size_t end) {
    for (size_t user = begin; user < end; ++user) mark_stored_events(log, user, stored, item_indices);
  });
  return drop_rows_without_item(log);
}

UserData append_events(const UserData& stored, std::span<const ItemId> item_indices, const Log& log,
                       std::span<const UserId> log_users, const IdTable& item_ids) {
  UserData result{.item_ids = item_ids.texts(),
                  .file_digests = stored.file_digests,
                  .attribute_keys = stored.attribute_keys};
  result.file_digests.append(log.file_digests);
  CsrMatrix& events = result.events;
  const bool has_times = !stored.times.empty() || !log.times.empty();
  events.entries.reserve(stored.events.entries.size() + log.rows.entries.size());
  if (has_times) result.times.reserve(stored.events.entries.size() + log.rows.entries.size());

  const auto add_event = [&](SparseEntry event, const Array<double>& times, size_t index) {
    if (event.index == kNone) return;
    events.entries.push_back(event);
    if (has_times) result.times.push_back(times.empty() ? NAN : times[index]);
  };
  // Either index may be kNone.
  const auto add_user = [&](std::uint64_t hash, UserId stored_user, UserId log_user) {
    result.hashes.push_back(hash);
    result.ids.push_back(log_user != kNone ? log.users[log_user] : stored.ids[stored_user]);
    if (!stored.attribute_keys.empty())
      result.attributes.push_back(stored_user != kNone ? stored.attributes[stored_user] : "");
    const size_t start = events.entries.size();
    if (stored_user != kNone) {
      for (size_t index = stored.events.starts[stored_user];
           const auto [item, value] : stored.events.row(stored_user))
        add_event({item_indices[item], value}, stored.times, index++);
    }
    if (log_user != kNone) {
      for (size_t index = log.rows.starts[log_user]; const SparseEntry event : log.rows.row(log_user))
        add_event(event, log.times, index++);
    }
    events.starts.push_back(events.entries.size());
    if (log_user == kNone || !has_times) return;
    const std::span<double> times = result.times.slice(start, events.entries.size() - start);
    if (std::ranges::none_of(times, [](double time) { return std::isnan(time); }))
      sort_by_time(events.entries.slice(start, times.size()), times);
  };

  UserId next_stored = 0;
  for (const auto& [hash, user] : sort_by_hash(log.users, log_users)) {
    for (; next_stored < stored.size() && stored.hashes[next_stored] < hash; ++next_stored)
      add_user(stored.hashes[next_stored], next_stored, kNone);
    const bool is_stored = next_stored < stored.size() && stored.hashes[next_stored] == hash;
    add_user(hash, is_stored ? next_stored++ : kNone, user);
  }
  for (; next_stored < stored.size(); ++next_stored) add_user(stored.hashes[next_stored], next_stored, kNone);
  return result;
}

}  // namespace tpgr
