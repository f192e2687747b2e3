// Sampling and beam search over the tree. Both see a policy only as per-node logits, and skip masked slots.
#pragma once

#include <cmath>
#include <span>
#include <vector>

#include "base/random.h"
#include "tree/eligibility.h"

namespace tpgr {

/// The node policies, evaluated at one state.
class NodeScorer {
 public:
  virtual ~NodeScorer() = default;
  /// Writes a logit for each of the node's first `Tree::width` slots.
  virtual void compute_logits(NodeId node, std::span<float> out) const = 0;
  /// Like `compute_logits`, but writes kMaskedLogit outside `mask`. An override can skip those slots.
  virtual void compute_masked_logits(NodeId node, SlotMask mask, std::span<float> out) const {
    compute_logits(node, out);
    apply_mask(mask, out);
  }
  /// Whether item logits are comparable across leaf buckets. If not, items are ranked by path probability.
  virtual bool has_pointwise_leaf_scores() const { return false; }
};

/// Returns the softmax over the node's eligible slots. Valid until the thread's next search.
std::span<float> compute_slot_probabilities(const NodeScorer& scorer, const Eligibility& eligible,
                                            NodeId node);

/// Samples a path from the root to an item, writes its slots to `path` and returns the item. Returns kNone if
/// no item is eligible or the logits are NaN.
ItemId sample_path(const NodeScorer& scorer, const Eligibility& eligible, Random& random,
                   std::span<SlotId> path);

/// Returns the probability that `sample_path` returns `item`.
double compute_path_probability(const NodeScorer& scorer, const Eligibility& eligible, ItemId item);

struct ScoredSlot {
  SlotId slot;
  float score;
};

/// Replaces `results` by the k best leaves, unsorted, of the `width` most probable leaf buckets. A width of 1
/// is greedy search. Also prunes nodes whose log-probability is more than `margin` below their level's best.
/// The beam is widened until it yields k leaves or all eligible ones.
void beam_search(const NodeScorer& scorer, const Eligibility& eligible, size_t width, size_t k,
                 std::vector<ScoredSlot>& results, float margin = HUGE_VALF);

/// Returns the slots of the leaf buckets of this thread's latest `beam_search`, with their path
/// log-probabilities. The root's slot is kNone.
std::span<const ScoredSlot> get_searched_buckets();

/// Returns the indices of the k highest unmasked scores, unordered. Valid until the thread's next search.
std::span<const std::uint32_t> select_top_k(std::span<const float> scores, size_t k);

/// Keeps the k best slots, by descending score and then ascending slot.
void sort_top_k(std::vector<ScoredSlot>& slots, size_t k);

}  // namespace tpgr
