// Test helpers that open and read an item file or an id file in one call.
#pragma once

#include "dataset/catalog.h"
#include "io/items/item_file.h"

namespace tpgr::testing {

/// Returns the notes.
inline std::vector<std::string> add_items(Catalog& catalog, const Source& source,
                                          const ReadOptions& options = {},
                                          ItemFileUse use = ItemFileUse::kAdd) {
  return add_item_file(catalog, ItemFile::open(source, use, catalog.ids, options));
}

inline std::vector<std::string> read_ids(const Source& source, const IdTable& known_ids = {},
                                         const ReadOptions& options = {}) {
  std::vector<std::string> notes;
  return read_id_file(ItemFile::open(source, ItemFileUse::kSelect, known_ids, options), known_ids, notes);
}

}  // namespace tpgr::testing
