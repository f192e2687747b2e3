#include "evaluation/environment_episode.h"

#include "embedding/normalize.h"
#include "evaluation/experiment_data.h"

namespace tpgr {
namespace {

constexpr size_t kScalarFeatureCount = 5;

}  // namespace

SimulatorData::SimulatorData(const Dataset& dataset, const WorldOptions& options)
    : item_ids(dataset.catalog.ids), has_integer_ids(dataset.catalog.has_integer_ids()) {
  // The same users and topics as in `compare`.
  const CompareOptions compare_options{.split_seed = options.split_seed, .simulator = options.simulator};
  ExperimentData experiment(dataset, compare_options);
  item_vectors = compute_item_factors(experiment.training_and_validation, kFactorRank, Random(0));
  for (size_t item = 0; item < item_vectors.rows(); ++item) normalize(item_vectors.row(item));
  users = std::move(options.users == "training" ? experiment.training_and_validation : experiment.test);
  topics = std::move(experiment.topics);
  topic_count = topics.empty() ? 0 : options.simulator.topics;
  rules = EpisodeRules::from_options(options.simulator, options.alpha, topics);
  rules.max_steps = std::min(rules.max_steps, item_vectors.rows());
}

size_t SimulatorData::get_observation_size() const {
  return 3 * kFactorRank + kScalarFeatureCount + topic_count;
}

void EnvironmentEpisode::start(size_t user) {
  user_.set_interactions(data_.users.row(user));
  episode_.reset();
  started_ = true;
  shown_.clear();
  slate_.clear();
  revealed_ = {};
}

VisitStep EnvironmentEpisode::step(ItemId item) {
  const bool repeat = std::ranges::contains(shown_, item);
  // A repeated item is shown to a user with no ratings, so that the episode's other rules still apply.
  if (repeat) std::swap(user_, empty_user_);
  const Episode::Step step = episode_.step(item);
  if (repeat) std::swap(user_, empty_user_);
  shown_.push_back(item);
  slate_.push_back(step.event);
  if (slate_.size() == data_.rules.slate_size || is_done()) reveal_slate();
  return {.reward = step.reward,
          .reaction = step.event.reward.value_or(0),
          .reacted = step.event.reward.has_value(),
          .repeat = repeat,
          .left = step.churned,
          .out_of_steps = is_done() && !step.churned};
}

void EnvironmentEpisode::reveal_slate() {
  for (const auto& [item, reward, is_repeat, time, was_skipped] : slate_) {
    kernels::add_scaled(data_.item_vectors.row(item), 1,
                        (reward > 0 ? revealed_.positive_sum : revealed_.non_positive_sum).data());
    revealed_.last_reward = reward.value_or(0);
  }
  revealed_.feedback_counts = episode_.feedback_counts();
  revealed_.item_count = shown_.size();
  slate_.clear();
}

void EnvironmentEpisode::write_observation(std::span<float> observation) const {
  const EpisodeRules& rules = data_.rules;
  const FeedbackCounts& counts = revealed_.feedback_counts;
  const auto divide = [](float count, size_t total) { return count / std::max<size_t>(total, 1); };
  std::ranges::fill(observation, 0.0F);
  kernels::add_scaled(revealed_.positive_sum, divide(1, counts.positive_count), observation.data());
  kernels::add_scaled(revealed_.non_positive_sum, divide(1, revealed_.item_count - counts.positive_count),
                      &observation[kFactorRank]);
  if (!shown_.empty())
    std::ranges::copy(data_.item_vectors.row(shown_.back()), &observation[2 * kFactorRank]);
  const std::array<float, kScalarFeatureCount> scalars{
      revealed_.last_reward, divide(counts.positive_count, revealed_.item_count),
      divide(counts.streak, rules.max_steps),
      divide(counts.steps_since_positive, rules.has_churn() ? rules.miss_limit : rules.max_steps),
      divide(shown_.size(), rules.max_steps)};
  std::ranges::copy(scalars, &observation[3 * kFactorRank]);
  if (rules.has_churn()) {
    const std::span<float> topic_counts = observation.last(data_.topic_count);
    for (const ItemId item : shown().last(std::min(shown_.size(), rules.topic_window - 1)))
      topic_counts[rules.topics[item]] += 1;
    for (float& count : topic_counts) count = divide(count, rules.topic_limit - 1);
  }
  for (float& value : observation) value = std::clamp(value, -1.0F, 1.0F);
}

}  // namespace tpgr
