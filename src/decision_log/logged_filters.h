// A log may hold as many distinct filters as decisions, and each is a mask over the catalog. So they are
// built on demand, from checkpoints of the hidden set, and only a bounded number is cached.
#pragma once

#include <mutex>

#include "dataset/catalog.h"
#include "decision_log/decision_table.h"
#include "policy/filter_rules.h"
#include "tpgr/error.h"
#include "tree/item_filter.h"

namespace tpgr {

/// The filters of a log's decisions. Thread-safe. The constructor's arguments must outlive it.
class LoggedFilters {
 public:
  LoggedFilters(const Catalog& catalog, const Tree& tree, const DecisionTable& log)
      : catalog_(catalog), tree_(tree), log_(log), is_valid_(log.rules.size(), true) {
    // The masks, plus an allowance for the object and its allocation.
    const size_t filter_bytes = tree.occupied().size() * sizeof(std::uint64_t) + 512;
    checkpoint_interval_ = filter_bytes / kCheckpointBytesPerChange;
    if (log.rules.empty()) return;
    cache_.resize(std::clamp<size_t>(kFilterCacheBytes / filter_bytes, 1, log.rules.size()));

    checkpoints_.emplace_back(tree);
    for (auto changes = std::span(log.hiding_changes); changes.size() >= checkpoint_interval_;
         changes = changes.subspan(checkpoint_interval_))
      checkpoints_.push_back(
          apply_item_changes(checkpoints_.back(), catalog, changes.first(checkpoint_interval_)));

    for (std::uint32_t index = 0; index < log.rules.size(); ++index) {
      try {
        if (has_item_rules(log.rules[index])) get_filter(index);
      } catch (const InputError&) {
        is_valid_[index] = false;
      }
    }
  }

  /// Returns false if `log.rules[rules_index]` names an attribute that the catalog lacks.
  bool is_valid(std::uint32_t rules_index) const { return is_valid_[rules_index]; }

  /// Requires `is_valid(rules_index)`.
  std::shared_ptr<const ItemFilter> get_filter(std::uint32_t rules_index) const {
    CacheSlot& slot = cache_[rules_index % cache_.size()];
    std::unique_lock lock(mutex_);
    if (slot.rules_index == rules_index) return slot.filter;
    lock.unlock();
    auto filter = std::make_shared<const ItemFilter>(build_filter(log_.rules[rules_index]));
    lock.lock();
    slot = {rules_index, filter};
    return filter;
  }

 private:
  static constexpr size_t kFilterCacheBytes = 32 << 20;
  static constexpr size_t kCheckpointBytesPerChange = 64;

  static bool has_item_rules(const LoggedRules& rules) {
    return rules.filter.only || !rules.filter.where.empty();
  }

  struct CacheSlot {
    std::uint32_t rules_index = kNone;
    std::shared_ptr<const ItemFilter> filter;
  };

  ItemFilter build_filter(const LoggedRules& rules) const {
    std::vector<std::string> ignored_notes;
    if (rules.hiding_change_count == 0)
      return build_item_filter(tree_, catalog_, rules.filter, ignored_notes);
    const auto changes = std::span(log_.hiding_changes).first(rules.hiding_change_count);
    ItemFilter visible = apply_item_changes(checkpoints_[changes.size() / checkpoint_interval_], catalog_,
                                            changes.last(changes.size() % checkpoint_interval_));
    if (!has_item_rules(rules)) return visible;
    return intersect_filters(build_item_filter(tree_, catalog_, rules.filter, ignored_notes), visible);
  }

  const Catalog& catalog_;
  const Tree& tree_;
  const DecisionTable& log_;
  std::vector<bool> is_valid_;
  size_t checkpoint_interval_;
  std::vector<ItemFilter> checkpoints_;  // Element i has applied i * checkpoint_interval_ hiding changes.
  mutable std::mutex mutex_;
  mutable std::vector<CacheSlot> cache_;  // Direct-mapped by rules_index.
};

}  // namespace tpgr
