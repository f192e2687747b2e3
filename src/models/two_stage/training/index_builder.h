#pragma once

#include "models/two_stage/content/cold_items.h"
#include "models/two_stage/retrieval/item_index.h"
#include "tpgr/progress.h"
#include "tree/tree_builder.h"

namespace tpgr {

struct IndexSettings {
  size_t depth = 0;   ///< 0 derives it from the catalog size.
  std::string label;  ///< For progress reports.
  bool with_neighbors = true;
  bool with_distillation = true;
  TreeBuildOptions tree;
  size_t dimensions = kDefaultDimensions;
  bool with_policy_gradient = true;
  ContentIndexPtr content;  ///< Becomes that of the index.

  /// Throws InputError unless `options.dimensions` is a multiple of kDimensionMultiple.
  static IndexSettings from_options(const TrainOptions& options, const CustomTree* custom_tree,
                                    std::string label, ContentIndexPtr content = nullptr);
};

/// Returns the approximate peak memory of `build_index`, including the result.
double estimate_index_bytes(const CsrMatrix& users, size_t dimensions);
/// Returns the approximate peak memory of `edit_index`.
double estimate_edit_bytes(const ItemIndex& old, const CsrMatrix& users);

/// Fits the factors, tree, neighbor graph and node policies. Like the functions below, it throws Cancelled if
/// `callbacks.should_stop` returns true. `sequence` has one row per item, or is empty.
ItemIndex build_index(const CsrMatrix& users, SequenceIndex sequence,
                      std::span<const ContentNeighbor> content_neighbors, const IndexSettings& settings,
                      const Callbacks& callbacks, Random random);

/// Returns an index for items without any interactions.
ItemIndex build_untrained_index(size_t item_count, bool is_implicit, const IndexSettings& settings,
                                const Callbacks& callbacks, Random random);

/// Returns `index.sequence` with one row per item of a catalog of `item_count` items. Item i becomes
/// old_to_new_index[i], or stays i if that is empty.
SequenceIndex get_sequence_by_item(const ItemIndex& index, std::span<const ItemId> old_to_new_index,
                                   size_t item_count);

/// Rebuilds the tree and node policies after the factors have changed, with `sequence` in place of the
/// index's own. A tree that was not built from the factors is kept.
void rebuild_index(ItemIndex& index, const SequenceIndex& sequence, const CsrMatrix& users,
                   const IndexSettings& settings, const Callbacks& callbacks, Random random);

struct CatalogEdit {
  std::span<const ItemId> old_to_new_index;            ///< kNone for a removed item.
  std::span<const ContentNeighbor> content_neighbors;  ///< Only those not yet imputed.
  const CsrMatrix& users;  ///< One column per item of the new catalog. May have no rows.
};

/// Adds and removes items, and keeps the parameters of the others. The tree is rebuilt only if it is full, or
/// if it is less than half full and not a custom hierarchy.
ItemIndex edit_index(const ItemIndex& old, const CatalogEdit& edit, const IndexSettings& settings,
                     const Callbacks& callbacks, Random random);

}  // namespace tpgr
