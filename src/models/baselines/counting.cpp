#include "models/baselines/counting.h"

#include <cmath>
#include <mutex>
#include <numeric>
#include <ranges>

#include "base/index_map.h"
#include "evaluation/training_events.h"
#include "models/baselines/full_scan_agent.h"

namespace tpgr {
namespace {

constexpr double kDefaultRecentFraction = 0.05;
constexpr double kDefaultHalfLifeDays = 60;
constexpr double kDefaultTransitionDecay = 0.7;

/// Sums scores by item.
class SparseScores {
 public:
  void add(ItemId item, float score) {
    const size_t index = indices_.insert(item);
    if (index == scores_.size()) scores_.push_back({item, 0});
    scores_[index].score += score;
  }

  bool contains(ItemId item) const { return indices_.find(item) != kNone; }

  /// Returns the best `k` items outside `excluded`. Of equal scores, the lowest `get_rank(item)` wins.
  std::vector<ScoredItem> select_best(size_t k, const IndexMap& excluded, const auto& get_rank) const {
    std::vector<ScoredItem> best = scores_;
    std::erase_if(best, [&](ScoredItem scored) { return excluded.find(scored.item) != kNone; });
    const auto best_end = best.begin() + std::min(k, best.size());
    std::ranges::partial_sort(best, best_end, [&](ScoredItem a, ScoredItem b) {
      return a.score != b.score ? a.score > b.score : get_rank(a.item) < get_rank(b.item);
    });
    return {best.begin(), best_end};
  }

 private:
  IndexMap indices_;
  std::vector<ScoredItem> scores_;
};

/// Adds positive scores for some items, given the positive events of a history.
using HistoryScorer = std::function<void(std::span<const Event> positives, SparseScores& scores)>;
using SharedItemOrder = std::shared_ptr<const PopularityOrder>;

/// Returns the scored items, and then those of `fallback`. That also breaks ties, as within a basket.
class CountingAgent final : public Agent {
 public:
  CountingAgent(SharedItemOrder fallback, HistoryScorer scorer)
      : fallback_(std::move(fallback)), scorer_(std::move(scorer)) {}

  void reset() override {
    seen_.clear();
    positives_.clear();
  }
  void observe(const Event& event) override {
    seen_.insert(event.item);
    if (event.reward > 0) positives_.push_back(event);
  }
  void select_items(size_t k, std::vector<ScoredItem>& best) override { best = rank_items(k, seen_); }
  void select_items_with_repeats(size_t k, std::vector<ScoredItem>& best) override {
    best = rank_items(k, {});
  }

 private:
  std::vector<ScoredItem> rank_items(size_t k, const IndexMap& excluded) const {
    SparseScores scores;
    if (scorer_) scorer_(positives_, scores);
    std::vector<ScoredItem> best =
        scores.select_best(k, excluded, [&](ItemId item) { return fallback_->ranks[item]; });
    for (size_t rank = 0; rank < fallback_->items.size() && best.size() < k; ++rank) {
      const ItemId item = fallback_->items[rank];
      if (excluded.find(item) == kNone && !scores.contains(item))
        best.push_back({item, -static_cast<float>(rank)});
    }
    return best;
  }

  SharedItemOrder fallback_;
  HistoryScorer scorer_;
  IndexMap seen_;
  std::vector<Event> positives_;
};

AgentFactory make_counting_factory(const SharedItemOrder& fallback, const HistoryScorer& scorer = {}) {
  return [fallback, scorer] { return std::make_unique<CountingAgent>(fallback, scorer); };
}

/// Returns 1 for an event that has no time or is after `end_time`.
double compute_time_decay(double time, double end_time, double half_life) {
  return time < end_time ? std::exp2((time - end_time) / half_life) : 1;
}

SharedItemOrder sort_by_recent_popularity(const UserEvents& training,
                                          double recent_fraction = kDefaultRecentFraction) {
  // Ages count from a quantile, because a few times in the far future would make all other events old.
  constexpr double kOutlierFraction = 0.001;
  constexpr double kMinWeight = 1e-9;  // Orders the items without recent events by their total count.
  const EventLog& log = training.log;
  const auto for_each_positive = [&](const auto& visit) {
    for (const UserId user : training.users) {
      for (size_t entry = log.rows.starts[user]; entry < log.rows.starts[user + 1]; ++entry) {
        if (log.rows.entries[entry].reward > 0) visit(log.rows.entries[entry].index, log.get_time(entry));
      }
    }
  };
  Array<double> times;
  for_each_positive([&](ItemId /*item*/, double time) { times.push_back(time); });
  const double end_time = estimate_recent_time(times, kOutlierFraction);
  const double half_life = std::fmax(end_time - estimate_recent_time(times, recent_fraction), 1);

  Array<double> weights(log.item_count());
  for_each_positive([&](ItemId item, double time) {
    weights[item] += kMinWeight + compute_time_decay(time, end_time, half_life);
  });
  Array<ItemId> items(log.item_count());
  std::ranges::iota(items, 0);
  std::ranges::stable_sort(items, std::greater(), [&](ItemId item) { return weights[item]; });
  return std::make_shared<PopularityOrder>(std::move(items));
}

HistoryScorer make_buy_again_scorer(double half_life_days) {
  constexpr double kSecondsPerDay = 86'400;
  return
      [half_life = half_life_days * kSecondsPerDay](std::span<const Event> positives, SparseScores& scores) {
        for (const Event& event : positives)
          scores.add(event.item, compute_time_decay(event.time, positives.back().time, half_life));
      };
}

/// The items that follow each item in users' sequences of positives. An item's successors are counted on
/// first use, because an evaluation needs them for only a small part of a large catalog.
class TransitionTable {
 public:
  explicit TransitionTable(const UserEvents& training)
      : starts_(training.log.item_count() + 1), rows_(training.log.item_count()) {
    for (const UserId user : training.users) {
      for (const auto [item, reward] : training.log.rows.row(user)) {
        if (!(reward > 0)) continue;
        sequences_.push_back(item);
        ++starts_[item];
      }
      sequences_.push_back(kNone);
    }
    std::inclusive_scan(starts_.begin(), starts_.end(), starts_.begin());
    positions_.resize(starts_.back());
    for (size_t position = 0; position < sequences_.size(); ++position) {
      if (const ItemId item = sequences_[position]; item != kNone) positions_[--starts_[item]] = position;
    }
  }

  /// Thread-safe.
  std::span<const ScoredItem> get_successors(ItemId item) {
    Row& row = rows_[item];
    std::call_once(row.once, [&] { row.successors = count_successors(item); });
    return row.successors;
  }

 private:
  struct Row {
    std::once_flag once;
    std::vector<ScoredItem> successors;
  };

  std::vector<ScoredItem> count_successors(ItemId item) const {
    constexpr size_t kMaxDistance = 10;
    constexpr size_t kMaxSuccessors = 200;
    constexpr float kPriorCount = 5;
    const auto positions = positions_.slice(starts_[item], starts_[item + 1] - starts_[item]);
    const float damping = 1 / std::sqrt(positions.size() + kPriorCount);
    SparseScores scores;
    for (const size_t position : positions) {
      for (size_t distance = 1; distance <= kMaxDistance && sequences_[position + distance] != kNone;
           ++distance)
        scores.add(sequences_[position + distance], damping / distance);
    }
    return scores.select_best(kMaxSuccessors, {}, std::identity());
  }

  Array<ItemId> sequences_;         // Each user's positives, followed by kNone.
  Array<std::uint64_t> starts_;     // items + 1 offsets into `positions_`.
  Array<std::uint64_t> positions_;  // Indices into `sequences_`, grouped by item.
  std::vector<Row> rows_;
};

HistoryScorer make_transition_scorer(const UserEvents& training, double decay) {
  const auto table = std::make_shared<TransitionTable>(training);
  return [table, decay](std::span<const Event> positives, SparseScores& scores) {
    constexpr size_t kMaxHistoryLength = 20;
    double weight = 1;
    for (const Event& event : positives | std::views::reverse | std::views::take(kMaxHistoryLength)) {
      for (const auto [item, score] : table->get_successors(event.item)) scores.add(item, weight * score);
      weight *= decay;
    }
  };
}

}  // namespace

AgentFactory make_recent_popularity_factory(const UserEvents& training, double recent_fraction) {
  return make_counting_factory(sort_by_recent_popularity(training, recent_fraction));
}

AgentFactory make_buy_again_factory(const UserEvents& training, double half_life_days) {
  return make_counting_factory(sort_by_recent_popularity(training), make_buy_again_scorer(half_life_days));
}

AgentFactory make_transitions_factory(const UserEvents& training, double decay) {
  return make_counting_factory(sort_by_recent_popularity(training), make_transition_scorer(training, decay));
}

std::vector<NamedAgentFactory> fit_counting_baselines(const UserEvents& training) {
  const SharedItemOrder popular = sort_by_recent_popularity(training);
  return {{"recent-popularity", make_counting_factory(popular)},
          {"buy-again", make_counting_factory(popular, make_buy_again_scorer(kDefaultHalfLifeDays))},
          {"transitions",
           make_counting_factory(popular, make_transition_scorer(training, kDefaultTransitionDecay))}};
}

}  // namespace tpgr
