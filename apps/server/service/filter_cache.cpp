#include "service/filter_cache.h"

namespace tpgr::server {

const Filter* FilterCache::get_filter(const FilterRules& rules, const HiddenItems& hidden,
                                      std::vector<std::string>& notes) {
  const bool has_hidden_items = !hidden.get_items().empty();
  if (has_hidden_items && hidden.get_version() != version_) update_visible_items(hidden);
  if (!rules.only && rules.where.empty()) return has_hidden_items ? &*visible_ : nullptr;

  Entry& entry = get_entry(rules);
  notes.append_range(entry.matching.notes());
  if (!has_hidden_items) return &entry.matching;
  if (!entry.visible) entry.visible = entry.matching.intersect(*visible_);
  if (entry.visible->eligible_items() == 0 && entry.matching.eligible_items() > 0)
    notes.emplace_back("no item is eligible: all that match are hidden");
  return &*entry.visible;
}

void FilterCache::update_visible_items(const HiddenItems& hidden) {
  if (const auto changes = hidden.get_changes_since(version_)) {
    visible_ = visible_->apply_changes(*changes);
  } else {
    std::vector<ItemChange> all_hidden;
    for (const std::string& item : hidden.get_items()) all_hidden.push_back({item, false});
    visible_ = model_.filter({}).apply_changes(all_hidden);
  }
  version_ = hidden.get_version();
  for (auto& [where, entry] : entries_by_where_) entry.visible.reset();
}

FilterCache::Entry& FilterCache::get_entry(const FilterRules& rules) {
  const auto build_entry = [&] { return Entry{model_.filter({.only = rules.only, .where = rules.where})}; };
  if (rules.only) return single_use_entry_.emplace(build_entry());
  if (const auto found = entries_by_where_.find(rules.where); found != entries_by_where_.end())
    return found->second;
  if (entries_by_where_.size() == kMaxCachedFilters) entries_by_where_.clear();
  return entries_by_where_.emplace(rules.where, build_entry()).first->second;
}

}  // namespace tpgr::server
