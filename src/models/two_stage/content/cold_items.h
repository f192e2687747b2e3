// A cold item has no users. It gets its factors and its embedding from a few similar items that are warm.
#pragma once

#include <span>
#include <vector>

#include "models/two_stage/content/content_index.h"
#include "models/two_stage/encoders/item_factors.h"
#include "models/two_stage/sequence/sequence_index.h"

namespace tpgr {

/// A cold item and one similar warm item. Lists of these are sorted.
struct ContentNeighbor {
  ItemId item;
  ItemId warm_item;

  auto operator<=>(const ContentNeighbor&) const = default;
};

/// Returns the most similar warm items of each of `cold_items`, which must be sorted.
std::vector<ContentNeighbor> find_content_neighbors(const ContentIndex& content,
                                                    std::span<const ItemId> cold_items,
                                                    const std::vector<bool>& is_warm);
/// The same for every item that none of `users` has. Empty if `content` is null.
std::vector<ContentNeighbor> find_content_neighbors(const ContentIndex* content, const CsrMatrix& users);

/// Returns each item's own index, or kNone for a random sample of the less popular items. A fold's index that
/// is built without their interactions shows the rankers how to score cold items.
std::vector<ItemId> hide_random_items(const CsrMatrix& interactions, Random random);

/// Gives each cold item the mean direction of its neighbors' vectors, at a quarter of the norm and the
/// statistics of the least popular neighbor, so that it cannot outrank them. `factors` has one row per item.
void impute_factors(ItemFactors& factors, std::span<const ContentNeighbor> neighbors);
/// Gives each cold item the mean of its neighbors' embeddings, if `sequence` has any. It has one row per
/// item.
void impute_embeddings(SequenceIndex& sequence, std::span<const ContentNeighbor> neighbors);

}  // namespace tpgr
