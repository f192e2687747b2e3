/// @file
/// A readable copy of a model's tree.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace tpgr {

/// A subtree, returned by Model::tree.
struct TreeView {
  /// An item in the subtree.
  struct Item {
    std::string id;     ///< The item id.
    std::string title;  ///< Empty if the item has no title.
  };

  std::uint64_t size = 0;  ///< The number of items in the subtree.
  /// In descending order of total reward: every item if the node's children are items, or else a few
  /// examples.
  std::vector<Item> items;
  std::vector<TreeView> children;  ///< Empty if the node's children are items, or at the level limit.
};

}  // namespace tpgr
