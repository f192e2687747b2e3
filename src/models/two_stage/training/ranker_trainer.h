#pragma once

#include <span>
#include <string>

#include "models/two_stage/training/episode_sampler.h"
#include "models/two_stage/training/ranker_optimizer.h"
#include "nn/training_loop.h"

namespace tpgr {

/// Trains the rankers on out-of-fold episodes that are sampled anew in every iteration.
class RankerTrainer {
 public:
  struct Settings {
    EpisodeRules rules;
    bool is_ordered;
    float discount;
    float learning_rate;
    float weight_decay;
    /// Replaying histories takes most of the time, so there are fewer if that ranker is only a fallback.
    size_t histories_per_iteration = 64;
  };

  /// `policy` and `folds` must outlive this.
  RankerTrainer(TwoStagePolicy& policy, std::span<const Fold> folds, const Settings& settings);

  /// Must precede training. The rankers ignore the columns named in `ignored_features`.
  void fit_feature_scalers(std::span<const std::string_view> ignored_features, Random random);
  /// Listwise training with each candidate's logged reward as its label. The caller sets the stage's limits.
  Stage make_supervised_stage(Random random);
  /// REINFORCE on the policy's own episodes. The caller sets the stage's limits and validation.
  Stage make_policy_gradient_stage(Random random);

 private:
  class GradientShard;
  using ShardTask = void (GradientShard::*)();

  /// Each iteration runs `task` on every shard and applies one update. The stage refers to this trainer.
  Stage make_stage(std::string name, size_t episodes_per_shard, ShardTask task,
                   std::function<double(Iteration)> get_rate_factor, Random random);

  RankingStage& ranking_stage_;
  const Pipeline& pipeline_;
  std::span<const Fold> folds_;
  Settings settings_;
  RankerOptimizer optimizer_;
};

}  // namespace tpgr
