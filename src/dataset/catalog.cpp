#include "dataset/catalog.h"

#include <fmt/format.h>

#include <algorithm>

#include "dataset/cells.h"
#include "dataset/id_normalization.h"

namespace tpgr {
void Catalog::normalize_ids(IdTable& other_ids, std::vector<std::string>& notes) const {
  tpgr::normalize_ids(other_ids, [&](std::string_view id) { return ids.find(id) != kNone; }, "item", notes);
}

size_t Catalog::add_matrix_columns(const Source& log) {
  const size_t old_size = size();
  if (log.frame() != nullptr) ids.intern_integers(log.frame()->matrix_items);
  return size() - old_size;
}

bool Catalog::has_integer_ids() const {
  bool are_integers = !has_text_ids;
  // This runs on every model load, so it parses only ids that might overflow or are not plain digits.
  const bool are_digits =
      are_integers && size() > 0 && is_integer_id(ids[0]) && ids.texts().has_only_digits();
  for (ItemId item = 0; are_integers && item < size(); ++item) {
    const std::string_view id = ids[item];
    are_integers = (are_digits && !id.empty() && id.size() < 20 && id[0] != '0') || is_integer_id(id);
  }
  return are_integers;
}

void Catalog::resolve_id_type(bool is_text) {
  has_text_ids = false;
  has_text_ids = is_text && has_integer_ids();
}

std::vector<ItemId> Catalog::find_indices(const IdTable& other_ids) const {
  std::vector<ItemId> items(other_ids.size());
  for (size_t index = 0; index < items.size(); ++index) items[index] = ids.find(other_ids[index]);
  return items;
}

std::vector<ItemId> Catalog::find_ids(std::span<const std::string> requested_ids,
                                      std::string_view source_name, std::vector<std::string>& notes) const {
  std::vector<ItemId> items(requested_ids.size());
  ids.find_all(std::vector<std::string_view>(std::from_range, requested_ids), items);
  for (size_t index = 0; index < items.size(); ++index) {
    if (items[index] == kNone) items[index] = find_known_id(ids, requested_ids[index]);
  }
  if (const auto unknown = std::ranges::find(items, kNone); unknown != items.end()) {
    const std::string example = quote_excerpt(requested_ids[unknown - items.begin()]);
    if (std::ranges::count(items, kNone) == std::ssize(items) &&
        requested_ids[0].find_first_of(",;\t") != std::string::npos) {
      throw InputError(
          fmt::format("{}: no id is in the catalog, and {} looks like several columns; give one id a line",
                      source_name, example));
    }
    notes.push_back(fmt::format("{}: {} id(s) are not in the catalog, such as {}", source_name,
                                std::erase(items, kNone), example));
  }
  return items;
}

Catalog Catalog::remap_items(std::span<const ItemId> old_to_new_index) const {
  Catalog result{.attributes = attributes.remap_items(old_to_new_index), .has_text_ids = has_text_ids};
  std::vector<ItemId> old_indices(size() - std::ranges::count(old_to_new_index, kNone));
  for (ItemId item = 0; item < size(); ++item) {
    if (old_to_new_index[item] != kNone) old_indices[old_to_new_index[item]] = item;
  }
  for (const ItemId item : old_indices) {
    result.ids.intern(ids[item]);
    if (titles.size() > 0) result.titles.push_back(title(item));
  }
  return result;
}

}  // namespace tpgr
