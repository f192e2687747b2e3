#pragma once

#include "models/two_stage/content/content_index.h"
#include "models/two_stage/encoders/user_encoder.h"
#include "models/two_stage/retrieval/neighbor_graph.h"
#include "policy/policy.h"
#include "tree/node_policies.h"
#include "tree/search.h"

namespace tpgr {

/// The catalog-dependent part of the two-stage model. `factors` and `neighbors` have one row per leaf slot
/// of the tree, so that similar items are adjacent in memory. "Row" means that index throughout this model.
struct ItemIndex {
  Tree tree;
  ItemFactors factors;
  NeighborGraph neighbors;
  /// Linear policies for the nodes above the leaf buckets. A bucket uses its items' reward vectors instead.
  NodePolicies node_policies;
  float mean_reward_scale = 1;  ///< A mean reward divided by this is on the scale of the item vectors.
  float head_threshold = 0;     ///< The minimum mean reward of the head: the items that a cold start shows.
  Array<float> exploration_logits;  ///< Per slot; see compute_exploration_logits.
  OnlineStatistics online_statistics;
  SequenceIndex sequence;   ///< Empty unless the model has a sequence ranker.
  ContentIndexPtr content;  ///< Null unless the rankers have content features.

  size_t get_memory_bytes() const;
  /// The size of TreeQuery::state().
  size_t query_size() const { return factors.dimensions() + kPad; }
  std::uint32_t get_leaf_row(SlotId leaf) const { return leaf - tree.first_leaf_slot(); }
  std::uint32_t get_item_row(ItemId item) const { return get_leaf_row(tree.item_slot(item)); }
  const ItemStatistics& get_item_statistics(ItemId item) const {
    return factors.statistics[get_item_row(item)];
  }
  bool is_in_head(size_t row) const { return factors.statistics[row].mean_reward >= head_threshold; }

  static void serialize(auto& self, auto& archive) {
    archive("tree", self.tree);
    archive("profiles", self.factors);
    archive("neighbours", self.neighbors);
    archive("nodes", self.node_policies);
    archive("prior_unit", self.mean_reward_scale);
    archive("head_reward", self.head_threshold);
    archive("novelty", self.exploration_logits);
    auto& online = self.online_statistics;
    if (archive.has_optional_section("experience.blank", online.is_untrained || online.has_learned()))
      archive("experience", online);
    if (archive.has_optional_section("sequence.time_scale", !self.sequence.empty()))
      archive("sequence", self.sequence);
    if (!archive.has_optional_section("content.tokens.starts", self.content != nullptr)) return;
    if constexpr (std::is_const_v<std::remove_reference_t<decltype(self)>>) {
      archive("content", *self.content);
    } else {
      const auto content_index = std::make_shared<ContentIndex>();
      archive("content", *content_index);
      self.content = content_index;
    }
  }
  bool is_valid() const;
};

/// Scores the tree's nodes for one user. An item's logit is proportional to its predicted reward.
class TreeQuery final : public NodeScorer {
 public:
  TreeQuery(const ItemIndex& index, const UserEncoder& encoder);

  /// A unit vector: the user embedding, then the weight of the items' mean rewards, then zero padding.
  std::span<const float> state() const { return {state_.data(), index_.query_size()}; }
  void compute_logits(NodeId node, std::span<float> out) const override;
  void compute_masked_logits(NodeId node, SlotMask mask, std::span<float> out) const override;
  bool has_pointwise_leaf_scores() const override { return true; }

 private:
  const ItemIndex& index_;
  alignas(64) std::array<float, kMaxDimensions + kPad> state_;
};

/// Returns a logit per tree slot for user-independent exploration. It favors items without users and, after
/// online learning, items with a high upper confidence bound on the reward.
Array<float> compute_exploration_logits(const ItemIndex& index);

}  // namespace tpgr
