// The sparse user state, for item-kNN: each item of the history adds its edge weights to its neighbors.
#pragma once

#include <array>
#include <span>
#include <vector>

#include "models/two_stage/encoders/row_map.h"
#include "models/two_stage/encoders/user_encoder.h"
#include "models/two_stage/retrieval/neighbor_graph.h"

namespace tpgr {

class NeighborScores final : public UserEncoder {
 public:
  /// Beyond this many rows the lowest-scoring half is pruned, which bounds the memory of a long history.
  static constexpr size_t kMaxRowCount = 8192;

  /// The sums that are kept for each neighbor.
  enum Channel : std::uint8_t {
    kPositiveSimilarity,     ///< To items with a positive reward.
    kNonPositiveSimilarity,  ///< To items with any other reward.
    kIgnoredSimilarity,      ///< To items shown without an interaction.
    kPositiveCount,          ///< The number of edges from items with a positive reward.
    kPositiveResidual,       ///< The residual weights of those edges.
    kInnovation,             ///< The residual weight of every edge, times the innovation of its event.
    kRecentSimilarity,       ///< To items with an interaction, decayed by age and times `recency_scale()`.
    kChannelCount,
  };
  using Sums = std::array<float, pad_size(kChannelCount)>;

  /// `graph` must outlive this.
  explicit NeighborScores(const NeighborGraph& graph) : graph_(graph) {}

  std::unique_ptr<UserEncoder> clone() const override { return std::make_unique<NeighborScores>(*this); }
  void reset() override;
  void update(EncoderInput& input) override { add_neighbors(input, graph_.get_edges(input.row)); }
  void add_neighbors(const EncoderInput& source, std::span<const NeighborEdge> edges);

  /// Maps an item's row to its index in `sums` and `retrieval_scores`.
  const RowMap& rows() const { return rows_; }
  const Sums& sums(size_t index) const { return sums_[index]; }
  /// The kPositiveSimilarity sums, padded. Masked for items in the history or without a positive edge.
  std::span<const float> retrieval_scores() const {
    return {retrieval_scores_.data(), pad_size(rows_.size())};
  }
  float recency_scale() const { return recency_scale_; }

 private:
  void reserve_rows(size_t count);
  void prune_rows();

  const NeighborGraph& graph_;
  RowMap rows_{graph_.rows()};
  // Past rows_.size(), these two hold zeros and masked scores.
  std::vector<Sums> sums_;
  std::vector<float> retrieval_scores_;
  float recency_scale_ = 1;  // Grows with each interaction, instead of decaying every stored sum.
};

}  // namespace tpgr
