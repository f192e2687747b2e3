#pragma once

#include <string>
#include <vector>

#include "dataset/attributes.h"
#include "tpgr/source.h"

namespace tpgr {

/// Every item that a model can recommend.
struct Catalog {
  IdTable ids;
  TextList titles;  ///< Empty, or one for each of the first titles.size() items.
  Attributes attributes;
  bool has_text_ids = false;  ///< The ids came from a text column, although all of them look like integers.

  size_t size() const { return ids.size(); }
  std::string_view title(ItemId item) const { return item < titles.size() ? titles[item] : ""; }
  /// Returns the items with this attribute value, in ascending order. Throws InputError for an unknown `key`.
  std::vector<ItemId> find_items(std::string_view key, std::string_view value) const {
    return attributes.find_items(key, value);
  }

  /// Rewrites each of `other_ids` that the catalog has only in its alternate form, such as `7.0` for `7`.
  void normalize_ids(IdTable& other_ids, std::vector<std::string>& notes) const;
  /// If `log` is a sparse matrix, adds an item for each of its columns. Returns the number of new items.
  size_t add_matrix_columns(const Source& log);
  bool has_integer_ids() const;
  /// Sets `has_text_ids` once all ids are added. It stays false if some id is not an integer, so that a file
  /// and a table with the same rows give identical models.
  void resolve_id_type(bool is_text);
  /// Returns the item of each of `other_ids`, or kNone where there is no exact match.
  std::vector<ItemId> find_indices(const IdTable& other_ids) const;
  /// Returns the items of a user's id list. Skips unknown ids, and reports them in `notes`.
  std::vector<ItemId> find_ids(std::span<const std::string> requested_ids, std::string_view source_name,
                               std::vector<std::string>& notes) const;
  /// Item i becomes old_to_new_index[i], or is removed if that is kNone.
  Catalog remap_items(std::span<const ItemId> old_to_new_index) const;

  static void serialize(auto& self, auto& archive) {
    archive("ids", self.ids);
    archive("titles", self.titles);
    archive("attributes", self.attributes);
    if (archive.has_optional_section("text_ids", self.has_text_ids)) archive("text_ids", self.has_text_ids);
  }
  bool is_valid() const { return titles.size() <= size() && attributes.are_items_below(size()); }
};

}  // namespace tpgr
