#include "evaluation/simulator.h"

#include <fmt/core.h>

#include <algorithm>

#include "embedding/factorization.h"
#include "embedding/kmeans.h"
#include "embedding/normalize.h"
#include "tpgr/error.h"

namespace tpgr {

void check_simulator_options(const SimulatorOptions& options) {
  const SimulatorOptions defaults;
  for (const auto& [name, member] : {std::pair{"topics", &SimulatorOptions::topics},
                                     {"topic-window", &SimulatorOptions::topic_window},
                                     {"topic-limit", &SimulatorOptions::topic_limit},
                                     {"patience", &SimulatorOptions::patience}}) {
    if (options.kind != "tiring" && options.*member != defaults.*member)
      throw InputError(
          fmt::format("{} requires {}", format_option(name), format_option("simulator", "tiring")));
  }
  if (options.topic_limit > options.topic_window) {
    throw InputError(fmt::format("{} is {}, but must not exceed {}, which is {}",
                                 format_option("topic-limit"), options.topic_limit,
                                 format_option("topic-window"), options.topic_window));
  }
}

Array<Topic> compute_topics(const SimulatorOptions& options, const CsrMatrix& users) {
  check_simulator_options(options);
  if (options.kind != "tiring") return {};
  // The seed is fixed, so that every method and training seed faces the same topics.
  const Random random(0);
  DenseMatrix vectors = compute_item_factors(users, kFactorRank, random.fork({0}));
  for (size_t item = 0; item < vectors.rows(); ++item) normalize(vectors.row(item));
  return fit_kmeans(vectors.view(), options.topics, random.fork({1})).clusters;
}

EpisodeRules EpisodeRules::from_options(const SimulatorOptions& options, double alpha,
                                        std::span<const Topic> topics) {
  const size_t default_steps = topics.empty() ? 32 : 100;
  return {.max_steps = options.steps == 0 ? default_steps : options.steps,
          .alpha = static_cast<float>(alpha),
          .slate_size = static_cast<size_t>(options.page),
          .topics = topics,
          .topic_window = static_cast<size_t>(options.topic_window),
          .topic_limit = static_cast<size_t>(options.topic_limit),
          .miss_limit = static_cast<size_t>(options.patience)};
}

bool EpisodeRules::exceeds_topic_limit(std::span<const ItemId> shown_items, ItemId next_item) const {
  if (!has_churn() || topics[next_item] == kNone) return false;
  const size_t same_topic_count =
      std::ranges::count(shown_items.last(std::min(shown_items.size(), topic_window - 1)), topics[next_item],
                         [&](ItemId item) { return topics[item]; });
  return same_topic_count + 1 >= topic_limit;
}

void Episode::reset() {
  shown_items_.clear();
  feedback_counts_ = {};
  total_reward_ = 0;
  has_churned_ = false;
}

Episode::Step Episode::peek(ItemId item) const {
  const Event event = user_->get_feedback(item);
  if (has_churned_) return {event, 0, true};
  const bool exceeds_miss_limit = rules_->has_churn() && !(event.reward > 0) &&
                                  feedback_counts_.steps_since_positive + 1 >= rules_->miss_limit;
  return {event, event.reward.value_or(0) + rules_->alpha * feedback_counts_.streak,
          exceeds_miss_limit || rules_->exceeds_topic_limit(shown_items_, item)};
}

Episode::Step Episode::step(ItemId item) {
  const Step outcome = peek(item);
  if (has_churned_) return outcome;
  shown_items_.push_back(item);
  feedback_counts_.add(outcome.event.reward);
  total_reward_ += outcome.reward;
  has_churned_ = outcome.churned;
  return outcome;
}

double Episode::score() const {
  return rules_->has_churn() ? total_reward_ : total_reward_ / std::max<size_t>(step_count(), 1);
}

}  // namespace tpgr
