#pragma once

#include <span>

#include "base/dense_matrix.h"
#include "nn/mlp.h"

namespace tpgr {

/// The node policies: one MLP per tree node, from the state to one logit per child slot.
struct NodePolicies {
  Mlp shape;
  DenseMatrix parameters;  ///< One row per node.

  NodePolicies() = default;
  /// Initializes each node close to the uniform policy.
  NodePolicies(size_t node_count, Mlp network, Random random)
      : shape(std::move(network)), parameters(node_count, shape.parameter_count()) {
    for (size_t node = 0; node < node_count; ++node)
      shape.initialize(parameters.row(node).data(), 0.1F, random.fork({node}));
  }

  void compute_logits(size_t node, std::span<const float> state, std::span<float> out) const {
    thread_local Mlp::Scratch scratch;
    shape.forward(parameters.row(node).data(), {state.data(), 1, state.size()}, {out.data(), 1, out.size()},
                  scratch);
  }

  static void serialize(auto& self, auto& archive) {
    archive("shape", self.shape);
    archive("parameters", self.parameters);
  }
  bool is_valid() const { return parameters.cols() == shape.parameter_count(); }
};

}  // namespace tpgr
