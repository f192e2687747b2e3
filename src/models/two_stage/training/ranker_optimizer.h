#pragma once

#include <vector>

#include "models/two_stage/two_stage_policy.h"
#include "nn/adam.h"

namespace tpgr {

/// Applies Adam to each phase's ranker with the sum of the shards' gradients. The shard count is fixed, so
/// the result does not depend on the thread count.
class RankerOptimizer {
 public:
  /// `ranking_stage` must outlive this.
  RankerOptimizer(RankingStage& ranking_stage, size_t shard_count, Adam::Settings settings) {
    for (Ranker& ranker : std::span(ranking_stage.rankers).first(kBasePhaseCount)) {
      optimizers_.emplace_back(ranker.parameters(), settings);
      gradients_.emplace_back(shard_count, ranker.parameters().size());
    }
  }

  std::span<float> gradient(size_t shard_index, SessionPhase phase) {
    return gradients_[phase].row(shard_index);
  }

  /// Applies the gradients and resets them to zero.
  void step(std::uint64_t iteration, double rate_factor) {
    for (size_t phase = 0; phase < optimizers_.size(); ++phase) {
      std::vector<float> total(gradients_[phase].cols());
      kernels::add_rows(gradients_[phase].view(), total.data());
      std::ranges::fill(gradients_[phase].values(), 0.0F);
      // Weight decay must not shrink a ranker that had no examples.
      if (kernels::dot(total, total.data()) == 0) continue;
      optimizers_[phase].begin_step(iteration, rate_factor);
      optimizers_[phase].update(0, total);
    }
  }

  std::span<float> state(size_t phase) { return optimizers_[phase].state(); }

 private:
  std::vector<Adam> optimizers_;
  std::vector<DenseMatrix> gradients_;  // Per phase: shards x parameters.
};

}  // namespace tpgr
