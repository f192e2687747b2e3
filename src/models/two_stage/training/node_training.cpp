#include "models/two_stage/training/node_training.h"

#include <cmath>

#include "base/parallel.h"

namespace tpgr {

NodePolicies make_centroid_policies(const Tree& tree, size_t input_size, float max_norm,
                                    const std::function<void(size_t, float*)>& get_leaf_vector) {
  const size_t upper_node_count = tree.first_leaf_bucket();
  NodePolicies policies(upper_node_count, Mlp(std::array{input_size, tree.upper_width()}), Random(0));
  DenseMatrix sums(tree.node_count(), pad_size(input_size));
  std::vector<double> weights(tree.node_count());
  parallel_blocks(tree.node_count() - upper_node_count, 256, [&](size_t begin, size_t end) {
    std::vector<float> leaf(sums.cols());
    for (size_t row = begin * tree.stride(); row < end * tree.stride(); ++row) {
      get_leaf_vector(row, leaf.data());
      const float weight = kernels::dot(leaf, leaf.data());
      const NodeId node = upper_node_count + tree.get_parent_node(row);
      kernels::add_scaled(leaf, weight, sums.row(node).data());
      weights[node] += weight;
    }
  });
  for (NodeId node = upper_node_count; node-- > 0;) {
    const Matrix columns{policies.parameters.row(node).data(), input_size, tree.upper_width()};
    double longest = 1e-20;
    for (const NodeId child : tree.children(node)) {
      if (child == kNone || weights[child] == 0) continue;
      kernels::add_scaled(sums.row(child), 1, sums.row(node).data());
      weights[node] += weights[child];
      longest = std::max(longest,
                         std::sqrt(kernels::dot(sums.row(child), sums.row(child).data())) / weights[child]);
    }
    for (size_t position = 0; const NodeId child : tree.children(node).first(columns.cols)) {
      const bool is_empty = child == kNone || weights[child] == 0;
      for (size_t input = 0; input < input_size; ++input)
        columns.row(input)[position] =
            is_empty ? 0 : max_norm * sums.row(child)[input] / (weights[child] * longest);
      ++position;
    }
  }
  return policies;
}

double NodePolicyOptimizer::train_step(Iteration iteration, const ConstMatrix& states,
                                       std::span<const WeightedLeaf> leaves) {
  std::vector<NodeGradients::Sample> samples;
  std::vector<std::pair<size_t, float>> actions;  // Per sample: the child's index and the weight.
  for (const auto [state_row, leaf, weight] : leaves) {
    for (SlotId slot = tree_.get_parent_slot(leaf); slot != kNone; slot = tree_.get_parent_slot(slot)) {
      samples.push_back({tree_.get_parent_node(slot), state_row});
      actions.emplace_back(tree_.get_child_index(slot), weight);
    }
  }
  const auto compute_loss = [&](size_t sample, std::span<float> logits) {
    apply_mask(tree_.get_occupied_mask(samples[sample].node), logits);
    return kernels::compute_policy_gradient(logits, actions[sample].first, actions[sample].second, 0);
  };
  optimizer_.begin_step(iteration.index, iteration.remaining_fraction);
  return gradients_.compute(policies_, samples, states, compute_loss, {},
                            [&](NodeId node, std::span<const float> gradient) {
                              optimizer_.update(node * gradient.size(), gradient);
                            });
}

void Distillation::run(const Tree& tree, NodePolicies& policies, const Callbacks& callbacks,
                       Random random) const {
  NodePolicyOptimizer optimizer(tree, policies, learning_rate);
  DenseMatrix states(users_per_iteration * kStatesPerUser, pad_size(policies.shape.input_size()));
  const ConstMatrix inputs{states.values().data(), states.rows(), policies.shape.input_size(), states.cols()};
  std::vector<std::vector<ScoredSlot>> targets(states.rows());
  const auto train_step = [&](Iteration iteration) {
    parallel_for(users_per_iteration, [&](size_t user) {
      const size_t first = user * kStatesPerUser;
      sample_states(user, states.view().slice(first, kStatesPerUser),
                    std::span(targets).subspan(first, kStatesPerUser), random.fork({iteration.index, user}));
    });
    std::vector<WeightedLeaf> leaves;
    for (std::uint32_t state = 0; state < targets.size(); ++state) {
      for (const ScoredSlot leaf : targets[state])
        leaves.push_back({state, leaf.slot, 1.0F / targets.size()});
    }
    return optimizer.train_step(iteration, inputs, leaves);
  };
  run_inner_stage({.parameters = {policies.parameters.values()},
                   .train_step = train_step,
                   .max_iterations = iteration_count,
                   .validation_interval = 1000},
                  callbacks);
}

}  // namespace tpgr
