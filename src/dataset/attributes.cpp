#include "dataset/attributes.h"

#include <fmt/format.h>

#include <algorithm>

#include "dataset/cells.h"
#include "dataset/group_by_key.h"
#include "dataset/unicode.h"
#include "tpgr/option.h"

namespace tpgr {
namespace {

std::uint32_t hash_folded_value(std::string_view folded) {
  return static_cast<std::uint32_t>(std::hash<std::string_view>()(folded));
}

}  // namespace

const Attribute::FoldedIndex& Attribute::get_folded_index() const {
  std::call_once(folded_index_->is_built, [&] {
    std::vector<std::pair<std::uint32_t, std::uint32_t>> entries;
    for (std::uint32_t index = 0; index < values_.size(); ++index) {
      if (const std::string folded = fold_case(values_[index]); folded != values_[index])
        entries.emplace_back(hash_folded_value(folded), index);
    }
    std::ranges::sort(entries);
    folded_index_->entries = std::move(entries);
  });
  return *folded_index_;
}

std::vector<ItemId> Attribute::find_items(std::string_view value) const {
  const std::string folded = fold_case(value);
  std::vector<ItemId> items;
  if (const std::uint32_t index = values_.find(folded); index != kNone) items.append_range(get_items(index));
  for (const auto& [hash, index] :
       std::ranges::equal_range(get_folded_index().entries, hash_folded_value(folded), {},
                                [](const auto& entry) { return entry.first; })) {
    if (fold_case(values_[index]) != folded) continue;
    const auto appended = items.insert_range(items.end(), get_items(index));
    std::ranges::inplace_merge(items, appended);
  }
  items.erase(std::ranges::unique(items).begin(), items.end());
  return items;
}

void Attribute::assign(const std::vector<bool>& is_replaced, std::vector<ItemValue> values) {
  std::vector<std::pair<ItemId, std::uint32_t>> pairs;
  for (size_t value = 0; value < values_.size(); ++value) {
    for (const ItemId item : get_items(value)) {
      if (!is_replaced[item]) pairs.emplace_back(item, value);
    }
  }
  // Values are interned in catalog order, so that the model does not depend on the file's row order.
  std::ranges::stable_sort(values, {}, &ItemValue::item);
  for (const auto& [item, value] : values) pairs.emplace_back(item, values_.intern(value));
  folded_index_ = std::make_shared<FoldedIndex>();
  std::ranges::sort(pairs);
  pairs.erase(std::unique(pairs.begin(), pairs.end()), pairs.end());
  const auto visit = [&](size_t, auto emit) {
    for (const auto& [item, value] : pairs) emit(value, item);
  };
  Groups<ItemId> groups = group_by_key<ItemId>(values_.size(), 1, visit, [](size_t) {});
  starts_ = std::move(groups.starts);
  items_ = std::move(groups.values);
}

bool Attribute::is_valid() const {
  return starts_.size() == values_.size() + 1 && std::ranges::is_sorted(starts_) &&
         starts_.back() == items_.size();
}

Attribute& Attributes::operator[](std::string_view key) {
  const std::uint32_t index = keys_.intern(key);
  columns_.resize(keys_.size());
  return columns_[index];
}

std::uint32_t Attributes::find_key(std::string_view key) const {
  if (const std::uint32_t index = keys_.find(key); index != kNone) return index;
  const std::string folded = fold_case(key);
  for (std::uint32_t index = 0; index < keys_.size(); ++index) {
    if (fold_case(keys_[index]) == folded) return index;
  }
  return kNone;
}

std::vector<ItemId> Attributes::find_items(std::string_view key, std::string_view value) const {
  if (const std::uint32_t index = find_key(key); index != kNone) return columns_[index].find_items(value);
  std::vector<std::string_view> key_names(keys_.size());
  for (size_t index = 0; index < keys_.size(); ++index) key_names[index] = keys_[index];
  throw InputError(fmt::format("the items have no attribute {}; {}", quote_excerpt(key),
                               key_names.empty()
                                   ? "attributes come from the columns of " + format_option("items")
                                   : fmt::format("use one of: {}", fmt::join(key_names, ", "))));
}

Attributes Attributes::remap_items(std::span<const ItemId> old_to_new_index) const {
  Attributes result;
  for (size_t key = 0; key < keys_.size(); ++key) {
    const Attribute& old_column = columns_[key];
    Attribute& column = result[keys_[key]];
    for (size_t value = 0; value < old_column.values_.size(); ++value) {
      for (const ItemId item : old_column.get_items(value)) {
        if (old_to_new_index[item] != kNone) column.items_.push_back(old_to_new_index[item]);
      }
      if (column.items_.size() == column.starts_.back()) continue;
      std::sort(column.items_.begin() + column.starts_.back(), column.items_.end());
      column.values_.intern(old_column.values_[value]);
      column.starts_.push_back(column.items_.size());
    }
  }
  return result;
}

bool Attributes::are_items_below(size_t item_count) const {
  return std::ranges::all_of(columns_, [&](const Attribute& column) {
    return std::ranges::all_of(column.items_, [&](ItemId item) { return item < item_count; });
  });
}

}  // namespace tpgr
