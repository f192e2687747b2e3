#pragma once

#include <functional>
#include <span>
#include <vector>

#include "tree/node_policies.h"
#include "tree/tree.h"

namespace tpgr {

/// Backpropagates a loss that is a sum over (node, state) samples. Samples are grouped by node, so that the
/// work is matrix products and touches only the sampled nodes.
class NodeGradients {
 public:
  struct Sample {
    NodeId node;
    std::uint32_t state_row;
  };
  /// Returns a sample's loss and replaces its logits by their gradient. Must be thread-safe.
  using Loss = std::function<float(size_t sample, std::span<float> logits)>;
  /// Receives one node's total gradient, after all samples are processed. Must be thread-safe.
  using Sink = std::function<void(NodeId node, std::span<const float> gradient)>;

  /// Returns the total loss. If `state_gradients` is not empty, row i is set to the gradient of sample i's
  /// loss with respect to its state.
  double compute(const NodePolicies& policies, std::span<const Sample> samples, const ConstMatrix& states,
                 const Loss& loss, const Matrix& state_gradients, const Sink& sink);

 private:
  /// A range of `order_` that belongs to one node and is processed by one thread.
  struct Shard {
    NodeId node;
    size_t begin;
    size_t end;
    double loss;
  };

  void group_by_node(std::span<const Sample> samples);

  std::vector<std::uint32_t> order_;
  std::vector<Shard> shards_;
  std::vector<size_t> first_shards_;  // Offsets into `shards_`, by sampled node, then the end.
  Array<float> gradients_;            // One row per shard.
};

}  // namespace tpgr
