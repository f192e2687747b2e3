#include "models/two_stage/retrieval/candidate_source.h"

#include <algorithm>

#include "base/scratch.h"
#include "kernels/kernels.h"
#include "models/two_stage/encoders/kalman_encoder.h"
#include "models/two_stage/encoders/neighbor_scores.h"

namespace tpgr {
namespace {

/// The number of candidates from each source for a list of k items.
size_t get_tree_quota(size_t k) {
  return std::min(14 + 5 * k / 2, 44 + k);
}
size_t get_knn_quota(size_t k) {
  return std::min(5 + 3 * k, 44 + k);
}

/// In a model with content, its candidates and features take a part of the time for a list.
size_t get_base_length(const RetrievalContext& context) {
  const size_t length = context.get_retrieval_length();
  return context.index.content && context.phase != kSequencePhase && !context.eligible.is_selective() &&
                 length <= kHistoryListLength
             ? ceil_div(3 * length, size_t{5})
             : length;
}

class ItemKnnSource final : public CandidateSource {
 public:
  void retrieve_candidates(const RetrievalContext& context,
                           std::vector<ScoredSlot>& candidates) const override {
    if (context.user.get_encoder<KalmanEncoder>().profile().positive_count == 0) return;
    if (context.is_narrow && candidates.size() >= context.get_primary_quota()) return;
    const auto& neighbors = context.user.get_encoder<NeighborScores>();
    const std::span<const float> scores =
        context.is_unfiltered ? neighbors.retrieval_scores() : compute_filtered_scores(context, neighbors);
    const size_t length = get_base_length(context);
    // In the sequence phase, it mostly fills what the earlier sources leave.
    const size_t quota =
        context.phase != kSequencePhase
            ? get_knn_quota(length)
            : std::max(context.get_secondary_quota(),
                       get_knn_quota(length) - std::min(candidates.size(), get_knn_quota(length)));
    for (const std::uint32_t index : select_top_k(scores, quota)) {
      const SlotId leaf = context.index.tree.first_leaf_slot() + neighbors.rows().keys()[index];
      // An item of the history is no longer masked once its row has been pruned and added again.
      if (context.eligible.is_slot_eligible(leaf)) candidates.push_back({leaf, 0});
    }
  }

 private:
  static std::span<const float> compute_filtered_scores(const RetrievalContext& context,
                                                        const NeighborScores& neighbors) {
    thread_local std::vector<float> scores;
    scores.assign(neighbors.retrieval_scores().size(), kernels::kMaskedLogit);
    const SlotId first_leaf = context.index.tree.first_leaf_slot();
    for (size_t index = 0; const std::uint32_t row : neighbors.rows().keys()) {
      const float& score = neighbors.sums(index)[NeighborScores::kPositiveSimilarity];
      if (context.eligible.is_slot_eligible(first_leaf + row) && score > 0) scores[index] = score;
      ++index;
    }
    return scores;
  }
};

class TreeBeamSource final : public CandidateSource {
 public:
  void retrieve_candidates(const RetrievalContext& context,
                           std::vector<ScoredSlot>& candidates) const override {
    const size_t list_length = get_base_length(context);
    if (context.phase == kSequencePhase) return complete_candidates(context, list_length, candidates);
    const bool has_topics = !context.item_topics.empty();
    const size_t length = has_topics ? std::max(list_length, kMinLengthWithTopics) : list_length;
    const size_t width = ceil_div(context.beam_width * get_tree_quota(length),
                                  get_tree_quota(get_default_list_length(context.phase)));
    // The tree also fills the part of the item-kNN quota that is unused.
    const size_t unused_quota = get_knn_quota(length) - std::min(candidates.size(), get_knn_quota(length));
    size_t leaf_count = std::min(get_tree_quota(length) + unused_quota, kMaxLeavesPerNode * width);
    if (candidates.size() < context.k) leaf_count = std::max(leaf_count, context.k);
    const bool has_margin = length == 1 && context.phase == kColdStartPhase && context.is_unfiltered;

    auto& scratch = get_thread_scratch<Scratch>();
    beam_search(TreeQuery(context.index, context.user), context.eligible, std::max<size_t>(width, 1),
                leaf_count, scratch.leaves, has_margin ? kColdStartMargin : HUGE_VALF);
    if (has_topics) limit_leaves_per_topic(context, list_length + kExtraLeavesPerTopic, scratch);
    append_leaves(scratch.leaves, candidates);
  }

 private:
  /// A narrow beam also returns fewer leaves, because its low-scoring ones would only cost ranking time.
  static constexpr size_t kMaxLeavesPerNode = 8;
  /// Prunes nodes this far below the best log-probability, for the top item of a cold start only. Other
  /// requests need unlikely nodes, because node policies do not know which leaves are ineligible.
  static constexpr float kColdStartMargin = 4;
  static constexpr size_t kMinLengthWithTopics = 20;
  static constexpr size_t kExtraLeavesPerTopic = 4;

  struct Scratch {
    std::vector<ScoredSlot> leaves;
    IndexMap topics;
    std::vector<size_t> topic_counts;
  };

  static void append_leaves(std::span<const ScoredSlot> leaves, std::vector<ScoredSlot>& candidates) {
    for (const ScoredSlot leaf : leaves) candidates.push_back({leaf.slot, 0});
  }

  /// The sequence parts usually give enough candidates, and then no search is needed.
  static void complete_candidates(const RetrievalContext& context, size_t length,
                                  std::vector<ScoredSlot>& candidates) {
    const size_t target_count = context.get_primary_quota();
    if (candidates.size() >= target_count) return;
    const size_t leaf_count = std::max(target_count - candidates.size(), length);
    std::vector<ScoredSlot>& leaves = get_thread_scratch<Scratch>().leaves;
    beam_search(TreeQuery(context.index, context.user), context.eligible,
                ceil_div(context.beam_width * leaf_count, target_count), leaf_count, leaves);
    append_leaves(leaves, candidates);
  }

  /// The best leaves concentrate in one or two topics, which would leave the ranker no other topic to choose.
  static void limit_leaves_per_topic(const RetrievalContext& context, size_t max_count, Scratch& scratch) {
    sort_top_k(scratch.leaves, scratch.leaves.size());
    scratch.topics.clear();
    scratch.topic_counts.assign(scratch.leaves.size(), 0);
    std::erase_if(scratch.leaves, [&](ScoredSlot leaf) {
      // IndexMap reserves the key kNone.
      const Topic key = context.item_topics[context.index.tree.child(leaf.slot)] + 1;
      return scratch.topic_counts[scratch.topics.insert(key)]++ >= max_count;
    });
  }
};

}  // namespace

void append_best_rows(const RetrievalContext& context, std::span<const std::uint32_t> rows,
                      std::span<const float> scores, size_t count, std::vector<ScoredSlot>& candidates) {
  const SlotId first_leaf = context.index.tree.first_leaf_slot();
  thread_local std::vector<float> masked_scores;
  if (context.eligible.is_selective()) {
    masked_scores.assign_range(scores);
    for (size_t index = 0; index < rows.size(); ++index) {
      if (!context.eligible.is_slot_eligible(first_leaf + rows[index]))
        masked_scores[index] = kernels::kMaskedLogit;
    }
    scores = masked_scores;
  }
  // Otherwise few rows are ineligible, so checking only the best ones is faster.
  for (const std::uint32_t index : select_top_k(scores, count)) {
    if (context.eligible.is_slot_eligible(first_leaf + rows[index]))
      candidates.push_back({first_leaf + rows[index], 0});
  }
}

std::shared_ptr<const CandidateSource> make_item_knn_source() {
  return std::make_shared<ItemKnnSource>();
}

std::shared_ptr<const CandidateSource> make_tree_beam_source() {
  return std::make_shared<TreeBeamSource>();
}

}  // namespace tpgr
