#include "models/two_stage/retrieval/item_index.h"

#include <cmath>
#include <numeric>

#include "base/parallel.h"
#include "kernels/kernels.h"

namespace tpgr {
namespace {

/// Returns the weight of an item without users that gives all such items at least half of the probability.
float compute_cold_item_weight(const ItemIndex& index) {
  size_t cold_count = 0;
  for (ItemId item = 0; item < index.tree.item_count(); ++item)
    cold_count += static_cast<size_t>(!index.get_item_statistics(item).has_users());
  const auto warm_count = static_cast<float>(index.tree.item_count() - cold_count);
  return std::max(warm_count / std::max<size_t>(cold_count, 1), 1.0F);
}

/// Returns ucb^3 per row, where ucb = mean_reward + 0.5 * user_stddev + 2 * standard_error.
Array<float> compute_ucb_weights(const ItemIndex& index) {
  const ItemFactors& factors = index.factors;
  Array<float> weights(factors.rows());
  parallel_blocks(index.tree.item_count(), 4096, [&](size_t begin, size_t end) {
    for (size_t item = begin; item < end; ++item) {
      const std::uint32_t row = index.get_item_row(item);
      const float user_variance = factors.compute_explained_variance(row);
      const float squared_error = (factors.statistics[row].reward_noise + user_variance) /
                                  (index.online_statistics.effective_counts[item] + 1);
      const float ucb =
          factors.mean_rewards[row] + std::sqrt(user_variance) / 2 + 2 * std::sqrt(squared_error);
      weights[row] = std::pow(std::max(ucb, 1e-6F), 3.0F);
    }
  });
  return weights;
}

}  // namespace

bool ItemIndex::is_valid() const {
  const auto fits_tree = [&](const NodePolicies& policies, size_t input_size) {
    return policies.parameters.rows() == tree.first_leaf_bucket() &&
           policies.shape.input_size() == input_size && policies.shape.output_size() == tree.upper_width();
  };
  return factors.rows() == tree.slot_count() - tree.first_leaf_slot() && neighbors.rows() == factors.rows() &&
         fits_tree(node_policies, factors.dimensions() + 1) && mean_reward_scale > 0 &&
         (sequence.empty() || sequence.rows() == factors.rows()) &&
         (!sequence.has_encoder() || fits_tree(sequence.node_policies, SequenceNetwork::kWidth)) &&
         (!content || content->item_count() == tree.item_count()) &&
         exploration_logits.size() == tree.slot_count() &&
         (!online_statistics.has_learned() || online_statistics.effective_counts.size() == tree.item_count());
}

size_t ItemIndex::get_memory_bytes() const {
  return view_bytes(factors.packed_vectors).size() + view_bytes(factors.statistics).size() +
         neighbors.edge_count() * sizeof(NeighborEdge) + sequence.get_memory_bytes();
}

TreeQuery::TreeQuery(const ItemIndex& index, const UserEncoder& encoder) : index_(index) {
  const std::span<float> query(state_.data(), index.query_size());
  std::ranges::fill(query, 0.0F);
  encoder.add_to_query(query);
  const float scale = 1 / std::sqrt(kernels::dot(query, query.data()) + 1e-30F);
  for (float& value : query) value *= scale;
}

void TreeQuery::compute_logits(NodeId node, std::span<float> out) const {
  if (!index_.tree.is_leaf_bucket(node))
    return index_.node_policies.compute_logits(node, state().first(index_.factors.dimensions() + 1), out);
  compute_masked_logits(node, index_.tree.get_occupied_mask(node), out);
}

void TreeQuery::compute_masked_logits(NodeId node, SlotMask mask, std::span<float> out) const {
  if (!index_.tree.is_leaf_bucket(node)) return NodeScorer::compute_masked_logits(node, mask, out);
  const ItemFactors& factors = index_.factors;
  const float mean_weight = state_[factors.dimensions()] / index_.mean_reward_scale;
  std::ranges::fill(out, kernels::kMaskedLogit);
  for (size_t word = 0; word < mask.size(); ++word) {
    const size_t first_row = index_.get_leaf_row(node * out.size() + 64 * word);
    kernels::dot_packed_masked(factors.reward_vectors().slice(first_row, factors.rows() - first_row),
                               mask[word], state_.data(), &factors.mean_rewards[first_row], mean_weight,
                               &out[64 * word]);
  }
}

Array<float> compute_exploration_logits(const ItemIndex& index) {
  const Tree& tree = index.tree;
  Array<float> weights(tree.slot_count());
  const std::span<float> leaves = std::span(weights).subspan(tree.first_leaf_slot());
  const float cold_weight = compute_cold_item_weight(index);
  for (ItemId item = 0; item < tree.item_count(); ++item)
    leaves[index.get_item_row(item)] = index.get_item_statistics(item).has_users() ? 1 : cold_weight;
  if (index.online_statistics.has_learned()) {
    // The weights above keep the fraction of all exploration that they have without online learning.
    const double ucb_ratio =
        get_prior_exploration_fraction(index.online_statistics) / get_prior_exploration_fraction({}) - 1;
    const Array<float> ucb_weights = compute_ucb_weights(index);
    const double scale = ucb_ratio * std::accumulate(leaves.begin(), leaves.end(), 0.0) /
                         std::accumulate(ucb_weights.begin(), ucb_weights.end(), 0.0);
    for (size_t row = 0; row < leaves.size(); ++row) leaves[row] += scale * ucb_weights[row];
  }
  for (SlotId slot = tree.slot_count(); slot-- > 0;) {
    const NodeId parent = tree.get_parent_node(slot);
    if (parent != kRoot) weights[tree.node_slot(parent)] += weights[slot];
    weights[slot] = std::log(std::max(weights[slot], 1.0F));
  }
  return weights;
}

}  // namespace tpgr
