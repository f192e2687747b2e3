// Offline training: build one index per fold, train the rankers on each fold's held-out users (supervised,
// then by policy gradient), add the sequence ranker if the log supports one, and finally rebuild the index
// from all users.
#include "models/two_stage/training/two_stage_trainer.h"

#include <fmt/format.h>

#include <deque>

#include "evaluation/metrics.h"
#include "models/two_stage/context/context_trainer.h"
#include "models/two_stage/sequence_training/sequence_trainer.h"
#include "models/two_stage/training/beam_tuning.h"
#include "models/two_stage/training/index_builder.h"
#include "models/two_stage/training/ranker_trainer.h"

namespace tpgr {
namespace {

constexpr size_t kMinPartitionCount = 5;
/// The rankers are too small to gain from more held-out users than this.
constexpr size_t kTargetHeldOutUsers = 12'000;
constexpr std::array<size_t, kPhaseCount> kTrainingBeamWidths{12, 12, 6};
constexpr size_t kMaxSupervisedIterations = 1500;
constexpr size_t kMaxPolicyGradientSteps = 1'920'000;
constexpr float kLearningRate = 0.01F;

enum RandomStream : std::uint8_t { kIndex, kWeights, kFeatureScaling, kSupervised, kBeams, kPolicyGradient };

class OutOfFoldTrainer final : public TwoStageTrainer {
 public:
  explicit OutOfFoldTrainer(const TrainingJob& job) : job_(job) {}

  /// One index per fold, and two more copies of the interactions.
  double estimate_memory_bytes() const override {
    if (!has_users()) return estimate_index_bytes(job_.data.interactions, job_.options.dimensions);
    // The sequence model needs about two more.
    return (get_fold_count() + (sequence_trainer_.is_enabled() ? 2 : 0)) *
               estimate_index_bytes(job_.data.interactions, job_.options.dimensions) +
           2.0 * job_.data.interactions.entries.size() * sizeof(SparseEntry);
  }

  StageResult fit() override {
    if (!has_users()) return fit_without_users();
    build_folds();
    StageResult result = train_rankers();
    folds_.clear();
    fold_indexes_.clear();
    if (!result.is_complete() || !sequence_trainer_.is_enabled()) return result;
    const StageResult sequence_result = sequence_trainer_.fit(
        policy_, list_ignored_features(), [&] { return job_.get_remaining_seconds() - 2 * index_seconds_; });
    if (sequence_result.stop_reason != StopReason::kIterationLimit)
      result.stop_reason = sequence_result.stop_reason;
    return result;
  }

  void fit_contexts() override { train_context_model(job_, *policy_); }

  /// Frees the old index first, because two may not fit in memory. So this stage cannot be cancelled.
  StageResult fit_all_users() override {
    if (!has_users()) return {};
    const ContextModel context = std::move(policy_->context);
    const RankingStage ranking_stage = std::exchange(policy_, nullptr)->ranking_stage;
    policy_ = std::make_shared<TwoStagePolicy>(
        build_timed_index(job_.data.interactions.select_rows(job_.split.get_non_holdout_users()),
                          sequence_trainer_.fit_all_users(), "every user", {job_.callbacks.progress}),
        ranking_stage, job_.topics);
    policy_->context = refit_context_model(job_, context, policy_->index);
    return {.iteration_count = 1, .best_iteration = 1};
  }

  std::shared_ptr<const TwoStagePolicy> get_two_stage_policy() const override { return policy_; }

 private:
  bool has_users() const { return job_.data.users.size() > 0; }
  bool is_enabled(std::string_view part) const { return job_.options.without != part; }

  std::shared_ptr<TwoStagePolicy> make_untrained_policy(ItemIndex index) const {
    RankingStage stage = RankingStage::make_untrained(job_.topics, job_.random.fork({kWeights}));
    for (size_t phase = 0; phase < kPhaseCount; ++phase)
      stage.beam_widths[phase] = get_option_or(job_.options.beam, kTrainingBeamWidths[phase]);
    return std::make_shared<TwoStagePolicy>(std::move(index), std::move(stage), job_.topics);
  }

  /// All learning then happens online.
  StageResult fit_without_users() {
    const bool is_implicit = job_.data.scale.kind == FeedbackKind::kLikes;
    const auto settings = IndexSettings::from_options(job_.options, job_.custom_tree, "items");
    policy_ = make_untrained_policy(build_untrained_index(job_.data.catalog.size(), is_implicit, settings,
                                                          job_.callbacks, job_.random.fork({kIndex})));
    return {};
  }

  /// Returns the features that an ablation removes, and those that need a time order the data lacks.
  std::vector<std::string_view> list_ignored_features() const {
    std::vector<std::string_view> ignored;
    const auto ignore_unless = [&](bool is_used, std::initializer_list<std::string_view> names) {
      if (!is_used) ignored.append_range(names);
    };
    ignore_unless(!job_.data.times.empty(), {"fold_in_recent", "knn_recent_similarity"});
    ignore_unless(is_enabled("residuals"), {"knn_positive_residual", "knn_innovation", "corrected_reward"});
    ignore_unless(is_enabled("kalman"), {"predicted_reward", "predicted_interaction", "corrected_reward"});
    ignore_unless(is_enabled("taste"), {"fold_in_positive", "fold_in_non_positive", "fold_in_interaction",
                                        "fold_in_recent", "fold_in_per_user"});
    return ignored;
  }

  ItemIndex build_timed_index(const CsrMatrix& users, const SequenceIndex& sequence, const std::string& label,
                              const Callbacks& callbacks) {
    const Stopwatch stopwatch;
    ItemIndex index =
        build_index(users, sequence, {}, IndexSettings::from_options(job_.options, job_.custom_tree, label),
                    callbacks, job_.random.fork({kIndex}));
    index_seconds_ = stopwatch.elapsed_seconds();
    return index;
  }

  /// Returns the remaining time, less a reserve for the sequence model, evaluation and the final index.
  double get_spare_seconds() const {
    const double sequence_seconds = sequence_trainer_.is_enabled() ? 0.6 * job_.options.time_limit : 0;
    return job_.get_remaining_seconds() - sequence_seconds - 2 * index_seconds_;
  }

  /// The training users are split into this many partitions. Each fold holds out one of the first few.
  size_t get_partition_count() const {
    const size_t user_count = job_.split.training.size();
    return std::min(user_count, std::max(kMinPartitionCount, user_count / (2 * kTargetHeldOutUsers)));
  }

  size_t get_fold_count() const {
    return std::min(get_partition_count(),
                    ceil_div(kTargetHeldOutUsers, job_.split.training.size() / get_partition_count()));
  }

  /// The policy uses the first fold's index until `fit_all_users`.
  void build_folds() {
    const std::span<const UserId> users = job_.split.training;
    const size_t partition_count = get_partition_count();
    for (size_t fold = 0; fold < get_fold_count(); ++fold) {
      if (fold > 0 && get_spare_seconds() < 4 * index_seconds_) break;
      const auto first = users.begin() + get_partition_start(users.size(), partition_count, fold);
      const auto last = users.begin() + get_partition_start(users.size(), partition_count, fold + 1);
      std::vector<UserId> in_fold_users(users.begin(), first);
      in_fold_users.insert(in_fold_users.end(), partition_count == 1 ? first : last, users.end());
      const std::optional<double> cutoff = fold == 0 ? sequence_trainer_.get_shared_cutoff() : std::nullopt;
      ItemIndex index =
          build_timed_index(cutoff ? job_.events->select_users(in_fold_users, *cutoff).merge_rewards()
                                   : job_.data.interactions.select_rows(in_fold_users),
                            {}, fmt::format("fold {}", fold + 1), job_.callbacks);
      if (fold == 0) {
        policy_ = make_untrained_policy(std::move(index));
      } else {
        fold_indexes_.push_back(std::move(index));
      }
      folds_.push_back({fold == 0 ? &policy_->index : &fold_indexes_.back(),
                        job_.data.interactions.select_rows({first, last})});
    }
  }

  StageResult train_rankers() {
    const size_t user_count = job_.split.training.size();
    RankerTrainer::Settings settings{
        .rules = job_.get_episode_rules(),
        .is_ordered = !job_.data.times.empty(),
        .discount = static_cast<float>(job_.options.discount),
        .learning_rate = get_option_or(job_.options.learning_rate, kLearningRate),
        .weight_decay = std::clamp(100.0F / user_count, 0.02F, 0.3F)};
    if (sequence_trainer_.has_ample_examples()) settings.histories_per_iteration /= 8;
    const StageResult supervised = run_supervised_stage(settings);
    if (!supervised.is_complete()) return supervised;
    policy_->ranking_stage.rankers[kColdStartPhase].scale_output_layer(compute_cold_start_shrinkage());
    if (get_spare_seconds() <= 0)
      return {StopReason::kTimeLimit, supervised.iteration_count, supervised.best_iteration};
    if (job_.options.beam == 0) {
      policy_->ranking_stage.beam_widths =
          tune_beam_widths(*policy_, folds_.front(), settings.rules.max_steps, settings.is_ordered,
                           job_.random.fork({kBeams}));
    }
    if (!is_enabled("ranker") || !is_enabled("policy-gradient")) return supervised;
    StageResult result = run_policy_gradient_stage(settings);
    result.best_iteration += supervised.best_iteration;
    if (result.is_complete() && supervised.stop_reason == StopReason::kTimeLimit)
      result.stop_reason = supervised.stop_reason;
    return result;
  }

  /// Returns the mean count of head-item interactions per user, clamped to [0.25, 1]. Below 1, a few active
  /// users supply most cold-start labels and the MLP overfits them, so its output is scaled by this.
  float compute_cold_start_shrinkage() const {
    const ItemIndex& index = policy_->index;
    float interactions_per_user = 0;
    for (size_t row = 0; row < index.factors.rows(); ++row) {
      if (index.is_in_head(row)) interactions_per_user += index.factors.statistics[row].interaction_rate;
    }
    return std::clamp(interactions_per_user, 0.25F, 1.0F);
  }

  /// The learning rate decays to zero, so the last iteration is the best and needs no validation.
  StageResult run_supervised_stage(const RankerTrainer::Settings& settings) {
    RankerTrainer trainer(*policy_, folds_, settings);
    trainer.fit_feature_scalers(list_ignored_features(), job_.random.fork({kFeatureScaling}));
    const size_t default_iterations = std::min(kMaxSupervisedIterations, 2 * job_.split.training.size());
    Stage stage = trainer.make_supervised_stage(job_.random.fork({kSupervised}));
    stage.max_iterations = is_enabled("ranker") ? get_option_or(job_.options.rounds, default_iterations) : 0;
    stage.max_seconds = 0.8 * get_spare_seconds();
    stage.validation_interval = 100;
    return job_.run(stage);
  }

  StageResult run_policy_gradient_stage(const RankerTrainer::Settings& settings) {
    const size_t max_episodes = kMaxPolicyGradientSteps / std::max<size_t>(settings.rules.max_steps, 32);
    // Few users are quickly overfitted, but churn takes as many episodes to learn from few as from many.
    const size_t episodes = get_option_or(
        job_.options.episodes,
        settings.rules.has_churn() ? max_episodes : std::min(max_episodes, 20 * job_.split.training.size()));
    const CsrMatrix validation = job_.get_validation_users();
    RankerTrainer trainer(*policy_, folds_, settings);
    Stage stage = trainer.make_policy_gradient_stage(job_.random.fork({kPolicyGradient}));
    stage.validate = [&] {
      return compute_mean_reward(policy_->make_agent_factory(), validation, settings.rules);
    };
    stage.baseline_score = job_.compute_baseline_reward(validation);
    stage.max_iterations = ceil_div(episodes, stage.episodes_per_iteration);
    stage.max_seconds = get_spare_seconds();
    stage.validation_interval = 50;
    stage.early_stopping_rounds = 4;
    // With churn, validation rewards are so noisy that an early outlier would beat the better final weights.
    stage.min_relative_improvement = settings.rules.has_churn() ? -0.05 : 0.005;
    return job_.run(stage);
  }

  TrainingJob job_;
  SequenceTrainer sequence_trainer_{job_};
  std::shared_ptr<TwoStagePolicy> policy_;
  std::deque<ItemIndex> fold_indexes_;
  std::vector<Fold> folds_;
  double index_seconds_ = 0;
};

}  // namespace

std::unique_ptr<TwoStageTrainer> make_two_stage_trainer(const TrainingJob& job) {
  return std::make_unique<OutOfFoldTrainer>(job);
}

}  // namespace tpgr
