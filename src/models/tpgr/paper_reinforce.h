#pragma once

#include "evaluation/simulator.h"
#include "models/tpgr/paper_policy.h"
#include "tree/reinforce.h"

namespace tpgr {

struct ReinforceSettings {
  EpisodeRules rules;
  size_t users_per_iteration = 32;
  size_t episodes_per_user = 16;
  float discount = 0.6F;
  float entropy_weight = 0.04F;  ///< Prevents premature convergence of the node policies.
  float learning_rate = 5e-3F;
  float l2 = 1e-5F;

  size_t episodes_per_iteration() const { return users_per_iteration * episodes_per_user; }
};

/// The paper's training algorithm: sample episodes in the simulator, turn their returns into advantages,
/// take a REINFORCE step on the node policies, and backpropagate it into the SRU.
class PaperReinforce {
 public:
  /// `policy` must outlive this.
  PaperReinforce(PaperPolicy& policy, const ReinforceSettings& settings);

  /// Runs one iteration on randomly sampled `users`. Returns the loss, or NaN if the policy has diverged.
  double train_step(const CsrMatrix& users, std::uint64_t iteration, Random random);
  std::vector<std::span<float>> optimizer_states() {
    return {reinforce_.optimizer_state(), sru_optimizer_.state()};
  }

  /// Fills `batch()` and `events()`. Returns false if the policy has diverged.
  bool sample_episodes(const CsrMatrix& users, Random random);
  /// Returns the SRU's gradient. Overwrites `state_gradients`, which has one row per slot of `batch().paths`.
  std::vector<float> backpropagate_sru(const Matrix& state_gradients);
  DecisionBatch batch() const {
    return {settings_.episodes_per_iteration(), states_.view(), advantages_, paths_, masks_};
  }
  std::span<const Event> events() const { return events_; }

 private:
  bool sample_episode(PaperSession& session, const SimulatedUser& user, size_t episode, Random random);

  PaperPolicy& policy_;
  const Tree& tree_ = policy_.tree();
  ReinforceSettings settings_;
  size_t step_count_ = std::min(settings_.rules.max_steps, tree_.item_count());
  // The buffers hold one iteration. `events_` has one element per decision.
  std::vector<Event> events_ = std::vector<Event>(settings_.episodes_per_iteration() * step_count_);
  Array<float> advantages_{events_.size()};
  DenseMatrix states_{events_.size(), policy_.sru.width()};
  Array<SlotId> paths_{events_.size() * tree_.depth()};
  Array<std::uint64_t> masks_{paths_.size() * tree_.mask_word_count()};
  DenseMatrix state_gradients_{paths_.size(), policy_.sru.width()};
  DenseMatrix sru_gradients_{settings_.users_per_iteration, policy_.sru.parameters().size()};
  Reinforce reinforce_;
  Adam sru_optimizer_;
};

}  // namespace tpgr
