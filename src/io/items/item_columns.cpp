#include "io/items/item_columns.h"

#include <fmt/core.h>

#include <algorithm>

#include "io/schema/cell_counts.h"
#include "io/schema/item_names.h"

namespace tpgr {
namespace {

bool has_duplicate_cells(const Table& table, size_t column) {
  const std::vector<std::string_view> cells = table.get_sample(column);
  return count_distinct_cells(cells) < cells.size();
}

/// Returns the first column other than `excluded_column` whose name satisfies `predicate`, or kNone.
size_t find_column(Cells header, size_t excluded_column,
                   const std::function<bool(std::string_view)>& predicate) {
  for (size_t column = 0; column < header.size(); ++column) {
    if (column != excluded_column && predicate(header[column])) return column;
  }
  return kNone;
}

/// Only the name identifies a title, so that a file of stock levels cannot overwrite the titles.
size_t find_title_column(Cells header, size_t id, NameMatch match) {
  return find_column(header, id,
                     [&](std::string_view name) { return match_name(name, Role::kTitle) == match; });
}

/// For a catalog without titles, accepts `track_name` next to `track_id`, a weak name or a description.
size_t find_fallback_title_column(Cells header, size_t id) {
  const std::string noun = get_id_noun(header[id]);
  const auto find_named = [&](const std::string& word) {
    return find_column(header, id, [&](std::string_view name) { return normalize_name(name) == word; });
  };
  for (const size_t column : {find_named(noun + "name"), find_named(noun + "title"),
                              find_title_column(header, id, NameMatch::kWeak), find_named("description")}) {
    if (column != kNone) return column;
  }
  return kNone;
}

/// Returns whether `column` has text that is mostly unique per item, unlike a category or a price.
bool has_distinct_text(const Table& table, size_t column, size_t id) {
  const std::vector<std::string_view> cells = table.get_sample(column);
  return !is_majority(cells, is_number) &&
         3 * count_distinct_cells(cells) >
             2 * std::min(cells.size(), count_distinct_cells(table.get_sample(id)));
}

/// Returns `first`, unless it has categories or numbers and a later column has distinct phrases.
size_t find_headerless_title_column(const Table& table, size_t first, size_t id) {
  if (has_distinct_text(table, first, id)) return first;
  const auto has_space = [](std::string_view cell) { return cell.contains(' '); };
  const bool is_first_numeric = is_majority(table.get_sample(first), is_number);
  const size_t category_count = count_distinct_cells(table.get_sample(first));
  for (size_t column = first + 1; column < table.width(); ++column) {
    const std::vector<std::string_view> cells = table.get_sample(column);
    const bool is_distinct = has_distinct_text(table, column, id);
    const bool has_phrases =
        is_majority(cells, has_space) && (is_distinct || count_distinct_cells(cells) > 10 * category_count);
    if (column != id && (has_phrases || (is_distinct && is_first_numeric))) return column;
  }
  return first;
}

/// Sets `columns.title`. Returns it if it is certain, and kNone if the column must also remain an attribute.
size_t choose_title_column(const ItemFile& file, const Catalog& catalog, ItemColumns& columns) {
  const Table& table = *file.table;
  const Cells header = table.header();
  if (const std::optional<size_t> given = file.find_given_column(Role::kTitle)) return columns.title = *given;
  if (header.empty()) {
    if (table.width() == 1) return kNone;
    const size_t first = columns.id == 0 ? 1 : 0;
    columns.title = find_headerless_title_column(table, first, columns.id);
    const bool is_certain = columns.title == first && has_distinct_text(table, first, columns.id) &&
                            !has_duplicate_cells(table, columns.id);
    return is_certain ? first : kNone;
  }
  for (const NameMatch match : {NameMatch::kExact, NameMatch::kPossible}) {
    columns.title = find_title_column(header, columns.id, match);
    if (columns.title == columns.property_key) columns.title = kNone;
    if (columns.title != kNone) return columns.title;
  }
  if (!catalog.titles.has_text()) columns.title = find_fallback_title_column(header, columns.id);
  return kNone;
}

/// Sets the property columns if the file is in long format, such as `id,property,value`.
void choose_property_columns(const Table& table, ItemColumns& columns) {
  const Cells header = table.header();
  const size_t value = find_column(header, columns.id, is_property_value_name);
  if (value == kNone) return;
  size_t key = find_column(header, columns.id, is_property_key_name);
  const size_t time = find_column(header, columns.id, [](std::string_view name) {
    return match_name(name, Role::kTime) != NameMatch::kNoMatch;
  });
  const bool has_no_other_column = table.width() == (time == kNone ? 3 : 4);
  if (key == kNone && has_no_other_column) {
    key =
        find_column(header, columns.id, [](std::string_view name) { return normalize_name(name) == "name"; });
    if (key == kNone || !has_duplicate_cells(table, columns.id) || !has_duplicate_cells(table, key)) return;
  }
  if (key == kNone || !(has_no_other_column || has_duplicate_cells(table, columns.id))) return;
  columns.property_key = key;
  columns.property_value = value;
  columns.property_time = time;
}

}  // namespace

ItemColumns choose_item_columns(const ItemFile& file, const Catalog& catalog,
                                std::vector<std::string>& notes) {
  const Table& table = *file.table;
  ItemColumns columns{.id = choose_id_column(file, catalog.ids, notes)};
  choose_property_columns(table, columns);
  const size_t certain_title = choose_title_column(file, catalog, columns);
  if (columns.title != kNone && !table.is_readable(columns.title)) columns.title = kNone;

  columns.attributes.resize(table.width());
  const size_t user = find_column(table.header(), columns.id, [](std::string_view name) {
    return match_name(name, Role::kUser) >= NameMatch::kLikely && !get_id_noun(name).empty();
  });
  if (user != kNone && has_duplicate_cells(table, columns.id)) {
    notes.push_back(fmt::format(
        "{}: it is a log, so it gives no attributes; {}", table.name(),
        columns.title == kNone ? "found no titles either"
                               : "titles come from " + quote_excerpt(table.get_column_name(columns.title))));
    return {.id = columns.id, .title = columns.title, .user = user, .attributes = columns.attributes};
  }
  const std::array other_columns{columns.id, certain_title, columns.property_key, columns.property_value,
                                 columns.property_time};
  for (size_t column = 0; column < table.width(); ++column) {
    if (!table.is_readable(column)) {
      notes.push_back(fmt::format("{}: ignored column {}, which holds neither numbers nor text", table.name(),
                                  quote_excerpt(table.get_column_name(column))));
    } else if (!std::ranges::contains(other_columns, column)) {
      const std::string name = table.get_column_name(column);
      columns.attributes[column] =
          catalog.attributes.keys().find(name) != kNone ? name : strip_type_suffix(name);
    }
  }
  return columns;
}

}  // namespace tpgr
