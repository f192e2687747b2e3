/// @file
/// Restricts which items may be recommended.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

namespace tpgr {

struct ModelState;
class ItemFilter;

/// An item is eligible if it satisfies every rule. Unknown ids are skipped and counted in Filter::notes.
struct FilterRules {
  std::vector<std::string> exclude;              ///< Ids of ineligible items.
  std::optional<std::vector<std::string>> only;  ///< If set, the ids of the only eligible items.
  /// Attribute conditions, each `KEY=VALUE` or `KEY=A|B`, ignoring case. An unknown key is an InputError.
  std::vector<std::string> where;
};

/// Sets the eligibility of one item.
struct ItemChange {
  std::string item;          ///< The item id.
  bool is_eligible = false;  ///< Its new eligibility.
};

/// FilterRules compiled for one model by Model::filter. Compiling takes O(catalog size) time, so reuse a
/// filter. It is immutable and thread-safe.
class Filter {
 public:
  /// Returns the number of eligible items.
  std::uint64_t eligible_items() const;
  /// Returns warnings about unknown ids and about a rule that left no item eligible.
  const std::vector<std::string>& notes() const { return notes_; }

  /// Returns a filter with `changes` applied in order. Unknown ids are skipped. The result has no notes.
  Filter apply_changes(std::span<const ItemChange> changes) const;
  /// Returns a filter of the items eligible in both, without notes. Throws InputError if the models differ.
  Filter intersect(const Filter& other) const;

 private:
  friend class Model;
  friend struct ModelState;
  Filter(std::shared_ptr<const ModelState> model, std::shared_ptr<const ItemFilter> items)
      : model_(std::move(model)), items_(std::move(items)) {}

  std::shared_ptr<const ModelState> model_;
  std::shared_ptr<const ItemFilter> items_;
  std::vector<std::string> notes_;
};

}  // namespace tpgr
