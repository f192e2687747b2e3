#pragma once

#include <span>

#include "tree/tree.h"

namespace tpgr {

/// A subset of the catalog, stored as a slot mask per node, so that a search never enters a subtree without
/// a matching item.
class ItemFilter {
 public:
  /// Starts with every item. The tree must outlive this.
  explicit ItemFilter(const Tree& tree) : ItemFilter(tree, tree.occupied()) {}
  /// Starts with the items in the leaf buckets' `masks`, which have the layout of `tree.occupied()`.
  ItemFilter(const Tree& tree, Array<std::uint64_t> masks) : tree_(&tree), masks_(std::move(masks)) {
    update_counts();
  }

  void intersect(std::span<const ItemId> items);
  void exclude(std::span<const ItemId> items);

  const Tree& tree() const { return *tree_; }
  const Array<std::uint64_t>& masks() const { return masks_; }
  size_t item_count() const { return item_count_; }
  /// The mean over non-empty leaf buckets.
  float items_per_bucket() const { return items_per_bucket_; }

 private:
  void update_counts();

  const Tree* tree_;
  Array<std::uint64_t> masks_;
  size_t item_count_ = 0;
  float items_per_bucket_ = 1;
};

}  // namespace tpgr
