// What the model knows about items from their titles, attributes and vectors, apart from any interaction.
//
//   catalog -> item_tokens -> token_rates (learned from the log) -> weighted tokens -+-> similar_items
//   vectors -> content_vectors ------------------------------------------------------+
//
// content_features.cpp gives these to the ranker, and cold_items.h estimates the factors and embeddings of
// items without users from those of similar items.
#pragma once

#include <memory>

#include "models/two_stage/content/content_vectors.h"
#include "models/two_stage/retrieval/neighbor_graph.h"

namespace tpgr {

/// Unlike in the rest of ItemIndex, a row is an item, so the indexes of all folds share one ContentIndex.
struct ContentIndex {
  static constexpr size_t kMaxTokensPerItem = 32;
  static constexpr size_t kSimilarItemCount = 16;

  TokenRates rates;
  /// Items x tokens, with each row sorted. The similarity of two items is the dot product of their rows, plus
  /// a term for their vectors. An item's similarity to itself is 1 on average.
  CsrMatrix tokens;
  ContentVectors vectors;       ///< May be empty.
  NeighborGraph similar_items;  ///< Each row is in descending order of similarity.

  /// Keeps the fields, and the vectors, that help to predict `pairs`, or all if those are too few to tell.
  /// `centered_vectors` may be empty. Like `make_untrained`, it leaves `similar_items` empty.
  static ContentIndex fit(const Catalog& catalog, const DenseMatrix& centered_vectors,
                          std::span<const ItemPair> pairs, Random random);
  /// Keeps every field and the vectors.
  static ContentIndex make_untrained(const Catalog& catalog, const DenseMatrix& centered_vectors,
                                     Random random);
  /// Returns the index of an edited catalog, with the same rates and projection. Only new and changed items
  /// are searched.
  ContentIndex edit(const Catalog& old_catalog, const Catalog& catalog,
                    std::span<const ItemId> old_to_new_index, const DenseMatrix& centered_vectors) const;
  /// Fills `similar_items`.
  void link_similar_items();

  size_t item_count() const { return tokens.row_count(); }
  bool empty() const { return tokens.entries.empty() && vectors.empty(); }
  /// The names of the fields in use, and "vectors" if those are.
  std::vector<std::string> list_fields() const;

  static void serialize(auto& self, auto& archive) {
    archive("rates", self.rates);
    archive("tokens", self.tokens);
    archive("vectors", self.vectors);
    archive("similar_items", self.similar_items);
  }
  bool is_valid() const;
};

using ContentIndexPtr = std::shared_ptr<const ContentIndex>;

}  // namespace tpgr
