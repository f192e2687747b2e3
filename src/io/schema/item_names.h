// Column names that have a meaning only in item files and id files.
#pragma once

#include <algorithm>

#include "io/schema/name_lists.h"

namespace tpgr {

/// Returns whether `name` denotes an id without saying of what.
inline bool is_generic_id_name(std::string_view name) {
  return is_listed_name(name, " slug handle code ref reference identifier uuid guid ");
}

/// Returns whether `name` is a kind of item without an id suffix, such as `artist`. It may be an attribute.
inline bool is_item_noun(std::string_view name) {
  return is_item_list_name(name) && get_id_noun(name).empty() &&
         match_name(normalize_name(name) + "id", Role::kItem) == NameMatch::kExact &&
         normalize_name(name) != "id";
}

inline bool is_row_number_name(std::string_view name) {
  return name.empty() || name == "#" ||
         is_listed_name(name,
                        " unnamed rank ranking position pos index idx row rowid rowno rownum rownumber line "
                        "no nr num number order sortorder seq sno srno ");
}

/// Returns whether the attribute `name` usually has several values per item.
inline bool is_list_name(std::string_view name) {
  constexpr std::array<std::string_view, 12> kSuffixes{"genre",      "genres",   "tags",      "category",
                                                       "categories", "keywords", "labels",    "topics",
                                                       "cuisines",   "colors",   "languages", "ids"};
  const std::string word = normalize_name(name);
  return word == "tag" ||
         std::ranges::any_of(kSuffixes, [&](std::string_view suffix) { return word.ends_with(suffix); });
}

inline bool is_people_name(std::string_view name) {
  return is_listed_name(name, " author authors cast actors director directors writer writers artists ");
}

/// Returns whether the attribute `name` changes over time, so that only its latest value applies.
inline bool is_state_name(std::string_view name) {
  return is_listed_name(name, " stock instock status available availability price ");
}

inline bool is_attribute_name(std::string_view name) {
  return is_list_name(name) || is_people_name(name) || is_state_name(name) ||
         is_listed_name(name,
                        " key label caption headline description summary type kind group section class "
                        "department subcategory brand vendor publisher color colour size year url link "
                        "image language city country item user rank score rating quantity ");
}

/// Returns whether `name` is the key column of a file in long format (id, property, value).
inline bool is_property_key_name(std::string_view name) {
  return is_listed_name(name,
                        " property propertyname prop attribute attributename attr key metakey field "
                        "fieldname feature featurename variable ");
}

inline bool is_property_value_name(std::string_view name) {
  return is_listed_name(
      name, " value val propertyvalue propvalue attributevalue attrvalue metavalue fieldvalue featurevalue ");
}

}  // namespace tpgr
