// The item-kNN graph. Low-rank factors cannot represent a long tail, but each item's nearest neighbors can,
// at a cost per event that is independent of the catalog size.
#pragma once

#include <functional>
#include <span>

#include "models/two_stage/encoders/item_factors.h"

namespace tpgr {

struct NeighborEdge {
  std::uint32_t target;
  std::uint32_t weights;  ///< Two bfloat16 values, except in the graph of transition_graph.h.

  /// The weighted co-occurrence of source and target, normalized by their popularity.
  float similarity() const { return unpack_low(weights); }
  /// The regression weight of the co-occurrence that the factors leave unexplained: EASE's first-order term.
  float residual() const { return unpack_high(weights); }
};

/// In CSR form. Rows and targets are rows of ItemFactors.
class NeighborGraph {
 public:
  static constexpr size_t kMaxLearnedDegree = 64;
  /// Bounds the cost of an event however many cold items link to one warm item.
  static constexpr size_t kMaxDegree = 2 * kMaxLearnedDegree;

  using EdgeAppender = std::function<void(std::uint32_t row, std::vector<NeighborEdge>& edges)>;
  /// Calls `append_edges`, which adds at most `max_degree` edges, for each row in parallel.
  static NeighborGraph from_rows(size_t row_count, size_t max_degree, const EdgeAppender& append_edges);
  /// `users` has one column per row of `factors`.
  static NeighborGraph fit(CsrMatrix users, const ItemFactors& factors);

  /// Two rows to connect in both directions, with the weights of the warm row's median edge.
  struct Link {
    std::uint32_t cold_row;
    std::uint32_t warm_row;
  };
  /// Moves row r to old_to_new_row[r], or removes it and its edges if that is kNone. `links` use new rows.
  NeighborGraph remap_rows(std::span<const std::uint32_t> old_to_new_row, size_t rows,
                           std::span<const Link> links) const;

  size_t rows() const { return starts_.size() - 1; }
  size_t edge_count() const { return edges_.size(); }
  std::span<const NeighborEdge> get_edges(size_t row) const {
    return edges_.slice(starts_[row], starts_[row + 1] - starts_[row]);
  }

  void prefetch_edges(size_t row) const {
    const std::span<const NeighborEdge> edges = get_edges(row);
    for (size_t edge = 0; edge < edges.size(); edge += 8) __builtin_prefetch(&edges[edge]);
  }

  static void serialize(auto& self, auto& archive) {
    archive("starts", self.starts_);
    archive("edges", self.edges_);
  }
  bool is_valid() const;

 private:
  Array<std::uint64_t> starts_ = Array<std::uint64_t>(1);
  Array<NeighborEdge> edges_;
};

}  // namespace tpgr
