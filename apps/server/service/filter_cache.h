#pragma once

#include <map>
#include <optional>

#include "store/hidden_items.h"
#include "tpgr/model.h"

namespace tpgr::server {

/// Builds and caches request filters for one model. Hidden items have their own incrementally updated filter,
/// so the cost of a request or a hide does not depend on their count. Not thread-safe.
class FilterCache {
 public:
  explicit FilterCache(Model model) : model_(std::move(model)) {}

  /// Returns the filter for `rules.only`, `rules.where` and `hidden`, or null if all are empty. It is valid
  /// until the next call. Appends to `notes`, and throws InputError for an invalid rule.
  const Filter* get_filter(const FilterRules& rules, const HiddenItems& hidden,
                           std::vector<std::string>& notes);

 private:
  static constexpr std::size_t kMaxCachedFilters = 64;

  struct Entry {
    Filter matching;                ///< The items that pass the rules.
    std::optional<Filter> visible;  ///< `matching` without the hidden items; built on demand.
  };

  void update_visible_items(const HiddenItems& hidden);
  Entry& get_entry(const FilterRules& rules);

  Model model_;
  HiddenItems::Version version_;  // Of `visible_` and of each entry's `visible`.
  std::optional<Filter> visible_;
  std::map<std::vector<std::string>, Entry> entries_by_where_;
  std::optional<Entry> single_use_entry_;  // For a request with `only`.
};

}  // namespace tpgr::server
