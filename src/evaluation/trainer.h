#pragma once

#include <memory>

#include "dataset/event_log.h"
#include "evaluation/fixed_list.h"
#include "evaluation/metrics.h"
#include "evaluation/user_split.h"
#include "nn/training_loop.h"
#include "policy/policy.h"
#include "tpgr/train_options.h"
#include "tree/tree_builder.h"

namespace tpgr {

/// The inputs of every preset's trainer. The referenced objects must outlive the trainer.
struct TrainingJob {
  const Dataset& data;
  std::span<const Topic> topics;
  const UserSplit& split;
  const TrainOptions& options;
  const Callbacks& callbacks;
  Checkpoint& checkpoint;
  Random random;
  const CustomTree* custom_tree = nullptr;
  const EventLog* events = nullptr;  ///< The rows that `data` was merged from, with the same indices.
  const DatasetContexts* contexts = nullptr;  ///< Null if there are no context keys.
  double iteration_scale = 1;                 ///< Multiplies the iteration limit of every stage.
  Stopwatch stopwatch;

  EpisodeRules get_episode_rules() const {
    return EpisodeRules::from_options(options.simulator, options.alpha, topics);
  }
  double get_remaining_seconds() const { return stopwatch.get_remaining_seconds(options.time_limit); }
  StageResult run(Stage stage) const {
    stage.max_iterations = std::ceil(iteration_scale * stage.max_iterations);
    return run_stage(stage, callbacks, checkpoint);
  }
  double compute_baseline_reward(const CsrMatrix& users) const {
    const Array<ItemId> list = compute_fixed_list(data.interactions.select_rows(split.training));
    return compute_mean_reward(make_fixed_list_factory(list), users, get_episode_rules());
  }
  CsrMatrix get_validation_users() const {
    return data.interactions.select_rows(split.validation.empty() ? split.training : split.validation);
  }
};

/// Returns `option`, or `default_value` if `option` is 0.
template <class T>
T get_option_or(auto option, T default_value) {
  return option == 0 ? default_value : static_cast<T>(option);
}

class Trainer {
 public:
  virtual ~Trainer() = default;
  /// Returns the approximate peak memory of training, excluding the dataset.
  virtual double estimate_memory_bytes() const = 0;
  /// Trains on the training users, with early stopping on the validation users. Never reads the test users.
  virtual StageResult fit() = 0;
  /// Learns from `TrainingJob::contexts` after `fit`, if the model supports contexts.
  virtual void fit_contexts() {}
  /// Continues after `fit`, on the training, validation and test users.
  virtual StageResult fit_all_users() = 0;
  virtual std::shared_ptr<const Policy> policy() const = 0;
};

}  // namespace tpgr
