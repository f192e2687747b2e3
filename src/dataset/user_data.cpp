#include "dataset/user_data.h"

#include <algorithm>

#include "base/archive.h"
#include "dataset/id_normalization.h"

namespace tpgr {

UserId UserData::find_user(std::string_view id) const {
  const std::uint64_t hash = hash_bytes(id);
  const auto* const found = std::ranges::lower_bound(hashes, hash);
  return found != hashes.end() && *found == hash ? found - hashes.begin() : kNone;
}

void UserData::normalize_ids(IdTable& users, std::vector<std::string>& notes) const {
  tpgr::normalize_ids(users, [&](std::string_view id) { return find_user(id) != kNone; }, "user", notes);
}

void UserData::set_attributes(const ContextTable& table, const IdTable& table_users) {
  for (const std::string& key : table.keys) append_context_value(attribute_keys, key);
  if (attribute_keys.empty()) return;
  for (size_t user = 0; user < size(); ++user)
    attributes.push_back(table.get_tuple(table_users.find(ids[user])));
}

std::uint64_t UserData::compute_identity() const {
  ArchiveWriter archive;
  archive("users", *this);
  archive("users.times", Array<double>());
  archive("users.file_digests", Array<FileDigest>());
  return archive.compute_fingerprint() | 1;
}

std::vector<ItemId> UserData::map_items(const IdTable& catalog_ids,
                                        std::span<const std::uint64_t> erased_items) const {
  std::vector<ItemId> indices(item_ids.size());
  parallel_blocks(indices.size(), 1 << 14, [&](size_t begin, size_t end) {
    for (size_t item = begin; item < end; ++item) {
      const bool is_erased = std::ranges::binary_search(erased_items, hash_bytes(item_ids[item]));
      indices[item] = is_erased ? kNone : catalog_ids.find(item_ids[item]);
    }
  });
  return indices;
}

CsrMatrix UserData::compute_rewards(std::span<const ItemId> item_indices, size_t item_count,
                                    const RewardScale& scale) const {
  Log log{.rows = events.remap_columns(item_indices, item_count), .has_values = true};
  merge_repeated_pairs(log, scale.kind);
  assign_rewards(log, scale);
  drop_rows_without_reward(log);
  return std::move(log.rows);
}

bool UserData::is_valid() const {
  const size_t event_count = events.entries.size();
  const auto is_valid_event = [item_count = item_ids.size()](SparseEntry event) {
    return event.index < item_count && !std::isinf(event.reward);
  };
  return size() < kNone && std::ranges::is_sorted(hashes) && ids.size() == size() &&
         attributes.size() == (attribute_keys.empty() ? 0 : size()) && events.starts.size() == size() + 1 &&
         are_valid_row_offsets(events.starts, event_count, event_count) &&
         (times.empty() || times.size() == event_count) && all_satisfy(events.entries, is_valid_event);
}

void convert_to_values(std::span<SparseEntry> entries, const RewardScale& scale) {
  constexpr double kPrecision = 1000;
  const auto invert = [&](double reward) {
    if (scale.kind == FeedbackKind::kRatings) return std::lerp(scale.low, scale.high, (reward + 1) / 2);
    return scale.kind == FeedbackKind::kCounts ? std::expm1(reward * std::log1p(scale.high))
                                               : reward * scale.high;
  };
  for (SparseEntry& entry : entries) {
    // Undoes float rounding, which turns a rating of 4 into 3.9999999.
    const double value = invert(entry.reward);
    const double rounded = std::round(value * kPrecision) / kPrecision;
    entry.reward = static_cast<float>(std::abs(rounded - value) <= 1e-6 * std::abs(value) ? rounded : value);
  }
}

std::vector<std::pair<std::uint64_t, UserId>> sort_by_hash(const IdTable& ids,
                                                           std::span<const UserId> users) {
  std::vector<std::pair<std::uint64_t, UserId>> hashed;
  hashed.reserve(users.size());
  for (const UserId user : users) hashed.emplace_back(hash_bytes(ids[user]), user);
  std::ranges::sort(hashed);
  return hashed;
}

UserData make_user_data(const Dataset& dataset, const RawEvents* raw_events, std::span<const UserId> users) {
  const auto hashed = sort_by_hash(dataset.users, users);
  UserData data{.item_ids = dataset.catalog.ids.texts()};
  CsrMatrix& events = data.events;
  for (const auto& [hash, user] : hashed) {
    data.hashes.push_back(hash);
    data.ids.push_back(dataset.users[user]);
    const size_t event_count =
        raw_events != nullptr ? raw_events->count_events(user) : dataset.interactions.row(user).size();
    events.starts.push_back(events.starts.back() + event_count);
  }
  events.entries.resize(events.starts.back());
  if (raw_events == nullptr) {
    for (size_t index = 0; index < data.size(); ++index)
      std::ranges::copy(dataset.interactions.row(hashed[index].second), events.row(index).begin());
    convert_to_values(events.entries, dataset.scale);
    return data;
  }
  data.file_digests.append(raw_events->get_file_digests());
  if (!dataset.times.empty()) data.times.resize(events.entries.size());
  parallel_blocks(data.size(), 1024, [&](size_t begin, size_t end) {
    for (size_t index = begin; index < end; ++index) {
      const std::span<SparseEntry> row = events.row(index);
      raw_events->copy_events(
          dataset, hashed[index].second, row,
          data.times.empty() ? std::span<double>() : data.times.slice(events.starts[index], row.size()));
    }
  });
  return data;
}

}  // namespace tpgr
