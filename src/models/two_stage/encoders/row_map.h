#pragma once

#include <vector>

#include "base/index_map.h"
#include "models/two_stage/retrieval/neighbor_graph.h"

namespace tpgr {

/// An IndexMap for fewer than 65,535 rows of a graph. Once its hash table would be larger than an array over
/// all rows, it becomes that array, which has no collisions and no unpredictable branches.
class RowMap {
 public:
  explicit RowMap(size_t row_count) : row_count_(row_count) {}

  size_t size() const { return keys().size(); }
  std::span<const std::uint32_t> keys() const { return is_dense_ ? dense_keys_ : table_.keys(); }
  /// Returns the row's index, or kNone if it is absent.
  std::uint32_t find(std::uint32_t row) const { return is_dense_ ? positions_[row] - 1U : table_.find(row); }

  std::uint32_t insert(std::uint32_t row) {
    const NeighborEdge edge{row, 0};
    return insert_targets({&edge, 1}).front();
  }

  /// Returns the index of each edge's target. The result is valid until this thread's next insertion.
  std::span<const std::uint32_t> insert_targets(std::span<const NeighborEdge> edges) {
    thread_local std::vector<std::uint32_t> buffer;
    if (buffer.size() < edges.size()) buffer.resize(edges.size());
    const std::span<std::uint32_t> indices(buffer.data(), edges.size());
    if (!is_dense_ && kTableBytesPerKey * size() > row_count_ * sizeof(positions_[0])) convert_to_array();
    if (!is_dense_) {
      // In a server, a session's hash table leaves the CPU cache between requests.
      for (const NeighborEdge edge : edges) table_.prefetch(edge.target);
      for (size_t edge = 0; edge < edges.size(); ++edge) indices[edge] = table_.insert(edges[edge].target);
      return indices;
    }
    auto count = static_cast<std::uint32_t>(dense_keys_.size());
    dense_keys_.resize(count + edges.size());
    for (size_t edge = 0; edge < edges.size(); ++edge) {
      const std::uint32_t row = dense_keys_[count] = edges[edge].target;
      const auto is_new = static_cast<std::uint32_t>(positions_[row] == 0);
      count += is_new;
      indices[edge] = (positions_[row] += is_new * count) - 1U;
    }
    dense_keys_.resize(count);
    return indices;
  }

  /// Keeps the allocated memory.
  void clear() {
    for (const std::uint32_t row : dense_keys_) positions_[row] = 0;
    dense_keys_.clear();
    if (!is_dense_) table_.clear();
  }

 private:
  static constexpr size_t kTableBytesPerKey = 48;

  void convert_to_array() {
    positions_.resize(row_count_);
    dense_keys_.assign_range(std::exchange(table_, {}).keys());
    for (std::uint16_t position = 0; const std::uint32_t row : dense_keys_) positions_[row] = ++position;
    is_dense_ = true;
  }

  size_t row_count_;
  bool is_dense_ = false;
  IndexMap table_;
  std::vector<std::uint16_t> positions_;  // Per row, its index plus 1, or 0 if it is absent.
  std::vector<std::uint32_t> dense_keys_;
};

}  // namespace tpgr
