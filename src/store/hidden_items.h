#pragma once

#include <atomic>
#include <cstdint>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "tpgr/filter.h"

namespace tpgr {

/// The hidden items, and their latest changes so that a filter can be updated incrementally.
class HiddenItems {
 public:
  struct Version {
    std::uint64_t instance_id = 0;  ///< Changes on a reload, since the store may hold other changes.
    std::uint64_t change_count = 0;

    bool operator==(const Version&) const = default;
  };

  void apply_change(ItemChange change) {
    static std::atomic<std::uint64_t> instance_count;
    if (version_.change_count++ == 0) version_.instance_id = ++instance_count;
    if (change.is_eligible) {
      items_.erase(change.item);
    } else {
      items_.insert(change.item);
    }
    if (recent_changes_.size() == 2 * kMinRetainedChanges)
      recent_changes_.erase(recent_changes_.begin(), recent_changes_.begin() + kMinRetainedChanges);
    recent_changes_.push_back(std::move(change));
  }

  const std::set<std::string>& get_items() const { return items_; }
  Version get_version() const { return version_; }
  /// Returns nullopt if `version` is another instance's, or older than the retained changes.
  std::optional<std::span<const ItemChange>> get_changes_since(Version version) const {
    const std::uint64_t count = version_.change_count - version.change_count;
    if (version.instance_id != version_.instance_id || count > recent_changes_.size()) return {};
    return std::span(recent_changes_).last(count);
  }

 private:
  static constexpr std::size_t kMinRetainedChanges = 1024;

  std::set<std::string> items_;
  std::vector<ItemChange> recent_changes_;
  Version version_;
};

}  // namespace tpgr
