// Approximate nearest neighbors by content, at a cost per item that does not grow with the catalog. An
// inverted index gives the items that share an item's rarest tokens, and the best of those are compared
// exactly. A vector takes part through locality-sensitive hashing: each of its hash codes counts as a token.
#pragma once

#include "models/two_stage/content/content_index.h"

namespace tpgr {

inline bool is_more_similar(NeighborEdge left, NeighborEdge right) {
  return left.similarity() != right.similarity() ? left.similarity() > right.similarity()
                                                 : left.target < right.target;
}

class SimilaritySearch {
 public:
  /// Only the items that `is_searchable` marks can be results. `index` must outlive this.
  SimilaritySearch(const ContentIndex& index, const std::vector<bool>& is_searchable);

  /// Returns up to `count` other items, most similar first, which are valid until this thread's next call.
  std::span<const NeighborEdge> find_similar_items(ItemId item, size_t count) const;

 private:
  /// Returns the item's tokens and hash codes, which are valid until this thread's next call.
  std::span<SparseEntry> get_keys(ItemId item) const;
  std::span<const ItemId> find_candidates(ItemId item, size_t count) const;

  const ContentIndex& index_;
  size_t code_bit_count_ = 0;
  DenseMatrix hyperplanes_;  // ContentVectors::kWidth x the bits of all hash codes.
  CsrMatrix postings_;       // Tokens, then hash codes, x items.
};

}  // namespace tpgr
