#include "tree/tree.h"

#include <fmt/format.h>

#include <numeric>
#include <ranges>

#include "base/array_checks.h"
#include "tpgr/error.h"
#include "tpgr/option.h"

namespace tpgr {
namespace {

bool has_capacity(size_t fanout, size_t depth, size_t item_count) {
  size_t capacity = 1;
  for (size_t level = 0; level < depth && capacity < item_count; ++level) capacity *= fanout;
  return capacity >= item_count;
}

}  // namespace

size_t compute_min_fanout(size_t item_count, size_t depth) {
  return *std::ranges::partition_point(std::views::iota(size_t{1}, item_count + 1), [&](size_t fanout) {
    return !has_capacity(fanout, depth, item_count);
  });
}

TreeShape TreeShape::make_balanced(size_t item_count, size_t depth) {
  const size_t fanout = compute_min_fanout(item_count, depth);
  while (depth > 1 && has_capacity(fanout, depth - 1, item_count)) --depth;
  return {fanout, std::vector(depth - 1, fanout)};
}

TreeShape TreeShape::make_with_spare_capacity(size_t item_count, size_t depth) {
  constexpr size_t kBucketFill = 28;
  size_t bucket_count = ceil_div(item_count, kBucketFill);
  if (depth == 0) {
    for (depth = 1; !has_capacity(kBucketCapacity, depth - 1, bucket_count);) ++depth;
  }
  if (!has_capacity(kBucketCapacity, depth - 1, bucket_count)) return make_balanced(item_count, depth);
  TreeShape shape{kBucketCapacity, {}};
  for (size_t levels = depth - 1; levels > 0 && bucket_count > 1; --levels) {
    bucket_count =
        ceil_div(bucket_count, shape.splits.emplace_back(compute_min_fanout(bucket_count, levels)));
  }
  return shape;
}

Tree::Tree(size_t item_count, const TreeShape& shape, const Splitter& split)
    : depth_(shape.splits.size() + 1), fanout_(shape.fanout), item_slots_(item_count) {
  if (fanout_ > kMaxFanout) {
    throw InputError(
        fmt::format("{} items at depth {} need {} children per node, but the limit is {}; raise {}",
                    item_count, depth_, fanout_, kMaxFanout, format_option("depth")));
  }
  std::vector<ItemId> order(item_count);
  std::ranges::iota(order, 0);
  std::vector<std::span<ItemId>> groups{order};  // One per node of the current level.
  add_node();
  for (const size_t max_parts : shape.splits) {
    upper_fanout_ = std::max(upper_fanout_, max_parts);
    // A group that fits one leaf bucket gets a chain of single children, which changes no probability.
    const auto count_parts = [&](std::span<ItemId> group) { return group.size() <= fanout_ ? 1 : max_parts; };
    parallel_for(groups.size(), [&](size_t index) {
      if (count_parts(groups[index]) > 1) split(groups[index], max_parts, first_leaf_bucket_ + index);
    });
    NodeId parent = std::exchange(first_leaf_bucket_, node_count());
    for (const std::span<ItemId> group : std::exchange(groups, {})) {
      const size_t part_count = count_parts(group);
      for (size_t part = 0; part < part_count; ++part) {
        attach(parent * stride() + part, add_node());
        groups.emplace_back(group.begin() + get_partition_start(group.size(), part_count, part),
                            group.begin() + get_partition_start(group.size(), part_count, part + 1));
      }
      ++parent;
    }
  }
  for (NodeId node = first_leaf_bucket_; const std::span<ItemId> group : groups) {
    for (SlotId slot = node * stride(); const ItemId item : group) attach(slot++, item);
    ++node;
  }
}

size_t Branch::depth() const {
  size_t child_depth = 0;
  for (const Branch& child : children) child_depth = std::max(child_depth, child.depth());
  return child_depth + 1;
}

size_t Branch::max_fanout() const {
  size_t result = size();
  for (const Branch& child : children) result = std::max(result, child.max_fanout());
  return result;
}

Tree::Tree(size_t item_count, const Branch& root, size_t min_fanout)
    : depth_(root.depth()), fanout_(std::max(min_fanout, root.max_fanout())), item_slots_(item_count) {
  std::vector<const Branch*> level{&root};
  add_node();
  for (size_t depth = 1; depth < depth_; ++depth) {
    NodeId parent = std::exchange(first_leaf_bucket_, node_count());
    for (const Branch* branch : std::exchange(level, {})) {
      const auto branches = branch->children.empty() ? std::span(branch, 1) : std::span(branch->children);
      upper_fanout_ = std::max(upper_fanout_, branches.size());
      for (size_t position = 0; const Branch& child : branches) {
        attach(parent * stride() + position++, add_node());
        level.push_back(&child);
      }
      ++parent;
    }
  }
  for (NodeId node = first_leaf_bucket_; const Branch* branch : level) {
    for (SlotId slot = node * stride(); const ItemId item : branch->items) attach(slot++, item);
    ++node;
  }
}

NodeId Tree::add_node() {
  node_slots_.push_back(kNone);
  for (size_t position = 0; position < stride(); ++position) children_.push_back(kNone);
  occupied_.resize(node_count() * mask_word_count());
  return node_count() - 1;
}

void Tree::attach(SlotId slot, std::uint32_t child) {
  children_[slot] = child;
  (slot >= first_leaf_slot() ? item_slots_ : node_slots_)[child] = slot;
  const auto [word, bit] = get_mask_bit(slot);
  occupied_[word] |= bit;
}

void Tree::propagate_masks(Array<std::uint64_t>& masks) const {
  std::fill_n(masks.begin(), first_leaf_bucket_ * mask_word_count(), 0);
  for (NodeId node = node_count() - 1; node != kRoot; --node) {
    const auto [word, bit] = get_mask_bit(node_slots_[node]);
    if (!none_set(masks.slice(node * mask_word_count(), mask_word_count()))) masks[word] |= bit;
  }
}

Tree Tree::remap_items(std::span<const ItemId> old_to_new_index, size_t item_count) const {
  Tree tree = *this;
  tree.item_slots_ = Array<SlotId>(item_count, kNone);
  std::ranges::fill(tree.occupied_, 0);
  for (ItemId item = 0; item < old_to_new_index.size(); ++item) {
    const SlotId slot = item_slots_[item];
    tree.children_[slot] = kNone;
    if (old_to_new_index[item] != kNone) tree.attach(slot, old_to_new_index[item]);
  }
  propagate_masks(tree.occupied_);
  return tree;
}

void Tree::insert(ItemId item, NodeId node) {
  attach(std::to_address(std::ranges::find(children(node), kNone)) - children_.data(), item);
  for (; node != kRoot; node = get_parent_node(node_slots_[node])) attach(node_slots_[node], node);
}

bool Tree::is_valid() const {
  return depth_ >= 1 && depth_ <= kMaxDepth && upper_fanout_ >= 1 && upper_fanout_ <= fanout_ &&
         fanout_ <= kMaxFanout && first_leaf_bucket_ < node_count() &&
         children_.size() == node_count() * stride() && slot_count() < kNone &&
         occupied_.size() == node_count() * mask_word_count() && item_count() > 0 && are_nodes_linked() &&
         are_items_linked() && are_masks_consistent();
}

bool Tree::are_nodes_linked() const {
  std::vector<std::uint8_t> levels(node_count(), 1);
  for (NodeId node = 0; node < node_count(); ++node) {
    if (const SlotId slot = node_slots_[node]; node != kRoot) {
      if (get_parent_node(slot) >= std::min(node, first_leaf_bucket_) ||
          get_child_index(slot) >= upper_fanout_ || children_[slot] != node)
        return false;
      levels[node] = levels[get_parent_node(slot)] + 1;
    }
    if (is_leaf_bucket(node) != (levels[node] == depth_)) return false;
  }
  return node_slots_[kRoot] == kNone;
}

bool Tree::are_items_linked() const {
  // Every node and item is in its own slot, so the count proves that all other slots are empty.
  return slot_count() - std::ranges::count(children_, kNone) == node_count() - 1 + item_count() &&
         all_indices_satisfy(item_count(), [&](ItemId item) {
           const SlotId slot = item_slots_[item];
           return slot >= first_leaf_slot() && slot < slot_count() && children_[slot] == item;
         });
}

bool Tree::are_masks_consistent() const {
  Array<std::uint64_t> masks(occupied_.size());
  for (NodeId node = first_leaf_bucket_; node < node_count(); ++node) {
    for (size_t position = 0; const ItemId item : children(node)) {
      masks[node * mask_word_count() + position / 64] |= std::uint64_t{item != kNone} << position % 64;
      ++position;
    }
  }
  propagate_masks(masks);
  return masks == occupied_;
}

}  // namespace tpgr
