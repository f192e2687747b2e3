#include "models/two_stage/encoders/neighbor_scores.h"

#include <algorithm>

#include "kernels/kernels.h"
#include "models/two_stage/encoders/kalman_encoder.h"
#include "tree/search.h"

namespace tpgr {

void NeighborScores::reset() {
  std::fill_n(sums_.begin(), rows_.size(), Sums{});
  std::fill_n(retrieval_scores_.begin(), rows_.size(), kernels::kMaskedLogit);
  rows_.clear();
  recency_scale_ = 1;
}

void NeighborScores::add_neighbors(const EncoderInput& source, std::span<const NeighborEdge> edges) {
  // The retrieval score of an item in the history: masked, and not overwritten by later edges.
  constexpr float kConsumed = 2 * kernels::kMaskedLogit;
  reserve_rows(edges.size() + 1);
  const std::uint32_t source_index = rows_.insert(source.row);
  retrieval_scores_[source_index] = kConsumed;
  const std::span<const std::uint32_t> indices = rows_.insert_targets(edges);

  // One coefficient per channel, so that adding an edge is branch-free vector arithmetic.
  const bool is_positive = source.reward > 0;
  Sums per_similarity{};
  Sums per_residual{};
  Sums per_edge{};
  per_similarity[is_positive     ? kPositiveSimilarity
                 : source.reward ? kNonPositiveSimilarity
                                 : kIgnoredSimilarity] = 1;
  per_residual[kInnovation] = source.innovation;
  per_residual[kPositiveResidual] = per_edge[kPositiveCount] = is_positive ? 1 : 0;
  if (source.reward) per_similarity[kRecentSimilarity] = recency_scale_ /= UserProfile::kRecencyDecay;

  const auto add_edge = [&](std::uint32_t index, NeighborEdge edge) {
    Sums sums = sums_[index];
    for (size_t channel = 0; channel < sums.size(); ++channel) {
      sums[channel] += edge.similarity() * per_similarity[channel] + edge.residual() * per_residual[channel] +
                       per_edge[channel];
    }
    sums_[index] = sums;
    float& score = retrieval_scores_[index];
    if (is_positive) score = score == kConsumed ? kConsumed : sums[kPositiveSimilarity];
  };
  float max_similarity = 0;
  for (size_t edge = 0; edge < edges.size(); ++edge) {
    add_edge(indices[edge], edges[edge]);
    max_similarity = std::max(max_similarity, edges[edge].similarity());
  }
  // An item is its own nearest neighbor. That only affects requests that allow repeats.
  if (!edges.empty()) add_edge(source_index, {source.row, pack_pair(max_similarity, 0)});
}

void NeighborScores::reserve_rows(size_t count) {
  if (rows_.size() + count > kMaxRowCount) prune_rows();
  if (sums_.size() < pad_size(rows_.size() + count)) {
    sums_.resize(pad_size(rows_.size() + count));
    retrieval_scores_.resize(sums_.size(), kernels::kMaskedLogit);
  }
  constexpr float kMaxRecencyScale = 1e12F;
  if (recency_scale_ < kMaxRecencyScale) return;
  for (Sums& sums : sums_) {
    float& recent = sums[kRecentSimilarity];
    recent = recent < 1 ? 0 : recent / recency_scale_;
  }
  recency_scale_ = 1;
}

void NeighborScores::prune_rows() {
  std::vector<float> priorities(pad_size(rows_.size()), kernels::kMaskedLogit);
  for (size_t index = 0; index < rows_.size(); ++index) {
    // Recent similarity has extra weight, or a new interest could never displace an old one.
    const Sums& sums = sums_[index];
    priorities[index] = sums[kPositiveSimilarity] + 4 * sums[kRecentSimilarity] / recency_scale_ +
                        (sums[kNonPositiveSimilarity] + sums[kIgnoredSimilarity]) / 4;
  }
  const NeighborScores old = *this;
  reset();
  recency_scale_ = old.recency_scale_;
  for (const std::uint32_t old_index : select_top_k(priorities, kMaxRowCount / 2)) {
    const std::uint32_t index = rows_.insert(old.rows_.keys()[old_index]);
    sums_[index] = old.sums_[old_index];
    retrieval_scores_[index] = old.retrieval_scores_[old_index];
  }
}

}  // namespace tpgr
