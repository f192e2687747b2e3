#include "tree/hierarchy_tree.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/index_map.h"
#include "base/memory.h"
#include "tpgr/error.h"

namespace tpgr {
namespace {

constexpr size_t kMaxGroupSize = TreeShape::kBucketCapacity;
/// The approximate training memory of either preset per slot, empty or not.
constexpr double kBytesPerSlot = 1024;

/// Converts the hierarchy to nested branches, omitting empty groups.
Branch build_branches(const Hierarchy& hierarchy) {
  std::vector<Branch> branches(hierarchy.parents.size());
  Branch ungrouped;
  for (ItemId item = 0; const std::uint32_t group : hierarchy.groups)
    (group == kNone ? ungrouped : branches[group]).items.push_back(item++);
  if (branches[0].items.size() + ungrouped.size() == hierarchy.groups.size()) {
    branches[0].items.append_range(ungrouped.items);
  } else if (ungrouped.size() > 0) {
    branches[0].children.push_back(std::move(ungrouped));
  }
  for (size_t group = branches.size(); group-- > 0;) {
    Branch& branch = branches[group];
    std::ranges::reverse(branch.children);
    if (!branch.children.empty() && !branch.items.empty())
      branch.children.push_back({.items = std::exchange(branch.items, {})});
    if (group > 0 && branch.size() > 0)
      branches[hierarchy.parents[group]].children.push_back(std::move(branch));
  }
  return std::move(branches[0]);
}

ItemId get_first_item(const Branch& branch) {
  return branch.children.empty() ? branch.items.front() : get_first_item(branch.children.front());
}

/// Inserts a level between a wide branch and its members. A subgroup is clustered by its first item.
void split_branch(Branch& branch, const Splitter& split, NodeId stream) {
  const size_t part_count = TreeShape::make_with_spare_capacity(branch.size(), 0).splits.front();
  Branch wide = std::exchange(branch, {.children = std::vector<Branch>(part_count)});
  IndexMap subgroups;
  for (const Branch& child : wide.children) subgroups.insert(wide.items.emplace_back(get_first_item(child)));
  split(wide.items, part_count, stream);
  for (size_t part = 0, member = 0; part < part_count; ++part) {
    for (; member < get_partition_start(wide.items.size(), part_count, part + 1); ++member) {
      if (wide.children.empty()) {
        branch.children[part].items.push_back(wide.items[member]);
      } else {
        branch.children[part].children.push_back(
            std::move(wide.children[subgroups.find(wide.items[member])]));
      }
    }
  }
}

void split_wide_branches(Branch& branch, const Splitter& split, NodeId& stream) {
  if (branch.size() > kMaxGroupSize) split_branch(branch, split, stream++);
  for (Branch& child : branch.children) split_wide_branches(child, split, stream);
}

size_t count_leaf_buckets(const Branch& branch) {
  size_t count = 0;
  for (const Branch& child : branch.children) count += count_leaf_buckets(child);
  return std::max<size_t>(count, 1);
}

}  // namespace

Tree build_hierarchy_tree(const Hierarchy& hierarchy, size_t min_fanout, const Splitter& split) {
  const size_t item_count = hierarchy.groups.size();
  Branch root = build_branches(hierarchy);
  const size_t fanout_limit =
      std::clamp(2 * compute_min_fanout(item_count, root.depth()), kMaxGroupSize, Tree::kMaxFanout);
  if (NodeId stream = 0; root.max_fanout() > fanout_limit) split_wide_branches(root, split, stream);
  const size_t leaf_slot_count = count_leaf_buckets(root) * pad_size(std::max(min_fanout, root.max_fanout()));
  if (root.depth() > Tree::kMaxDepth || leaf_slot_count * root.depth() >= kNone)
    throw InputError("the tree has too many small or deep groups; shorten its paths");
  if (leaf_slot_count > 2 * item_count) require_memory(kBytesPerSlot * leaf_slot_count);
  return {item_count, root, min_fanout};
}

}  // namespace tpgr
