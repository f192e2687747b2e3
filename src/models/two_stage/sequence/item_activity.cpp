#include "models/two_stage/sequence/item_activity.h"

#include <cmath>
#include <numeric>
#include <ranges>

#include "base/array_checks.h"
#include "base/index_map.h"
#include "base/random.h"

namespace tpgr {
namespace {

constexpr size_t kTrendingRowCount = 2048;
/// Resolves the shortest half-life into about a dozen steps.
constexpr size_t kRecencyQuantileCount = 4096;
/// The pseudo-count that shrinks a user's rate of positive events toward the log's.
constexpr float kUserRatePriorCount = 5;

using RecencyWeights = std::array<float, ItemCounts::kHalfLifeCount>;

RecencyWeights compute_recency_weights(double later_event_count, double half_life) {
  RecencyWeights weights{};
  for (float& weight : weights) {
    // The floor avoids slow denormals.
    weight = static_cast<float>(std::exp2(-std::min(later_event_count / half_life, 40.0)));
    half_life *= 4;
  }
  return weights;
}

size_t count_positives(std::span<const SparseEntry> entries) {
  return std::ranges::count_if(entries, [](SparseEntry entry) { return entry.reward > 0; });
}

}  // namespace

ItemCounts& ItemCounts::operator+=(const ItemCounts& other) {
  std::ranges::transform(recent_users, other.recent_users, recent_users.begin(), std::plus());
  user_count += other.user_count;
  repeat_count += other.repeat_count;
  immediate_repeat_count += other.immediate_repeat_count;
  impression_count += other.impression_count;
  excess_positive_count += other.excess_positive_count;
  return *this;
}

std::vector<double> compute_time_quantiles(const EventLog& events, size_t max_count) {
  constexpr size_t kMaxSampleSize = 1 << 20;
  std::vector<double> sample;
  const size_t stride = events.times.size() / kMaxSampleSize + 1;
  for (size_t first = 0; first < events.times.size(); first += stride) {
    // A fixed stride could align with histories of a fixed length.
    const size_t entry = std::min(first + Random(first).uniform_index(stride), events.times.size() - 1);
    if (events.rows.entries[entry].reward > 0 && !std::isnan(events.times[entry]))
      sample.push_back(events.times[entry]);
  }
  std::ranges::sort(sample);
  std::vector<double> quantiles(std::min(max_count, sample.size()));
  for (size_t index = 0; index < quantiles.size(); ++index)
    quantiles[index] = sample[(index + 1) * sample.size() / quantiles.size() - 1];
  return quantiles;
}

void ItemActivity::add_events(const EventLog& events) {
  const double positive_count = count_positives(events.rows.entries);
  const RecencyWeights decay = compute_recency_weights(positive_count, base_half_life);
  for (ItemCounts& item : counts) {
    std::ranges::transform(
        item.recent_users, decay, item.recent_users.begin(),
        [](float count, float factor) { return count * factor < 1e-12F ? 0 : count * factor; });
  }
  const std::vector<double> quantiles = compute_time_quantiles(events, kRecencyQuantileCount);
  std::vector<RecencyWeights> weights;  // Indexed by the number of later quantiles.
  for (size_t later = 0; later <= quantiles.size(); ++later)
    weights.push_back(
        compute_recency_weights(positive_count * later / (quantiles.size() + 1), base_half_life));

  const double log_rate = positive_count / std::max<size_t>(events.event_count(), 1);
  IndexMap user_items;
  for (size_t user = 0; user < events.user_count(); ++user) {
    const std::span<const SparseEntry> row = events.rows.row(user);
    const auto user_rate = static_cast<float>((count_positives(row) + kUserRatePriorCount * log_rate) /
                                              (row.size() + kUserRatePriorCount));
    user_items.clear();
    ItemId next_item = kNone;
    // Latest first, so that a user counts once per item and cannot make it trend alone.
    for (size_t offset = row.size(); offset-- > 0;) {
      const auto [item, reward] = row[offset];
      ItemCounts& item_counts = counts[item];
      ++item_counts.impression_count;
      item_counts.excess_positive_count += static_cast<float>(reward > 0) - user_rate;
      if (!(reward > 0)) continue;
      item_counts.immediate_repeat_count += static_cast<float>(std::exchange(next_item, item) == item);
      const size_t distinct_count = user_items.size();
      if (user_items.insert(item) < distinct_count) {
        ++item_counts.repeat_count;
        continue;
      }
      const double time = events.get_time(events.rows.starts[user] + offset);
      item_counts +=
          {.recent_users = std::isnan(time)
                               ? RecencyWeights()
                               : weights[quantiles.end() - std::ranges::upper_bound(quantiles, time)],
           .user_count = 1};
    }
  }
  summarize_counts();
}

void ItemActivity::summarize_counts() {
  // Summing by block limits the rounding error of floats.
  totals = Array<ItemCounts>(1);
  for (const auto block : counts | std::views::chunk(4096)) {
    ItemCounts sum;
    for (const ItemCounts& item : block) sum += item;
    totals[0] += sum;
  }
  const auto get_recent_users = [&](std::uint32_t row) {
    return 3 * counts[row].recent_users[1] + counts[row].recent_users[2];
  };
  std::vector<std::pair<float, std::uint32_t>> ranked;
  for (std::uint32_t row = 0; row < counts.size(); ++row) {
    if (get_recent_users(row) > 0) ranked.emplace_back(-get_recent_users(row), row);
  }
  const size_t count = std::min(ranked.size(), kTrendingRowCount);
  std::ranges::partial_sort(ranked, ranked.begin() + count);
  trending_rows = {};
  for (const auto& entry : std::span(ranked).first(count)) trending_rows.push_back(entry.second);
}

ItemActivity ItemActivity::select_rows(std::span<const std::uint32_t> source_rows) const {
  ItemActivity result{.counts = Array<ItemCounts>(source_rows.size()), .base_half_life = base_half_life};
  for (size_t row = 0; row < source_rows.size(); ++row) {
    if (source_rows[row] != kNone) result.counts[row] = counts[source_rows[row]];
  }
  result.summarize_counts();
  return result;
}

bool ItemActivity::is_valid() const {
  const auto are_finite = [](const Array<ItemCounts>& values) {
    return all_finite(std::span(reinterpret_cast<const float*>(values.data()),
                                values.size() * (sizeof(ItemCounts) / sizeof(float))));
  };
  return totals.size() == 1 && are_finite(totals) && are_finite(counts) && base_half_life > 0 &&
         all_satisfy(trending_rows, [&](std::uint32_t row) { return row < counts.size(); });
}

}  // namespace tpgr
