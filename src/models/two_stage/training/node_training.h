// Training of linear node policies for the nodes above the leaf buckets, whatever state they read.
#pragma once

#include "nn/adam.h"
#include "nn/training_loop.h"
#include "tree/node_gradients.h"
#include "tree/search.h"

namespace tpgr {

/// Sets each child's weights to the mean of the vectors below it, weighted by squared norm, because the
/// longest vectors give a subtree its best score. `get_leaf_vector(row, out)` writes `input_size` values. The
/// longest weight vector of each node has `max_norm`.
NodePolicies make_centroid_policies(const Tree& tree, size_t input_size, float max_norm,
                                    const std::function<void(size_t, float*)>& get_leaf_vector);

struct WeightedLeaf {
  std::uint32_t state_row;
  SlotId leaf;
  float weight;
};

class NodePolicyOptimizer {
 public:
  /// `tree` and `policies` must outlive this.
  NodePolicyOptimizer(const Tree& tree, NodePolicies& policies, float learning_rate)
      : tree_(tree), policies_(policies), optimizer_(policies.parameters.values(), {learning_rate}) {}

  /// One step on the loss -sum of weight * log P(the leaf's bucket | state), which it returns.
  double train_step(Iteration iteration, const ConstMatrix& states, std::span<const WeightedLeaf> leaves);

 private:
  const Tree& tree_;
  NodePolicies& policies_;
  Adam optimizer_;
  NodeGradients gradients_;
};

/// Distills a wide beam search into the node policies: each minimizes the cross-entropy toward the children
/// that hold the best leaves.
struct Distillation {
  static constexpr size_t kStatesPerUser = 4;
  static constexpr size_t kTargetsPerState = 8;
  static constexpr size_t kTeacherBeamWidth = 48;

  /// Writes kStatesPerUser states of one user, and the target leaves of each. Must be thread-safe.
  std::function<void(size_t user_index, const Matrix& states, std::span<std::vector<ScoredSlot>> targets,
                     Random)>
      sample_states;
  size_t users_per_iteration;
  size_t iteration_count;
  float learning_rate;

  /// Throws Cancelled if `callbacks.should_stop` returns true.
  void run(const Tree& tree, NodePolicies& policies, const Callbacks& callbacks, Random random) const;
};

}  // namespace tpgr
