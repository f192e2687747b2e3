#pragma once

#include <algorithm>
#include <vector>

#include "base/array.h"
#include "base/types.h"

namespace tpgr {

/// A user-defined tree of item groups, of any fanout. Group 0 is the root, and parents precede children.
struct Hierarchy {
  static constexpr size_t kMaxLevels = 32;

  Array<std::uint32_t> parents;  ///< Per group; kNone for the root. Empty if there is no hierarchy.
  Array<std::uint32_t> groups;   ///< Per item; kNone if the item is in no group.

  static void serialize(auto& self, auto& archive) {
    archive("parents", self.parents);
    archive("groups", self.groups);
  }
  bool is_valid() const {
    std::vector<std::uint8_t> levels(parents.size());
    for (size_t group = 1; group < parents.size(); ++group) {
      if (parents[group] >= group || levels[parents[group]] == kMaxLevels) return false;
      levels[group] = levels[parents[group]] + 1;
    }
    return parents.empty() == groups.empty() && std::ranges::all_of(groups, [&](size_t group) {
             return group == kNone || group < parents.size();
           });
  }
};

}  // namespace tpgr
