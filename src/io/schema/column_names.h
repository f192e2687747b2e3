// Heuristics that classify column names.
#pragma once

#include <algorithm>

#include "dataset/cells.h"

namespace tpgr {

enum class Role : std::uint8_t { kUser, kItem, kValue, kTime, kEvent, kTitle, kSession };

/// How well a name matches a role. For the item, `movieId` is exact, `app_id` likely and `title` possible.
enum class NameMatch : std::uint8_t { kNoMatch, kWeak, kPossible, kLikely, kExact };

/// Converts to lower case, and removes punctuation and a trailing type or unit.
std::string normalize_name(std::string_view name);

/// Returns whether the normalized `name` is in `names`, which has a space on both sides of every entry.
bool is_listed_name(std::string_view name, std::string_view names);

NameMatch match_name(std::string_view name, Role role);
inline bool matches_role(std::string_view name, Role role) {
  return match_name(name, role) != NameMatch::kNoMatch;
}
inline bool has_name_for(Cells names, Role role) {
  return std::ranges::any_of(names, [&](std::string_view name) { return matches_role(name, role); });
}

/// Returns whether `cell` labels a spreadsheet's row or column of sums.
inline bool is_total_label(std::string_view cell) {
  return cell == "Total" || cell == "Grand Total";
}
bool is_rating_name(std::string_view name);
bool is_count_name(std::string_view name);
/// Matches names of numeric columns that are not feedback, such as `order_id` or `price`.
bool is_metadata_name(std::string_view name);
/// Also matches names with any word for a price, coordinate, time or code.
bool is_non_feedback_name(std::string_view name);
/// Matches names of columns with several items per cell, such as `item_ids` or `history`.
bool is_item_sequence_name(std::string_view name);
/// Matches the header of a list of item ids.
bool is_item_list_name(std::string_view name);
/// Returns `track` for `track_id`, and an empty string for a name without an id suffix.
std::string get_id_noun(std::string_view name);
bool has_id_suffix(std::string_view name);

/// Removes a RecBole type: returns `genre` for `genre:token_seq`.
std::string_view strip_type_suffix(std::string_view name);
/// Matches RecBole's sequence types, whose cells hold space-separated values.
bool is_sequence_name(std::string_view name);

}  // namespace tpgr
