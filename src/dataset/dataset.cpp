#include "dataset/dataset.h"

#include <fmt/core.h>

#include <algorithm>
#include <atomic>
#include <bit>
#include <cmath>
#include <ranges>
#include <vector>

#include "base/archive.h"
#include "base/parallel.h"
#include "dataset/feedback_history.h"

namespace tpgr {
namespace {

/// Clears one of the two entries, and returns the other.
SparseEntry* merge_entries(SparseEntry& earlier, SparseEntry& later, FeedbackKind kind) {
  const std::optional<double> merged = merge_feedback(kind, earlier.reward, later.reward);
  if (merged) later.reward = static_cast<float>(*merged);
  (merged ? earlier : later) = {kNone, kNoValue};
  return merged ? &later : &earlier;
}

/// Returns the number of merges. `slots` is a scratch hash table sized to the row, because an array indexed
/// by item would miss the cache on every access.
size_t merge_row(std::span<SparseEntry> row, FeedbackKind kind, std::vector<SparseEntry*>& slots) {
  slots.assign(std::bit_ceil(4 * row.size()), nullptr);
  const size_t mask = slots.size() - 1;
  size_t merge_count = 0;
  for (SparseEntry& entry : row) {
    size_t slot = (entry.index * 0x9e3779b97f4a7c15 >> 32) & mask;
    while (slots[slot] != nullptr && slots[slot]->index != entry.index) slot = (slot + 1) & mask;
    merge_count += slots[slot] != nullptr;
    slots[slot] = slots[slot] == nullptr ? &entry : merge_entries(*slots[slot], entry, kind);
  }
  return merge_count;
}

}  // namespace

CsrMatrix remap_to_catalog(const Dataset& data, const Catalog& catalog) {
  return data.interactions.remap_columns(catalog.find_indices(data.catalog.ids), catalog.size());
}

std::vector<ItemId> sort_items_by_popularity(const IdTable& ids, std::span<const std::uint32_t> user_counts) {
  std::vector<std::tuple<std::int64_t, std::uint64_t, ItemId>> keys(ids.size());
  for (ItemId item = 0; item < keys.size(); ++item)
    keys[item] = {user_counts.empty() ? 0 : -std::int64_t{user_counts[item]}, hash_bytes(ids[item]), item};
  std::ranges::sort(keys);
  return std::views::elements<2>(keys) | std::ranges::to<std::vector>();
}

Dataset reorder_catalog(const Dataset& dataset) {
  std::vector<std::uint32_t> user_counts(dataset.catalog.size());
  for (const SparseEntry entry : dataset.interactions.entries) ++user_counts[entry.index];
  std::vector<ItemId> old_to_new_index(user_counts.size());
  for (ItemId index = 0; const ItemId item : sort_items_by_popularity(dataset.catalog.ids, user_counts))
    old_to_new_index[item] = index++;
  return {.users = dataset.users,
          .catalog = dataset.catalog.remap_items(old_to_new_index),
          .interactions = dataset.interactions.remap_columns(old_to_new_index, old_to_new_index.size()),
          .times = Array<double>::borrow(dataset.times, nullptr),
          .scale = dataset.scale,
          .encoding = dataset.encoding};
}

void assign_rewards(Log& log, const RewardScale& scale) {
  parallel_blocks(log.rows.entries.size(), 1 << 16, [&](size_t begin, size_t end) {
    // A log has few distinct values, so a direct-mapped cache from value to reward almost always hits.
    std::array<std::pair<float, float>, 256> cache;
    cache.fill({kNoValue, kNoValue});
    for (SparseEntry& entry : log.rows.entries.slice(begin, end - begin)) {
      if (std::isnan(entry.reward)) continue;
      auto& [value, reward] = cache[std::bit_cast<std::uint32_t>(entry.reward) * 0x9e3779b1U >> 24];
      if (entry.reward != value) reward = scale.compute_reward(value = entry.reward).value_or(kNoValue);
      entry.reward = reward;
    }
  });
  log.summary.feedback = scale.name();
  log.summary.rewards = scale.describe();
}

void drop_rows_without_reward(Log& log) {
  const size_t erased_count = erase_rows_if(log, [](SparseEntry entry) { return std::isnan(entry.reward); });
  if (const size_t count = erased_count - log.summary.repeated_pairs; count > 0)
    log.summary.notes.push_back(fmt::format("{} user-item pair(s) have no reaction", count));
}

void merge_repeated_pairs(Log& log, FeedbackKind kind) {
  std::atomic<std::uint64_t> merge_count = 0;
  parallel_blocks(log.rows.row_count(), 1024, [&](size_t begin, size_t end) {
    std::vector<SparseEntry*> slots;
    size_t block_merge_count = 0;
    for (size_t user = begin; user < end; ++user)
      block_merge_count += merge_row(log.rows.row(user), kind, slots);
    merge_count += block_merge_count;
  });
  log.summary.repeated_pairs = merge_count;
}

}  // namespace tpgr
