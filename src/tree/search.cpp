#include "tree/search.h"

#include <algorithm>

#include "base/scratch.h"
#include "kernels/kernels.h"

namespace tpgr {
namespace {

struct SearchScratch {
  Array<float> scores;
  std::vector<std::uint32_t> indices;
  std::vector<ScoredSlot> frontier;
};

/// Replaces `slots` by the best `count` child slots of their nodes, ranked by path log-probability if
/// `by_path` and otherwise by logit. The root's slot is kNone.
void expand_beam(const NodeScorer& scorer, const Eligibility& eligible, size_t count, bool by_path,
                 std::vector<ScoredSlot>& slots) {
  const Tree& tree = eligible.tree();
  auto& scratch = get_thread_scratch<SearchScratch>();
  scratch.frontier.swap(slots);
  const auto get_node = [&](size_t row) {
    return scratch.frontier[row].slot == kNone ? kRoot : tree.child(scratch.frontier[row].slot);
  };
  const std::uint32_t width = tree.width(get_node(0));
  const Matrix scores = get_scratch_matrix(scratch.scores, scratch.frontier.size(), width);
  for (size_t row = 0; row < scores.rows; ++row) {
    scorer.compute_masked_logits(get_node(row), eligible.get_mask(get_node(row)), scores.row(row));
    if (by_path) kernels::log_softmax(scores.row(row), scratch.frontier[row].score);
  }
  const std::span<const float> flat(scores.data, scores.rows * scores.cols);
  const std::span<const std::uint32_t> best = select_top_k(flat, count);
  slots.resize(best.size());
  for (size_t rank = 0; const std::uint32_t index : best) {
    slots[rank++] = {static_cast<SlotId>(get_node(index / width) * tree.stride() + index % width),
                     flat[index]};
  }
  // Logits that overflow can raise a masked slot into the top k.
  if (by_path) std::erase_if(slots, [&](ScoredSlot kept) { return tree.child(kept.slot) == kNone; });
}

/// Removes the slots that score below the k-th best. A vectorized selection has none of the mispredicted
/// branches of a partial sort.
void discard_below_top_k(std::vector<ScoredSlot>& slots, size_t k) {
  const std::span<float> scores =
      get_scratch_matrix(get_thread_scratch<SearchScratch>().scores, 1, pad_size(slots.size())).row(0);
  std::fill(std::ranges::transform(slots, scores.begin(), &ScoredSlot::score).out, scores.end(),
            kernels::kMaskedLogit);
  const std::span<const std::uint32_t> best = select_top_k(scores, k);
  if (best.size() < k) return;
  float threshold = HUGE_VALF;
  for (const std::uint32_t index : best) threshold = std::min(threshold, scores[index]);
  size_t kept_count = 0;
  for (const ScoredSlot slot : slots) {
    slots[kept_count] = slot;
    kept_count += static_cast<size_t>(!(slot.score < threshold));
  }
  slots.resize(kept_count);
}

}  // namespace

std::span<const ScoredSlot> get_searched_buckets() {
  return get_thread_scratch<SearchScratch>().frontier;
}

std::span<const std::uint32_t> select_top_k(std::span<const float> scores, size_t k) {
  std::vector<std::uint32_t>& indices = get_thread_scratch<SearchScratch>().indices;
  if (indices.size() < scores.size()) indices.resize(scores.size());
  return {indices.data(), kernels::select_top_k(scores, k, indices.data())};
}

void sort_top_k(std::vector<ScoredSlot>& slots, size_t k) {
  const auto ranks_before = [](ScoredSlot a, ScoredSlot b) {
    return a.score != b.score ? a.score > b.score : a.slot < b.slot;
  };
  if (k > 1 && slots.size() > 2 * k) discard_below_top_k(slots, k);
  if (k >= slots.size()) return std::sort(slots.begin(), slots.end(), ranks_before);
  std::ranges::partial_sort(slots, slots.begin() + k, ranks_before);
  slots.resize(k);
}

std::span<float> compute_slot_probabilities(const NodeScorer& scorer, const Eligibility& eligible,
                                            NodeId node) {
  const std::span<float> scores =
      get_scratch_matrix(get_thread_scratch<SearchScratch>().scores, 1, eligible.tree().width(node)).row(0);
  scorer.compute_masked_logits(node, eligible.get_mask(node), scores);
  kernels::softmax(scores);
  return scores;
}

ItemId sample_path(const NodeScorer& scorer, const Eligibility& eligible, Random& random,
                   std::span<SlotId> path) {
  const Tree& tree = eligible.tree();
  std::uint32_t current = kRoot;
  for (SlotId& slot : path) {
    const std::uint32_t position =
        kernels::sample_index(compute_slot_probabilities(scorer, eligible, current), random.uniform());
    if (position == kNone) return kNone;
    slot = current * tree.stride() + position;
    current = tree.children(current)[position];
  }
  return current;
}

double compute_path_probability(const NodeScorer& scorer, const Eligibility& eligible, ItemId item) {
  if (!eligible.is_eligible(item)) return 0;
  const Tree& tree = eligible.tree();
  double probability = 1;
  for (SlotId slot = tree.item_slot(item); slot != kNone; slot = tree.get_parent_slot(slot)) {
    const NodeId node = tree.get_parent_node(slot);
    probability *= compute_slot_probabilities(scorer, eligible, node)[tree.get_child_index(slot)];
  }
  return probability;
}

void beam_search(const NodeScorer& scorer, const Eligibility& eligible, size_t width, size_t k,
                 std::vector<ScoredSlot>& results, float margin) {
  results.clear();
  if (eligible.is_empty() || k == 0) return;
  // Under a selective filter a bucket has few eligible items, so k results need a wider beam.
  for (width = std::max<size_t>(width, std::ceil(k / eligible.items_per_bucket()));;
       width *= 2, margin *= 2) {
    bool was_pruned = false;
    results.assign(1, {kNone, 0});
    for (size_t level = 1; level < eligible.tree().depth(); ++level) {
      // The best leaf buckets tend to share parents, so upper levels use a narrower beam.
      const size_t kept = level + 1 == eligible.tree().depth() ? width : 2 * width / 5 + 1;
      expand_beam(scorer, eligible, kept, true, results);
      if (results.empty()) return;  // The logits are NaN.
      was_pruned |= results.size() == kept;
      const float threshold = std::ranges::max(results, {}, &ScoredSlot::score).score - margin;
      was_pruned |= std::erase_if(results, [&](ScoredSlot node) { return node.score < threshold; }) > 0;
    }
    expand_beam(scorer, eligible, k, !scorer.has_pointwise_leaf_scores(), results);
    if (results.size() == k || !was_pruned) return;
  }
}

}  // namespace tpgr
