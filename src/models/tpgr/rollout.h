#pragma once

#include "models/tpgr/action_tree.h"

namespace tpgr {

/// Complete episodes of a policy in an environment. Each decision is one row of `states`.
struct Rollout {
  struct StepIndex {
    std::uint32_t episode;
    std::uint32_t step;
  };

  Array<float> states;
  std::vector<SlotId> slots;  ///< decisions x tree depth: the sampled paths. Unset in greedy mode.
  std::vector<StepIndex> step_indices;
  std::vector<float> rewards;
  std::vector<size_t> lengths;  ///< By episode.

  double compute_mean_return() const {
    return std::ranges::fold_left(rewards, 0.0, std::plus()) / lengths.size();
  }
  /// Returns each decision's normalized advantage (see tree/advantages.h).
  std::vector<float> compute_step_advantages(float discount) const;
};

enum class ActionMode : std::uint8_t { kSampled, kGreedy };

class RolloutCollector {
 public:
  /// The arguments must outlive this.
  RolloutCollector(Environment& environment, const ActionTree& policy, size_t max_steps,
                   const Callbacks& callbacks);

  /// All copies of the environment finish their episodes together, so short episodes are not oversampled.
  size_t get_episode_count(size_t min_episodes) const { return round_up(min_episodes, steps_.size()); }
  /// The result is valid until the next call, or null if the policy has diverged. Throws Cancelled if
  /// the callbacks request a stop.
  const Rollout* collect(size_t min_episodes, ActionMode mode, Random random);

 private:
  bool choose_actions(size_t step, ActionMode mode, Random random);
  void step_environment();

  Environment& environment_;
  const ActionTree& policy_;
  size_t max_steps_;
  const Callbacks& callbacks_;
  Rollout rollout_;
  std::vector<std::uint32_t> active_copies_;  // The copies whose episode has not ended.
  std::vector<Environment::Step> steps_;
  std::vector<std::int64_t> actions_;
  DenseMatrix observations_;
  size_t checked_float_count_ = size_t{1} << 24;
};

}  // namespace tpgr
