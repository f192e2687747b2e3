#include "models/two_stage/training/ranker_trainer.h"

#include <algorithm>
#include <numeric>

#include "base/parallel.h"
#include "models/two_stage/ranking/losses.h"
#include "tree/advantages.h"

namespace tpgr {
namespace {

constexpr size_t kShardCount = 16;
/// In policy gradient. They share one user, and so a baseline.
constexpr size_t kEpisodesPerShard = 8;
constexpr size_t kMaxEpisodeLength = 256;
/// The learning rate relative to supervised training, whose gradients have far lower variance.
constexpr double kPolicyGradientRate = 0.1;
/// The same with churn, whose rules the logged interactions do not show.
constexpr double kChurnPolicyGradientRate = 4;
/// An untrained policy's sessions are so short that they underestimate the value of retaining the user.
constexpr float kMinContinuationValue = 2;
constexpr double kWarmupIterations = 50;

/// Filters and long lists retrieve candidates that the default list lacks. A small weight suffices to order
/// those, and leaves the network's capacity to the top of the default list.
constexpr size_t kLongListLength = 100;
constexpr float kExtraListWeight = 0.2F;
/// The probability that a history gets a long list, and that an episode's step adds each kind of list.
constexpr float kLongHistoryListProbability = 0.1F;
constexpr float kFilteredStepProbability = 0.04F;
constexpr float kLongListStepProbability = 0.015F;

bool has_nonzero_reward(const LabeledCandidates& candidates) {
  return std::ranges::any_of(candidates.rewards, [](float reward) { return reward != 0; });
}

}  // namespace

/// One part of a mini-batch, with its own random stream and gradient buffer.
class RankerTrainer::GradientShard {
 public:
  GradientShard(RankerTrainer& trainer, size_t shard_index, Random random)
      : trainer_(trainer),
        shard_index_(shard_index),
        random_(random),
        list_random_(random.fork({0})),
        sampler_(trainer.folds_[random_.uniform_index(trainer.folds_.size())], trainer.ranking_stage_,
                 trainer.pipeline_, trainer.settings_.is_ordered) {}

  double loss() const { return loss_; }

  void accumulate_supervised_gradients() {
    for (size_t index = shard_index_; index < trainer_.settings_.histories_per_iteration;
         index += kShardCount)
      accumulate_history_gradient();
    accumulate_episode_gradients(shard_index_ % 8 == 0   ? EpisodeKind::kLong
                                 : shard_index_ % 4 == 1 ? EpisodeKind::kWarm
                                                         : EpisodeKind::kCold);
  }

  void accumulate_policy_gradients() {
    const EpisodeRules& rules = trainer_.settings_.rules;
    thread_local std::vector<Decision> decisions;
    decisions.resize(kEpisodesPerShard * rules.max_steps);
    DenseMatrix future_rewards(kEpisodesPerShard, rules.max_steps);
    std::array<size_t, kEpisodesPerShard> lengths{};
    sampler_.sample_head_user(random_);
    size_t positive_count = 0;
    for (size_t episode_index = 0; episode_index < kEpisodesPerShard; ++episode_index) {
      const Episode episode =
          run_episode(&decisions[episode_index * rules.max_steps], future_rewards.row(episode_index));
      lengths[episode_index] = episode.step_count();
      positive_count += episode.feedback_counts().positive_count;
    }

    // An episode has future rewards at every step but its last.
    std::array<size_t, kEpisodesPerShard> non_terminal_steps{};
    std::ranges::transform(lengths, non_terminal_steps.begin(), [](size_t length) { return length - 1; });
    const float total = std::accumulate(future_rewards.values().begin(), future_rewards.values().end(), 0.0F);
    // On average, half of a session's reward is still to come.
    const float continuation_value = kMinContinuationValue + std::max(total, 0.0F) / (2 * kEpisodesPerShard);
    const float miss_rate =
        1 - (positive_count + 1.0F) / (std::accumulate(lengths.begin(), lengths.end(), size_t{0}) + 2);
    // The critic: the expected loss of value when `remaining` more misses end the session.
    std::vector<float> churn_costs(rules.miss_limit + 1);
    for (size_t remaining = 0; remaining < churn_costs.size(); ++remaining)
      churn_costs[remaining] = continuation_value * std::pow(miss_rate, remaining);
    compute_advantages(future_rewards.view(), trainer_.settings_.discount, non_terminal_steps);
    for (size_t episode_index = 0; episode_index < kEpisodesPerShard; ++episode_index) {
      for (size_t step = 0; step < lengths[episode_index]; ++step)
        accumulate_decision_gradient(decisions[episode_index * rules.max_steps + step],
                                     future_rewards.row(episode_index)[step], churn_costs);
    }
  }

  /// Appends each phase's raw features, from states distributed like those of supervised training.
  void sample_features(std::array<std::vector<float>, kPhaseCount>& samples) {
    const auto append_sample = [&](size_t k) {
      const LabeledCandidates candidates = sampler_.get_candidates(k);
      samples[candidates.phase].append_range(candidates.feature_values());
    };
    const size_t steps =
        std::min(begin_episode(static_cast<EpisodeKind>(random_.uniform_index(3))), kMaxEpisodeLength);
    if (sampler_.session().get_phase(kHistoryListLength) == kHistoryPhase) append_sample(kHistoryListLength);
    for (size_t step = 0; step < steps && sampler_.step_greedily(); ++step) {
      if (random_.uniform_index(8) == 0) append_sample(1);
    }
  }

 private:
  /// Most episodes are cold starts. As in real sessions, some follow a history and some are long.
  enum class EpisodeKind : std::uint8_t { kCold, kWarm, kLong };

  struct Decision {
    SessionPhase phase;
    std::vector<float> inputs;
    std::vector<float> rewards;
    /// Per candidate: how many more misses the user would tolerate after it; 0 if the user would leave.
    std::vector<size_t> remaining_misses;
    size_t chosen;
  };

  /// Samples one cold-start episode from the policy, and records its decisions and future rewards.
  Episode run_episode(Decision* decisions, std::span<float> future_rewards) {
    sampler_.start_cold();
    const EpisodeRules& rules = trainer_.settings_.rules;
    Episode episode(rules, sampler_.user());
    while (!episode.is_done()) {
      const LabeledCandidates candidates = sampler_.get_candidates(1);
      if (candidates.rewards.empty()) break;
      const size_t step = episode.step_count();
      Decision& decision = decisions[step];
      decision.phase = candidates.phase;
      decision.rewards.assign_range(candidates.rewards);
      decision.chosen = sample_action(scale_and_score(candidates));
      decision.inputs.assign_range(candidates.feature_values());
      decision.remaining_misses.resize(rules.has_churn() ? candidates.rewards.size() : 0);
      for (size_t candidate = 0; size_t& remaining : decision.remaining_misses) {
        const Episode::Step outcome = episode.peek(sampler_.get_item(candidate++));
        const size_t misses =
            outcome.event.reward > 0 ? 0 : episode.feedback_counts().steps_since_positive + 1;
        remaining = outcome.churned ? 0 : rules.miss_limit - misses;
      }
      const float reward = episode.step(sampler_.get_item(decision.chosen)).reward;
      if (step > 0) future_rewards[step - 1] = reward;
      sampler_.step(decision.chosen);
    }
    return episode;
  }

  /// The immediate reward and the churn cost are known for every candidate. Only the rest of the return needs
  /// REINFORCE.
  void accumulate_decision_gradient(Decision& decision, float advantage, std::span<const float> churn_costs) {
    // The history ranker serves whole lists, which these one-item steps do not evaluate.
    if (decision.phase == kHistoryPhase) return;
    const size_t count = decision.rewards.size();
    const LabeledCandidates candidates{
        decision.phase, {decision.inputs.data(), count, decision.inputs.size() / count}, decision.rewards};
    const bool has_churn = trainer_.settings_.rules.has_churn();
    if (!has_churn && advantage == 0 && !has_nonzero_reward(candidates)) return;
    forward(candidates);
    backward(candidates, has_churn
                             ? compute_churn_loss(scores_, candidates.rewards, decision.chosen, advantage,
                                                  decision.remaining_misses, churn_costs)
                             : compute_policy_loss(scores_, candidates.rewards, decision.chosen, advantage));
  }

  void accumulate_history_gradient() {
    constexpr int kMaxAttempts = 4;
    // On sparse data most candidate lists have no positive, and so no gradient.
    for (int attempt = 0; attempt < kMaxAttempts; ++attempt) {
      sampler_.sample_user(random_);
      if (!sampler_.start_with_history(random_)) continue;
      if (attempt == 0) {
        accumulate_list_gradient(sampler_.sample_filtered_candidates(kHistoryListLength, list_random_),
                                 kExtraListWeight);
      }
      const bool is_long = list_random_.uniform() < kLongHistoryListProbability;
      const size_t k = is_long ? kLongListLength : kHistoryListLength;
      if (accumulate_list_gradient(sampler_.get_candidates(k), 1)) return;
    }
  }

  /// Adds the listwise gradient toward the positive candidates. Returns false if there are none.
  bool accumulate_list_gradient(const LabeledCandidates& candidates, float weight) {
    const float positive_count =
        std::ranges::count_if(candidates.rewards, [](float reward) { return reward > 0; });
    if (positive_count == 0) return false;
    // Dividing by the square root is a compromise between weighting users and positives equally.
    std::vector<float> targets(candidates.rewards.size());
    std::ranges::transform(candidates.rewards, targets.begin(),
                           [&](float reward) { return reward > 0 ? weight / std::sqrt(positive_count) : 0; });
    backward(candidates, compute_listwise_loss(scale_and_score(candidates), targets));
    return true;
  }

  /// At a few steps of an episode, also trains on a filtered or a long list.
  void accumulate_extra_list_gradient() {
    if (sampler_.session().get_phase(1) == kHistoryPhase) return;
    const float uniform = list_random_.uniform();
    if (uniform >= kFilteredStepProbability + kLongListStepProbability) return;
    accumulate_list_gradient(uniform < kFilteredStepProbability
                                 ? sampler_.sample_filtered_candidates(1, list_random_)
                                 : sampler_.get_candidates(1 + list_random_.uniform_index(kLongListLength)),
                             kExtraListWeight);
  }

  /// Returns the episode's length. Only long episodes exceed kColdStartSteps.
  size_t begin_episode(EpisodeKind kind) {
    kind == EpisodeKind::kWarm ? sampler_.sample_user(random_) : sampler_.sample_head_user(random_);
    if (kind != EpisodeKind::kWarm || !sampler_.start_with_history(random_)) sampler_.start_cold();
    return kind == EpisodeKind::kLong ? random_.uniform_index(kMaxEpisodeLength)
                                      : std::min(trainer_.settings_.rules.max_steps, kColdStartSteps);
  }

  void accumulate_episode_gradients(EpisodeKind kind) {
    for (size_t remaining = begin_episode(kind); remaining > 0; --remaining) {
      accumulate_extra_list_gradient();
      const LabeledCandidates candidates = sampler_.get_candidates(1);
      if (candidates.rewards.empty()) return;
      const size_t chosen = sample_action(scale_and_score(candidates));
      // The steps of an episode are highly correlated, so after the cold start every third one suffices.
      if (candidates.phase != kHistoryPhase && has_nonzero_reward(candidates) &&
          (candidates.phase == kColdStartPhase || remaining % 3 == 0)) {
        backward(candidates, compute_listwise_loss(scores_, candidates.rewards));
      }
      sampler_.step(chosen);
    }
  }

  const Ranker& get_ranker(const LabeledCandidates& candidates) const {
    return trainer_.ranking_stage_.rankers[candidates.phase];
  }

  /// Scales the features in place.
  std::span<float> scale_and_score(const LabeledCandidates& candidates) {
    get_ranker(candidates).scaler().transform(candidates.features);
    return forward(candidates);
  }

  std::span<float> forward(const LabeledCandidates& candidates) {
    scores_.assign(pad_size(candidates.rewards.size()), kernels::kMaskedLogit);
    get_ranker(candidates).forward(candidates.features, scores_, activations_);
    return scores_;
  }

  /// A loss function must have replaced `scores_` by their gradient.
  void backward(const LabeledCandidates& candidates, float loss) {
    loss_ += loss;
    get_ranker(candidates)
        .backward(activations_, scores_, trainer_.optimizer_.gradient(shard_index_, candidates.phase));
  }

  size_t sample_action(std::span<const float> scores) {
    probabilities_.assign(scores.size(), 0);
    kernels::add_scaled(scores, Ranker::kInverseTemperature, probabilities_.data());
    kernels::softmax(probabilities_);
    const std::uint32_t chosen = kernels::sample_index(probabilities_, random_.uniform());
    if (chosen == kNone) loss_ = NAN;
    return chosen == kNone ? 0 : chosen;
  }

  RankerTrainer& trainer_;
  size_t shard_index_;
  Random random_;
  Random list_random_;  // For filtered and long lists, so that they do not shift the other samples.
  EpisodeSampler sampler_;
  Ranker::Activations activations_;
  std::vector<float> scores_;
  std::vector<float> probabilities_;
  double loss_ = 0;
};

RankerTrainer::RankerTrainer(TwoStagePolicy& policy, std::span<const Fold> folds, const Settings& settings)
    : ranking_stage_(policy.ranking_stage),
      pipeline_(policy.pipeline),
      folds_(folds),
      settings_(settings),
      optimizer_(ranking_stage_, kShardCount,
                 {.learning_rate = settings.learning_rate, .weight_decay = settings.weight_decay}) {}

void RankerTrainer::fit_feature_scalers(std::span<const std::string_view> ignored_features, Random random) {
  constexpr size_t kSampledUserCount = 600;
  std::array<std::vector<float>, kPhaseCount> samples;
  for (size_t user = 0; user < kSampledUserCount; ++user)
    GradientShard(*this, 0, random.fork({user})).sample_features(samples);
  for (size_t phase = 0; phase < kPhaseCount; ++phase) {
    if (samples[phase].empty()) continue;
    const std::span<const FeatureColumn> columns = pipeline_.get_columns(kHistoryPhase);
    FeatureScaler& scaler = ranking_stage_.rankers[phase].scaler();
    scaler.fit(std::move(samples[phase]), columns);
    for (size_t column = 0; column < columns.size(); ++column) {
      if (std::ranges::contains(ignored_features, columns[column].name)) scaler.disable_column(column);
    }
  }
}

Stage RankerTrainer::make_supervised_stage(Random random) {
  const auto get_rate_factor = [](Iteration iteration) {
    return std::min(1.0, (iteration.index + 1) / kWarmupIterations) * iteration.remaining_fraction;
  };
  return make_stage("learning from the logs", 1, &GradientShard::accumulate_supervised_gradients,
                    get_rate_factor, random);
}

Stage RankerTrainer::make_policy_gradient_stage(Random random) {
  const double rate = settings_.rules.has_churn() ? kChurnPolicyGradientRate : kPolicyGradientRate;
  const auto get_rate_factor = [rate](Iteration iteration) { return rate * iteration.remaining_fraction; };
  return make_stage("policy gradient", kEpisodesPerShard, &GradientShard::accumulate_policy_gradients,
                    get_rate_factor, random);
}

Stage RankerTrainer::make_stage(std::string name, size_t episodes_per_shard, ShardTask task,
                                std::function<double(Iteration)> get_rate_factor, Random random) {
  Stage stage{.name = std::move(name), .episodes_per_iteration = kShardCount * episodes_per_shard};
  for (size_t phase = 0; phase < kBasePhaseCount; ++phase) {
    stage.parameters.emplace_back(ranking_stage_.rankers[phase].parameters());
    stage.optimizer_states.push_back(optimizer_.state(phase));
  }
  stage.train_step = [this, task, get_rate_factor = std::move(get_rate_factor), random](Iteration iteration) {
    std::array<double, kShardCount> losses{};
    parallel_for(kShardCount, [&](size_t shard_index) {
      GradientShard shard(*this, shard_index, random.fork({iteration.index, shard_index}));
      (shard.*task)();
      losses[shard_index] = shard.loss();
    });
    optimizer_.step(iteration.index, get_rate_factor(iteration));
    return std::accumulate(losses.begin(), losses.end(), 0.0);
  };
  return stage;
}

}  // namespace tpgr
