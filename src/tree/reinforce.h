// REINFORCE (Williams 1992) for node policies. An item's probability is the product of the node policies'
// probabilities along its path, so the loss of a decision is a sum over that path:
//
//   loss = -sum over nodes of (advantage * log p(child | state) + entropy_weight * H(p))
#pragma once

#include "nn/adam.h"
#include "tree/node_gradients.h"

namespace tpgr {

/// A view of the decisions of sampled episodes. A decision is one path from the root to an item.
struct DecisionBatch {
  size_t episode_count;
  ConstMatrix states;                 ///< One row per decision.
  std::span<const float> advantages;  ///< One per decision.
  std::span<const SlotId> paths;      ///< decisions x tree depth.
  /// For each slot of `paths`, the mask that its node was sampled with. Empty if every item was eligible.
  std::span<const std::uint64_t> masks;
};

class Reinforce {
 public:
  /// `tree` and `policies` must outlive this.
  Reinforce(const Tree& tree, NodePolicies& policies, double entropy_weight, Adam::Settings settings)
      : tree_(tree),
        policies_(policies),
        entropy_weight_(entropy_weight),
        optimizer_(policies.parameters.values(), settings) {}

  /// Applies one Adam step to the nodes on the batch's paths, and returns the mean loss per episode. If
  /// `state_gradients` is not empty, row i is set to the gradient of the state at `batch.paths[i]`.
  double train_step(const DecisionBatch& batch, std::uint64_t iteration, const Matrix& state_gradients = {});
  /// Like `train_step`, but passes each node's gradient to `sink` instead of applying it.
  double compute_gradients(const DecisionBatch& batch, const Matrix& state_gradients,
                           const NodeGradients::Sink& sink);
  std::span<float> optimizer_state() { return optimizer_.state(); }

 private:
  const Tree& tree_;
  NodePolicies& policies_;
  double entropy_weight_;
  Adam optimizer_;
  NodeGradients gradients_;
  std::vector<NodeGradients::Sample> samples_;
};

}  // namespace tpgr
