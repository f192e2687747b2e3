#include "models/baselines/classic.h"

#include <algorithm>
#include <bit>

#include "evaluation/fixed_list.h"
#include "models/baselines/baseline.h"
#include "models/baselines/counting.h"
#include "models/baselines/gaussian.h"

namespace tpgr {
namespace {

/// HLinUCB's hidden features. Fitted offline by alternating least squares, they converge to the leading
/// factors of the residual, which are the next factors of the same factorization.
constexpr size_t kHiddenFeatureCount = 32;

/// All agents start from the same seed, because threads create them in no fixed order. The generator is not
/// reset between users and is forked on each feedback, so users still get different items.
class RandomAgent final : public Agent {
 public:
  RandomAgent(size_t item_count, Random random) : item_count_(item_count), random_(random) {}

  void reset() override { seen_.clear(); }

  void observe(const Event& event) override {
    seen_.insert(event.item);
    if (event.reward) random_ = random_.fork({event.item, std::bit_cast<std::uint32_t>(*event.reward)});
  }

  void select_items(size_t k, std::vector<ScoredItem>& best) override {
    slate_.clear();
    while (slate_.size() < std::min(k, item_count_ - seen_.size())) {
      if (const ItemId item = random_.uniform_index(item_count_); seen_.find(item) == kNone)
        slate_.insert(item);
    }
    best.clear();
    for (const ItemId item : slate_.keys()) best.push_back({item, 0});
  }

 private:
  size_t item_count_;
  Random random_;
  IndexMap seen_;
  IndexMap slate_;
};

class TopicConstrainedAgent final : public Agent {
 public:
  TopicConstrainedAgent(std::unique_ptr<Agent> agent, const EpisodeRules& rules)
      : agent_(std::move(agent)), rules_(rules) {}

  void reset() override {
    agent_->reset();
    shown_.clear();
  }

  void observe(const Event& event) override {
    agent_->observe(event);
    shown_.push_back(event.item);
  }

  void select_items(size_t k, std::vector<ScoredItem>& best) override {
    // A short candidate list usually fills the slate. Each retry costs another full scan.
    constexpr size_t kGrowthFactor = 16;
    const size_t observed_count = shown_.size();
    bool filled = false;
    for (size_t candidate_count = kGrowthFactor * std::min(k, rules_.topics.size()); !filled;
         candidate_count *= kGrowthFactor) {
      agent_->select_items(candidate_count, candidates_);
      filled = fill_slate(k, candidates_.size() < candidate_count, best);
      shown_.resize(observed_count);
    }
  }

 private:
  /// Appends the slate to `shown_`. Returns false if it needs more candidates. Scores are negated positions,
  /// because skipping candidates breaks the order of the original scores.
  bool fill_slate(size_t k, bool has_all_candidates, std::vector<ScoredItem>& slate) {
    slate.clear();
    while (slate.size() < k && !candidates_.empty()) {
      auto next = std::ranges::find_if(candidates_, [&](ScoredItem candidate) {
        return !rules_.exceeds_topic_limit(shown_, candidate.item);
      });
      if (next == candidates_.end()) {
        if (!has_all_candidates) return false;
        next = candidates_.begin();
      }
      slate.push_back({next->item, -static_cast<float>(slate.size())});
      shown_.push_back(next->item);
      candidates_.erase(next);
    }
    return true;
  }

  std::unique_ptr<Agent> agent_;
  EpisodeRules rules_;
  std::vector<ItemId> shown_;
  std::vector<ScoredItem> candidates_;
};

AgentFactory make_owning_list_factory(Array<ItemId> list) {
  const auto owner = std::make_shared<const Array<ItemId>>(std::move(list));
  return make_fixed_list_factory(*owner, owner);
}

/// Ranks all items by descending mean reward, after adding `damping` neutral ratings to each.
AgentFactory fit_popularity(const BaselineJob& job, double damping) {
  const CsrMatrix& users = job.training;
  Array<double> total_rewards(users.column_count);
  Array<double> rating_counts(users.column_count, damping);
  for (const SparseEntry entry : users.entries) {
    total_rewards[entry.index] += entry.reward;
    ++rating_counts[entry.index];
  }
  Array<ItemId> list = compute_fixed_list(users);
  std::ranges::stable_sort(list, std::greater(), [&](ItemId item) {
    return total_rewards[item] / std::max(rating_counts[item], 1.0);
  });
  return make_owning_list_factory(std::move(list));
}

AgentFactory fit_random(const BaselineJob& job, double /*value*/) {
  return [item_count = job.training.column_count, random = job.random] {
    return std::make_unique<RandomAgent>(item_count, random);
  };
}

AgentFactory fit_fixed_list(const BaselineJob& job, double /*value*/) {
  return make_owning_list_factory(compute_fixed_list(job.training));
}

AgentFactory fit_greedy_svd(const BaselineJob& job, double ridge) {
  return make_linear_bandit_factory(job.training, {.ridge = static_cast<float>(ridge)}, job.random);
}

template <size_t Rank>
AgentFactory fit_ucb(const BaselineJob& job, double exploration) {
  return make_linear_bandit_factory(
      job.training, {.rank = Rank, .exploration = static_cast<float>(exploration)}, job.random);
}

AgentFactory fit_gaussian(const BaselineJob& job, double noise) {
  return make_gaussian_factory(job.training, noise);
}

AgentFactory fit_topic_constrained_gaussian(const BaselineJob& job, double noise) {
  return make_topic_constrained_factory(fit_gaussian(job, noise), job.rules);
}

AgentFactory fit_ease(const BaselineJob& job, double ridge) {
  return make_ease_factory(job.training, ridge, job.callbacks);
}

AgentFactory fit_item_knn(const BaselineJob& job, double shrink) {
  return make_item_knn_factory(job.training, shrink);
}

AgentFactory fit_als(const BaselineJob& job, double confidence) {
  return make_als_factory(job.training, confidence, job.random, job.callbacks);
}

Baseline make_counting_baseline(std::string_view name, Hyperparameter hyperparameter,
                                AgentFactory (*make_factory)(const UserEvents&, double)) {
  return {.name = name,
          .hyperparameter = std::move(hyperparameter),
          .is_tuned_by_ndcg = true,
          .fit = [make_factory](const BaselineJob& job,
                                double value) { return make_factory({*job.events, job.event_users}, value); },
          .check_feasibility =
              [](const BaselineJob& job) {
                const bool has_times = job.events != nullptr && !job.events->times.empty();
                return has_times ? "" : "it needs a time column; name it with " + format_option("columns");
              }};
}

}  // namespace

AgentFactory make_topic_constrained_factory(AgentFactory make_agent, const EpisodeRules& rules) {
  return [make_agent = std::move(make_agent), rules] {
    return std::make_unique<TopicConstrainedAgent>(make_agent(), rules);
  };
}

std::vector<Baseline> make_classic_baselines() {
  const Hyperparameter ridge{"ridge", {1, 3, 10}};
  const Hyperparameter exploration{"exploration", {0.1, 0.3, 1}};
  const Hyperparameter noise{"noise", {0.001, 0.01, 0.1}};
  return {
      {.name = "random", .depends_on_seed = true, .fit = fit_random},
      {.name = "fixed-list", .fit = fit_fixed_list},
      {.name = "popularity", .hyperparameter = {"damping", {0, 100, 1000}}, .fit = fit_popularity},
      {.name = "greedy-svd", .hyperparameter = ridge, .depends_on_seed = true, .fit = fit_greedy_svd},
      {.name = "linucb", .hyperparameter = exploration, .depends_on_seed = true, .fit = fit_ucb<kFactorRank>},
      {.name = "hlinucb",
       .hyperparameter = exploration,
       .depends_on_seed = true,
       .fit = fit_ucb<kFactorRank + kHiddenFeatureCount>},
      {.name = "gaussian", .hyperparameter = noise, .fit = fit_gaussian},
      {.name = "gaussian-told",
       .hyperparameter = noise,
       .fit = fit_topic_constrained_gaussian,
       .check_feasibility =
           [](const BaselineJob& job) {
             return job.rules.has_churn() ? "" : "it requires " + format_option("simulator", "tiring");
           }},
      {.name = "ease",
       .hyperparameter = {"ridge", {100, 500, 2000}},
       .is_tuned_by_ndcg = true,
       .fit = fit_ease,
       .check_feasibility = [](const BaselineJob& job) { return check_ease_feasibility(job.training); }},
      {.name = "item-knn",
       .hyperparameter = {"shrink", {1, 10, 100}},
       .is_tuned_by_ndcg = true,
       .fit = fit_item_knn},
  };
}

std::vector<Baseline> make_next_item_baselines() {
  return {
      make_counting_baseline("recent-popularity", {"recent fraction", {0.01, 0.05, 0.5}},
                             make_recent_popularity_factory),
      make_counting_baseline("buy-again", {"half-life days", {7, 60, 365}}, make_buy_again_factory),
      make_counting_baseline("transitions", {"decay", {0.3, 0.7, 0.95}}, make_transitions_factory),
      {.name = "als",
       .hyperparameter = {"confidence", {2, 10, 40}},
       .depends_on_seed = true,
       .is_tuned_by_ndcg = true,
       .fit = fit_als},
  };
}

}  // namespace tpgr
