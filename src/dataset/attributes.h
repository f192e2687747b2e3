#pragma once

#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "dataset/id_table.h"

namespace tpgr {

struct ItemValue {
  ItemId item;
  std::string_view value;
};

/// An inverted index from one attribute's values to their items.
class Attribute {
 public:
  /// Returns the items that have `value`, ignoring case, in ascending order.
  std::vector<ItemId> find_items(std::string_view value) const;
  const IdTable& values() const { return values_; }
  /// Returns the items that have the value with this index, in ascending order.
  std::span<const ItemId> get_items(size_t value) const {
    return items_.slice(starts_[value], starts_[value + 1] - starts_[value]);
  }
  /// Drops the values of the items that `is_replaced` marks, then adds `values`.
  void assign(const std::vector<bool>& is_replaced, std::vector<ItemValue> values);

  static void serialize(auto& self, auto& archive) {
    archive("values", self.values_);
    archive("starts", self.starts_);
    archive("items", self.items_);
  }
  bool is_valid() const;

 private:
  friend class Attributes;

  /// Indexes the values that `fold_case` changes; `values_` finds the others. It is built on the first query
  /// and not serialized, so an attribute that no filter uses costs nothing.
  struct FoldedIndex {
    std::once_flag is_built;
    std::vector<std::pair<std::uint32_t, std::uint32_t>> entries;  ///< Hash and value index, sorted.
  };

  const FoldedIndex& get_folded_index() const;

  IdTable values_;
  Array<std::uint64_t> starts_ = Array<std::uint64_t>(1);  ///< values + 1 offsets into `items_`.
  Array<ItemId> items_;
  std::shared_ptr<FoldedIndex> folded_index_ = std::make_shared<FoldedIndex>();  ///< Copies share it.
};

/// Attributes by key, which is the column name in the item file.
class Attributes {
 public:
  const IdTable& keys() const { return keys_; }
  /// Adds the attribute if it is new.
  Attribute& operator[](std::string_view key);
  /// Returns the index of `key`, else of a key that differs only in letter case, else kNone.
  std::uint32_t find_key(std::string_view key) const;
  /// Throws InputError for an unknown key.
  std::vector<ItemId> find_items(std::string_view key, std::string_view value) const;
  const Attribute& get_attribute(size_t key_index) const { return columns_[key_index]; }
  /// See `Catalog::remap_items`.
  Attributes remap_items(std::span<const ItemId> old_to_new_index) const;
  bool are_items_below(size_t item_count) const;

  static void serialize(auto& self, auto& archive) {
    archive("keys", self.keys_);
    for (size_t key = 0; key < self.keys_.size(); ++key) {
      // `self` is mutable only when reading.
      if constexpr (requires { self.columns_.emplace_back(); }) self.columns_.resize(key + 1);
      archive(std::to_string(key), self.columns_[key]);
    }
  }

 private:
  IdTable keys_;
  std::vector<Attribute> columns_;
};

}  // namespace tpgr
