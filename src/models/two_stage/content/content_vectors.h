// The user's own item vectors, such as text or image embeddings, reduced to a size that a request can afford.
#pragma once

#include "base/dense_matrix.h"
#include "base/packed_vector.h"
#include "models/two_stage/content/token_rates.h"

namespace tpgr {

struct ContentVectors {
  static constexpr size_t kWidth = 64;

  DenseMatrix projection;       ///< Input size x kWidth. Its columns span the leading principal components.
  Array<std::uint32_t> packed;  ///< Per item, a unit vector in bfloat16, or zeros if it has none.

  /// `centered` has one row per item, which is zero for an item without a vector.
  static ContentVectors fit(const DenseMatrix& centered, Random random);
  /// Recomputes `packed`.
  void project(const DenseMatrix& centered);

  bool empty() const { return packed.empty(); }
  PackedMatrix view() const { return {packed.data(), packed.size() / (kWidth / 2), kWidth / 2}; }
  bool has_vector(ItemId item) const { return !empty() && std::ranges::max(view().row(item)) != 0; }
  /// Whether the items of a pair are significantly closer than those of different pairs.
  bool predicts_pairs(std::span<const ItemPair> pairs) const;

  static void serialize(auto& self, auto& archive) {
    archive("projection", self.projection);
    archive("packed", self.packed);
  }
  bool is_valid() const;
};

}  // namespace tpgr
