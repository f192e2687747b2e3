// The node policies on the sequence encoder's output: distillation, then policy gradient.
#pragma once

#include "models/two_stage/retrieval/item_index.h"
#include "models/two_stage/training/node_training.h"

namespace tpgr {

/// Rewards that items received in known states, from simulated users or from a decision log.
struct NodeRewards {
  Array<float> states;  ///< Rows of SequenceNetwork::kWidth.
  /// Each weight is a reward divided by the probability with which its item was tried.
  std::vector<WeightedLeaf> rewards;

  size_t state_count() const { return states.size() / SequenceNetwork::kWidth; }
  /// Adds the reward of a leaf in the state that was appended last.
  void add_reward(SlotId leaf, float weight) {
    rewards.push_back({static_cast<std::uint32_t>(state_count() - 1), leaf, weight});
  }
};

void initialize_sequence_nodes(ItemIndex& index);
/// Each row of `users` is a history in order. Like `reinforce_sequence_nodes`, it throws Cancelled if
/// `callbacks.should_stop` returns true.
void distill_sequence_nodes(ItemIndex& index, const CsrMatrix& users, const Callbacks& callbacks,
                            Random random);

/// Simulates users who, after a part of their history, reward the items that they took next.
NodeRewards simulate_node_rewards(const ItemIndex& index, const CsrMatrix& users, Random random);
/// Ascends the expected reward of sampling from the tree. A fifth of the states are held out, and the
/// result is kept only if a beam search finds more of their reward.
void reinforce_sequence_nodes(ItemIndex& index, const NodeRewards& data, const Callbacks& callbacks,
                              Random random);

}  // namespace tpgr
