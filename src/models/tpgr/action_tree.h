#pragma once

#include "tpgr/environment.h"
#include "tree/node_policies.h"
#include "tree/search.h"

namespace tpgr {

/// The content of a policy file: node policies over a tree whose items are zero-based action indices.
struct ActionTree {
  Array<size_t> observation_shape;
  std::int64_t first_action = 0;
  Array<float> means;  ///< With `scales`, standardizes each element of an observation.
  Array<float> scales;
  Tree tree;
  NodePolicies nodes;

  Spaces spaces() const {
    return {{observation_shape.begin(), observation_shape.end()}, tree.item_count(), first_action};
  }
  /// Writes the standardized `observation` to the start of `state`, and leaves the padding unchanged.
  void standardize(std::span<const float> observation, std::span<float> state) const;

  static void serialize(auto& self, auto& archive) {
    archive("observation_shape", self.observation_shape);
    archive("first_action", self.first_action);
    archive("centres", self.means);
    archive("scales", self.scales);
    archive("tree", self.tree);
    archive("nodes", self.nodes);
  }
  bool is_valid() const;
};

/// An ActionTree evaluated at one state. It returns the action kNone if the weights have diverged.
class ActionScorer final : public NodeScorer {
 public:
  /// Both arguments must outlive this. The values of `state` may change between calls.
  ActionScorer(const ActionTree& policy, std::span<const float> state)
      : policy_(policy), state_(state), all_actions_(policy.tree) {}

  void compute_logits(NodeId node, std::span<float> out) const override {
    policy_.nodes.compute_logits(node, state_, out);
  }

  ItemId choose_greedy_action() const;
  /// Writes one slot per tree level to `path`.
  ItemId sample_action(Random random, std::span<SlotId> path) const {
    return sample_path(*this, all_actions_, random, path);
  }
  double compute_probability(ItemId action) const {
    return compute_path_probability(*this, all_actions_, action);
  }

 private:
  const ActionTree& policy_;
  std::span<const float> state_;
  Eligibility all_actions_;
};

}  // namespace tpgr
