#include "models/two_stage/sequence_training/log_tests.h"

#include <cmath>
#include <numeric>
#include <ranges>

#include "models/two_stage/sequence/item_activity.h"

namespace tpgr {
namespace {

/// Returns the sum of n log n over the counts n of the distinct pairs. It grows as their entropy falls.
double compute_pair_concentration(std::vector<std::uint64_t> pairs) {
  std::ranges::sort(pairs);
  double total = 0;
  for (const auto run : pairs | std::views::chunk_by(std::equal_to())) {
    if (run.size() > 1) total += run.size() * std::log(run.size());
  }
  return total;
}

}  // namespace

bool has_order(const EventLog& events, Random random) {
  constexpr size_t kMaxPairCount = 1'000'000;
  constexpr double kMinNatsPerPair = 0.005;
  if (events.times.empty()) return false;
  // Sampling by first item keeps all occurrences of a pair.
  const size_t sampling_interval = events.event_count() / kMaxPairCount + 1;
  std::vector<Event> history;
  const auto append_pairs = [&](std::vector<std::uint64_t>& pairs) {
    for (size_t index = 1; index < history.size(); ++index) {
      if (history[index - 1].item % sampling_interval == 0)
        pairs.push_back(std::uint64_t{history[index - 1].item} << 32 | history[index].item);
    }
  };
  std::vector<std::uint64_t> ordered_pairs;
  std::vector<std::uint64_t> shuffled_pairs;
  for (UserId user = 0; user < events.user_count(); ++user) {
    events.get_events(user, history);
    std::erase_if(history, [](const Event& event) { return event.is_repeat || !event.reward; });
    // Simultaneous events are often sorted by item id, which is no evidence of order.
    for (const auto group : history | std::views::chunk_by([](const Event& left, const Event& right) {
                              return left.time == right.time;
                            }))
      random.shuffle(group);
    append_pairs(ordered_pairs);
    random.shuffle(history);
    append_pairs(shuffled_pairs);
  }
  const double min_gain = kMinNatsPerPair * ordered_pairs.size();
  const double shuffled = compute_pair_concentration(std::move(shuffled_pairs));
  const double ordered = compute_pair_concentration(std::move(ordered_pairs));
  return ordered - shuffled > min_gain + 4 * std::sqrt(shuffled + 25);
}

bool has_trends(const EventLog& events) {
  const std::vector<double> quantiles = compute_time_quantiles(events, 20);
  if (quantiles.size() < 20) return false;
  enum Period : std::uint8_t { kEarliest, kRecent, kLatest };
  std::vector<std::array<float, 3>> counts(events.item_count());
  std::array<double, 3> totals{};
  for (size_t entry = 0; entry < events.event_count(); ++entry) {
    const double time = events.times[entry];
    const auto [item, reward] = events.rows.entries[entry];
    if (!(reward > 0) || (time > quantiles[4] && time < quantiles[12])) continue;
    const Period period = time >= quantiles[17] ? kLatest : time >= quantiles[12] ? kRecent : kEarliest;
    ++counts[item][period];
    ++totals[period];
  }
  if (std::ranges::contains(totals, 0)) return false;
  // A z-test on the log-likelihood ratio of the latest events. Items are its samples, since their counts
  // vary.
  double total = 0;
  double squares = 0;
  for (const std::array<float, 3>& item : counts) {
    const double prior = 1 / totals[kRecent];
    const double log_ratio = item[kLatest] * std::log((item[kRecent] / totals[kRecent] + prior) /
                                                      (item[kEarliest] / totals[kEarliest] + prior));
    total += log_ratio;
    squares += log_ratio * log_ratio;
  }
  return total > 0.05 * totals[kLatest] && total > 2 * std::sqrt(squares);
}

bool has_repeats(const EventLog& events) {
  std::vector<std::uint32_t> latest_users(events.item_count(), kNone);
  size_t positive_count = 0;
  size_t repeat_count = 0;
  for (UserId user = 0; user < events.user_count(); ++user) {
    for (const auto [item, reward] : events.rows.row(user)) {
      if (!(reward > 0)) continue;
      ++positive_count;
      repeat_count += static_cast<size_t>(std::exchange(latest_users[item], user) == user);
    }
  }
  return repeat_count > 0 && 100 * repeat_count >= positive_count;
}

bool is_concentrated(const EventLog& events, size_t item_count) {
  if (events.item_count() <= item_count) return true;
  std::vector<size_t> counts(events.item_count());
  for (const auto [item, reward] : events.rows.entries) counts[item] += static_cast<size_t>(reward > 0);
  const auto tail = counts.begin() + item_count;
  std::ranges::nth_element(counts, tail, std::greater());
  return std::reduce(counts.begin(), tail) >= 2 * std::reduce(tail, counts.end());
}

double compute_mean_basket_size(const EventLog& events) {
  double positive_count = 0;
  double basket_count = 0;
  for (UserId user = 0; user < events.user_count(); ++user) {
    double previous_time = kNoTime;
    for (size_t entry = events.rows.starts[user]; entry < events.rows.starts[user + 1]; ++entry) {
      if (!(events.rows.entries[entry].reward > 0)) continue;
      ++positive_count;
      basket_count +=
          static_cast<double>(std::exchange(previous_time, events.get_time(entry)) != events.get_time(entry));
    }
  }
  return positive_count / std::max(basket_count, 1.0);
}

bool has_impressions(const EventLog& events) {
  const size_t count =
      std::ranges::count_if(events.rows.entries, [](SparseEntry entry) { return std::isnan(entry.reward); });
  return count > 0 && 5 * count >= events.event_count();
}

}  // namespace tpgr
