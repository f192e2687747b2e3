// The item tree. Items are the leaves, all at the same depth, and a node whose children are items is a leaf
// bucket. Nodes are numbered breadth-first. Each has `stride()` child slots, and slot node * stride() + i is
// its i-th child, so per-child data is stored in flat arrays indexed by slot.
#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <vector>

#include "base/array.h"
#include "base/matrix.h"

namespace tpgr {

using NodeId = std::uint32_t;
using SlotId = std::uint32_t;

inline constexpr NodeId kRoot = 0;

/// One bit per slot of a node.
using SlotMask = std::span<const std::uint64_t>;

inline bool is_set(SlotMask mask, size_t position) {
  return (mask[position / 64] >> position % 64 & 1) != 0;
}

inline bool none_set(SlotMask mask) {
  return std::ranges::all_of(mask, [](std::uint64_t word) { return word == 0; });
}

/// Returns the smallest c with c^depth >= item_count.
size_t compute_min_fanout(size_t item_count, size_t depth);

/// Returns the offset of partition `part`, for `size` elements in `part_count` near-equal partitions. The
/// first partitions get the remainder.
constexpr size_t get_partition_start(size_t size, size_t part_count, size_t part) {
  return part * (size / part_count) + std::min(part, size % part_count);
}

/// Reorders `group` so that its partitions (see `get_partition_start`) are clusters. Must be thread-safe.
using Splitter = std::function<void(std::span<ItemId> group, size_t part_count, NodeId node)>;

struct TreeShape {
  static constexpr size_t kBucketCapacity = 32;

  size_t fanout;               ///< The maximum number of children of a node.
  std::vector<size_t> splits;  ///< The number of children per node, for each level above the leaf buckets.

  /// The paper's shape: the same fan-out at every level. `depth` is reduced if fewer levels suffice.
  static TreeShape make_balanced(size_t item_count, size_t depth);
  /// Leaf buckets of kBucketCapacity slots, with some left free for new items. A `depth` of 0 selects the
  /// smallest depth at which no node exceeds that capacity.
  static TreeShape make_with_spare_capacity(size_t item_count, size_t depth);
};

/// A subtree of any shape. It has children or items, never both.
struct Branch {
  std::vector<Branch> children;
  std::vector<ItemId> items;

  size_t size() const { return children.size() + items.size(); }
  size_t depth() const;
  /// Returns the largest `size()` in the subtree.
  size_t max_fanout() const;
};

class Tree {
 public:
  static constexpr size_t kMaxFanout = 65536;
  static constexpr size_t kMaxDepth = 64;

  Tree() = default;
  /// Splits top-down into groups whose sizes differ by at most one.
  Tree(size_t item_count, const TreeShape& shape, const Splitter& split);
  /// Takes the shape of `root`, which has each item once. Shallow branches get chains of single children.
  Tree(size_t item_count, const Branch& root, size_t min_fanout);

  size_t item_count() const { return item_slots_.size(); }
  size_t node_count() const { return node_slots_.size(); }
  size_t depth() const { return depth_; }
  size_t fanout() const { return fanout_; }
  size_t stride() const { return pad_size(fanout_); }

  /// The number of slots that the node's policy scores. Any further slots are always empty.
  size_t width(NodeId node) const { return is_leaf_bucket(node) ? stride() : upper_width(); }
  size_t upper_width() const { return pad_size(upper_fanout_); }

  NodeId first_leaf_bucket() const { return first_leaf_bucket_; }
  bool is_leaf_bucket(NodeId node) const { return node >= first_leaf_bucket_; }
  /// The node or item in each slot, or kNone for an empty slot.
  std::span<const std::uint32_t> children(NodeId node) const {
    return children_.slice(node * stride(), stride());
  }
  size_t slot_count() const { return children_.size(); }
  std::uint32_t child(SlotId slot) const { return children_[slot]; }
  /// Slots from this index on hold items.
  SlotId first_leaf_slot() const { return first_leaf_bucket_ * stride(); }
  std::span<const ItemId> leaves() const {
    return children_.slice(first_leaf_slot(), slot_count() - first_leaf_slot());
  }
  SlotId item_slot(ItemId item) const { return item_slots_[item]; }
  /// kNone for the root.
  SlotId node_slot(NodeId node) const { return node_slots_[node]; }
  NodeId get_parent_node(SlotId slot) const { return slot / static_cast<SlotId>(stride()); }
  /// Returns the slot of the node that contains `slot`, or kNone if that is the root.
  SlotId get_parent_slot(SlotId slot) const { return node_slot(get_parent_node(slot)); }
  size_t get_child_index(SlotId slot) const { return slot % static_cast<SlotId>(stride()); }

  /// One bit per slot, set if its subtree has an item. `mask_word_count()` words per node.
  const Array<std::uint64_t>& occupied() const { return occupied_; }
  size_t mask_word_count() const { return ceil_div(stride(), 64); }
  SlotMask get_occupied_mask(NodeId node) const {
    return occupied_.slice(node * mask_word_count(), mask_word_count());
  }
  /// Returns the word index and the bit of `slot` in masks of that layout.
  std::pair<size_t, std::uint64_t> get_mask_bit(SlotId slot) const {
    return {get_parent_node(slot) * mask_word_count() + get_child_index(slot) / 64,
            std::uint64_t{1} << get_child_index(slot) % 64};
  }
  /// Recomputes the masks of the upper nodes from those of the leaf buckets.
  void propagate_masks(Array<std::uint64_t>& masks) const;

  /// Returns a copy in which item i is old_to_new_index[i], or is removed if that is kNone. The other indices
  /// below `item_count` have no slot until they are inserted.
  Tree remap_items(std::span<const ItemId> old_to_new_index, size_t item_count) const;
  /// Puts `item` in a free slot of the leaf bucket `node`.
  void insert(ItemId item, NodeId node);

  static void serialize(auto& self, auto& archive) {
    archive("depth", self.depth_);
    archive("fanout", self.fanout_);
    archive("upper_fanout", self.upper_fanout_);
    archive("first_bottom", self.first_leaf_bucket_);
    archive("children", self.children_);
    archive("node_slots", self.node_slots_);
    archive("item_slots", self.item_slots_);
    archive("occupied", self.occupied_);
  }
  bool is_valid() const;

 private:
  NodeId add_node();
  void attach(SlotId slot, std::uint32_t child);
  /// The checks of `is_valid`. Each assumes that the previous ones passed.
  bool are_nodes_linked() const;
  bool are_items_linked() const;
  bool are_masks_consistent() const;

  size_t depth_ = 0;
  size_t fanout_ = 0;
  size_t upper_fanout_ = 1;
  NodeId first_leaf_bucket_ = 0;
  Array<std::uint32_t> children_;
  Array<SlotId> node_slots_;
  Array<SlotId> item_slots_;
  Array<std::uint64_t> occupied_;
};

}  // namespace tpgr
