// One id can have two forms: pandas writes 17850 as 17850.0 in a column with missing values, and our CSV
// output escapes `@a` as `'@a`. Ids are stored verbatim, and a lookup falls back to the alternate form.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "dataset/id_table.h"

namespace tpgr {

/// Returns `17850.0` for `17850` and vice versa, `@a` for `'@a`, and an empty string for any other id.
std::string make_alternate_id(std::string_view id);

/// Returns the index in `known_ids` of `id`, or else of its alternate form, or else kNone.
std::uint32_t find_known_id(const IdTable& known_ids, std::string_view id);

/// Rewrites each id that is known only in its alternate form, unless `ids` has that form too. Indices are
/// unchanged. `id_kind` is "user" or "item", for the note.
void normalize_ids(IdTable& ids, const std::function<bool(std::string_view)>& is_known,
                   std::string_view id_kind, std::vector<std::string>& notes);

/// Adds a note if `ids` has some integer both with and without ".0".
void warn_about_mixed_id_forms(const IdTable& ids, std::string_view id_kind, std::vector<std::string>& notes);

}  // namespace tpgr
