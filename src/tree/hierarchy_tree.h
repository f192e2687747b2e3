#pragma once

#include "dataset/hierarchy.h"
#include "tree/tree.h"

namespace tpgr {

/// Builds a tree in which every group of `hierarchy` is a subtree. Items that are siblings of subgroups form
/// an extra subgroup, and ungrouped items form an extra child of the root.
///
/// Every node is allocated at the maximum fan-out. So if any group has over 32 members and over twice the
/// fan-out of a balanced tree of that depth, `split` subdivides every group of over 32 members.
Tree build_hierarchy_tree(const Hierarchy& hierarchy, size_t min_fanout, const Splitter& split);

}  // namespace tpgr
