#pragma once

#include <optional>

#include "models/baselines/neural/networks.h"
#include "models/baselines/neural/state_encoder.h"
#include "policy/agent.h"

namespace tpgr::neural {

/// The differences between DDPG-KNN, DDPG-R and DQN-R.
struct AgentConfig {
  /// Without an actor, the critic scores the whole catalog.
  bool has_actor = false;
  /// The critic reranks this many items nearest to the proto-action. If 0, items rank by inner product.
  size_t neighbor_count = 0;
  /// Whether the critic fine-tunes the action vectors.
  bool learns_actions = false;
  float learning_rate = 0;
};

/// The networks and item selection. Threads may share it between parameter updates.
class Recommender {
 public:
  Recommender(const AgentConfig& config, DenseMatrix actions, const EpisodeRules& rules, Random random);

  StateEncoder make_state_encoder() const { return {actions_, rules_}; }
  Critic& critic() { return critic_; }
  std::optional<Actor>& actor() { return actor_; }
  /// Must be called after the critic's action vectors change.
  void update_action_index();

  /// Sets lists[i] to the top k items that encoders[i] has not seen, best first. Returns the encoded states,
  /// which are valid until this thread's next call.
  ConstMatrix select_items(std::span<const StateEncoder* const> encoders, size_t k,
                           std::span<std::vector<ScoredItem>> lists) const;

 private:
  size_t neighbor_count_;
  EpisodeRules rules_;
  DenseMatrix actions_;
  Critic critic_;
  std::optional<Actor> actor_;
  DenseMatrix transposed_actions_;  // action_width x padded item count.
  Array<float> offsets_;            // Bias of each item's score. Padding entries are masked.
};

}  // namespace tpgr::neural
