// Schema inference for item files: the columns of the id, the title and the attributes.
#pragma once

#include "io/items/item_file.h"

namespace tpgr {

/// Column indices, or kNone.
struct ItemColumns {
  size_t id = 0;
  size_t title = kNone;
  size_t user = kNone;  ///< Set if the file is an interaction log, from which only titles are read.
  /// Set if the file is in long format, with one row per item and property.
  size_t property_key = kNone;
  size_t property_value = kNone;
  size_t property_time = kNone;         ///< If set, a property's latest value is kept.
  std::vector<std::string> attributes;  ///< Per column, its attribute's key, or an empty string.
};

/// Returns the id column that `file.option` gives, or else infers it. If the inference is ambiguous, throws
/// InputError with the option that resolves it.
size_t choose_id_column(const ItemFile& file, const IdTable& known_ids, std::vector<std::string>& notes);

ItemColumns choose_item_columns(const ItemFile& file, const Catalog& catalog,
                                std::vector<std::string>& notes);

}  // namespace tpgr
