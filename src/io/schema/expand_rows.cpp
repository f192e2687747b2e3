// Expands list cells, sequences, baskets and matrices to one row per interaction.
#include "io/schema/layouts.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/archive.h"
#include "dataset/limits.h"
#include "io/list_cells.h"
#include "io/schema/column_profile.h"
#include "io/schema/name_lists.h"

namespace tpgr {
namespace {

using ExpandedPointer = std::unique_ptr<const ExpandedTable>;
using Header = std::vector<std::string_view>;

/// Generates user ids from 1-based row numbers, for layouts without a user column.
class RowNamer {
 public:
  RowNamer(const Table& table, LogUse use) : use_(use) {
    table.scan_rows([&](const RowCursor& row) {
      row_starts_.push_back(row.row_start());
      return true;
    });
  }

  /// Sets the first cell of each output row. In training data, the id includes a hash of the items, so that
  /// equal row numbers in different files are different users.
  void name_rows(const RowCursor& row, size_t width, ExpandedTable::Output& output) const {
    const size_t number = std::ranges::upper_bound(row_starts_, row.row_start()) - row_starts_.begin();
    std::uint64_t hash = 0;
    for (size_t index = 1; index < output.cells.size(); index += width)
      hash += hash_bytes(output.cells[index]);
    const std::string& name = output.storage.emplace_front(
        use_ == LogUse::kHistory ? std::to_string(number) : fmt::format("{}-{:x}", number, hash));
    for (size_t index = 0; index < output.cells.size(); index += width) output.cells[index] = name;
  }

 private:
  LogUse use_;
  std::vector<size_t> row_starts_;
};

/// Throws InputError if the elements of lists are pairs, such as `12:4.5` or `(12, 4.5)`, instead of ids.
ExpandedPointer check_elements(size_t item_column, ExpandedPointer table) {
  const std::vector<std::string_view> elements = table->get_sample(item_column);
  const auto is_pair = [](std::string_view element) {
    const size_t colon = element.rfind(':');
    return element.starts_with('(') || is_bracketed(element) ||
           (colon != std::string_view::npos &&
            element.substr(0, colon).find_first_of("0123456789'\"") != std::string_view::npos &&
            is_number(trim(element.substr(colon + 1))));
  };
  if (is_majority(elements, is_pair)) {
    table->throw_error(
        "its lists hold records such as {} in place of ids; convert it to one row for each user and item",
        quote_excerpt(elements[0]));
  }
  return table;
}

std::vector<size_t> get_list_lengths(const Table& table, size_t column, char delimiter) {
  std::vector<size_t> lengths;
  for (const std::string_view cell : table.get_aligned_sample(column))
    lengths.push_back(split_list(cell, delimiter).size());
  return lengths;
}

/// Expands the lists in `item_column` together with parallel lists of the same lengths, such as ratings.
ExpandedPointer expand_list_cells(const Table& table, size_t item_column, char delimiter, bool is_confirmed) {
  const std::vector<size_t> lengths = get_list_lengths(table, item_column, delimiter);
  const bool has_long_list = std::ranges::any_of(lengths, [](size_t length) { return length > 1; });
  std::vector<std::optional<char>> delimiters(table.width());
  for (size_t column = 0; column < table.width(); ++column) {
    const std::optional<char> column_delimiter =
        find_list_delimiter(table.get_sample(column), ListEvidence::kDeclared);
    if (column_delimiter && (has_long_list || column_delimiter == kSelfDelimited) &&
        get_list_lengths(table, column, *column_delimiter) == lengths) {
      delimiters[column] = column_delimiter;
    } else if (!is_confirmed && column != item_column && holds_id_lists(table, column)) {
      table.throw_error(
          "columns {} hold lists of different lengths; convert it to one row for each user and item, or pass "
          "{}",
          format_column_names(table, std::array{item_column, column}), format_option("columns", "item=NAME"));
    }
  }
  const auto expand = [&table, item_column, delimiter, delimiters](const RowCursor& row,
                                                                   ExpandedTable::Output& output) {
    const size_t width = table.width();
    row.check(1, width);
    const std::vector<std::string_view> items = split_list(row.cell(item_column), delimiter);
    const size_t length = items.size();
    output.cells.resize(length * width);
    for (size_t column = 0; column < width; ++column) {
      if (column == item_column) {
        for (size_t index = 0; index < length; ++index) output.cells[index * width + column] = items[index];
        continue;
      }
      const std::string_view cell = table.is_readable(column) ? row.cell(column) : "";
      std::vector<std::string_view> elements =
          delimiters[column] ? split_list(cell, *delimiters[column]) : std::vector(length, cell);
      if (elements.empty()) elements.resize(length);
      if (elements.size() != length) {
        throw InputError(fmt::format("column {} has {} value(s) for {} item(s)",
                                     quote_excerpt(table.get_column_name(column)), elements.size(), length));
      }
      for (size_t index = 0; index < length; ++index) output.cells[index * width + column] = elements[index];
    }
  };
  const std::string description =
      "lists in column " + escape_control_bytes(table.get_column_name(item_column));
  return check_elements(item_column, std::make_unique<ExpandedTable>(table, Header(), description, expand));
}

/// Returns whether the first cell of each row is the number of other cells, as in some basket files.
bool starts_with_length(const Table& table) {
  const std::vector<std::vector<std::string_view>> rows = get_sample_rows(table);
  return rows.size() > 1 && std::ranges::all_of(rows, [](const auto& row) {
           const double count = row.empty() ? 0 : parse_number(row[0]).value_or(0);
           if (count < 1 || count > kMaxColumns) return false;
           const auto last = static_cast<size_t>(count);
           return last < row.size() && !row[last].empty() &&
                  (last + 1 == row.size() || row[last + 1].empty());
         });
}

/// Reads each line as a list of ids. Unless it is kNone, `list_column` holds the whole basket.
ExpandedPointer expand_lines(const Table& table, bool are_baskets, size_t list_column, LogUse use) {
  const bool skips_first_column =
      are_baskets && list_column == kNone &&
      (starts_with_length(table) || matches_role(table.get_column_name(0), Role::kUser));
  const size_t first_column = list_column != kNone ? list_column : size_t{skips_first_column};
  const size_t last_column = list_column != kNone ? list_column : table.get_sample(1).empty() ? 0 : 1;
  // A cell may hold several ids, as in `7<TAB>11,12`. Spaces split words only if the line has one list.
  const bool is_single_list =
      list_column != kNone || (table.get_sample(2).empty() && (last_column == 0 || !are_baskets));
  std::optional<char> first_delimiter = find_list_delimiter(table.get_sample(0), ListEvidence::kCellsOnly);
  const auto is_user_and_item = [](std::string_view cell) {
    return cell.contains(' ') && std::ranges::all_of(split(cell, ' '), has_digit);
  };
  if (!are_baskets && is_majority(table.get_sample(0), is_user_and_item)) first_delimiter = ' ';
  const std::optional<char> delimiter = find_list_delimiter(
      table.get_sample(last_column), is_single_list ? ListEvidence::kDeclared : ListEvidence::kCellsOnly);
  const auto namer = are_baskets ? std::make_shared<RowNamer>(table, use) : nullptr;
  const auto expand = [=](const RowCursor& row, ExpandedTable::Output& output) {
    row.check(0, kMaxRowBytes);
    if (row.cell(0).starts_with("```")) return;  // A Markdown code fence.
    std::optional<std::string_view> user;
    const auto add_id = [&](std::string_view id) {
      if (!are_baskets && !user) {
        user = id;
      } else if (!is_absent_cell(id) && id != "-1" && id != "-2") {  // Padding and list terminators.
        output.cells.append_range(std::array{user.value_or(""), id});
      }
    };
    for (size_t column = first_column; column < (list_column != kNone ? list_column + 1 : row.size());
         ++column) {
      const std::optional<char> column_delimiter = column < last_column ? first_delimiter : delimiter;
      if (column_delimiter) {
        std::ranges::for_each(split_list(row.cell(column), *column_delimiter), add_id);
      } else {
        add_id(row.cell(column));
      }
    }
    if (namer) namer->name_rows(row, 2, output);
  };
  const auto is_open_list = [](std::string_view cell) {
    return cell.starts_with('[') && !cell.ends_with(']');
  };
  if (is_majority(table.get_sample(0), is_open_list) || is_majority(table.get_sample(1), is_open_list))
    table.throw_error("the separator also occurs inside its lists; remove the brackets, or quote each list");
  const char* const layout = are_baskets ? "baskets" : "sequences";
  return check_elements(1, std::make_unique<ExpandedTable>(table, Header{"user", "item"}, layout, expand));
}

ExpandedPointer expand_matrix(const Table& table, LogUse use) {
  const size_t id_column = find_matrix_id_column(table);
  // Jester's matrices start each row with its rating count, and data frames with its index.
  const bool skips_first_column =
      id_column == 0 || (table.header().empty() ? !holds_fractions(table, 0) && holds_fractions(table, 1)
                                                : table.header()[0].empty() && id_column != kNone);
  std::vector<std::pair<size_t, std::string>> labels;
  bool has_empty_cells = false;
  for (size_t column = skips_first_column ? 1 : 0; column < table.width(); ++column) {
    const std::string_view name = table.get_header_name(column);
    if (column == id_column || is_total_label(name)) continue;
    labels.emplace_back(column, name.empty() ? std::to_string(labels.size()) : std::string(name));
    // A trailing separator creates an empty column, which does not count.
    has_empty_cells =
        has_empty_cells || (!table.get_sample(column).empty() &&
                            std::ranges::any_of(table.get_aligned_sample(column), is_absent_cell));
  }
  const auto namer = id_column != kNone ? nullptr : std::make_shared<RowNamer>(table, use);
  const auto expand = [=, width = table.width()](const RowCursor& row, ExpandedTable::Output& output) {
    row.check(2, width);
    const std::string_view id = namer ? "" : row.cell(id_column);
    if (is_total_label(id)) return;
    for (const auto& [column, label] : labels) {
      const std::string_view cell = row.cell(column);
      if (is_absent_cell(cell)) continue;
      // If empty cells mark absent pairs, 0 is an ordinary value.
      if (!has_empty_cells && (cell == "0" || parse_matrix_cell(cell) == 0)) continue;
      output.cells.append_range(std::array<std::string_view, 3>{id, label, is_check_mark(cell) ? "1" : cell});
    }
    if (namer) namer->name_rows(row, 3, output);
  };
  Header header{"user", "item", "value"};
  if (id_column != kNone && matches_role(table.get_column_name(id_column), Role::kItem))
    std::swap(header[0], header[1]);
  return std::make_unique<ExpandedTable>(table, std::move(header), "a matrix", expand);
}

/// Returns the column most likely to hold lists of items, or kNone if `given_name` is unknown.
size_t find_list_column(const Table& table, std::string_view given_name) {
  if (!given_name.empty()) return resolve_column(table, given_name);
  const Cells header = table.header();
  const auto get_rank = [](std::string_view name) {
    const NameMatch fit = match_name(name, Role::kItem);
    return std::pair(is_sequence_name(name) ? std::min(fit, NameMatch::kWeak) : fit,
                     is_item_sequence_name(name));
  };
  const auto best = std::ranges::max_element(header, {}, get_rank);
  if (best != header.end() && get_rank(*best) > std::pair(NameMatch::kNoMatch, false))
    return best - header.begin();
  return table.width() == 1 ? 0 : 1;
}

}  // namespace

std::unique_ptr<const ExpandedTable> expand_rows(const Table& table, const ReadOptions& options, LogUse use) {
  if (options.layout == "matrix") return expand_matrix(table, use);
  const bool is_declared = options.layout == "sequences" || options.layout == "baskets";
  const auto given = kLogColumnOption.parse(options.columns);
  const std::string_view given_item = given.contains(Role::kItem) ? given.at(Role::kItem) : "";
  if (options.layout == "auto" && given_item.empty()) reject_other_layouts(table);
  if (!is_declared) table.check_width();
  if (options.layout == "rows") return nullptr;

  const size_t column = find_list_column(table, given_item);
  const std::string_view name = table.get_header_name(column);
  const bool is_named = !given_item.empty() || matches_role(name, Role::kItem) || is_item_sequence_name(name);
  const ListEvidence evidence = (is_declared && is_named) || is_sequence_name(name) ? ListEvidence::kDeclared
                                : is_item_sequence_name(name) ? ListEvidence::kName
                                                              : ListEvidence::kCellsOnly;
  const std::vector<std::string_view> cells = table.get_sample(column);
  const bool holds_dates = holds_date_strings(table, column);
  const std::optional<char> delimiter = holds_dates ? std::nullopt : find_list_delimiter(cells, evidence);
  const bool has_named_lists = delimiter && is_named;
  if (options.layout == "baskets") return expand_lines(table, true, has_named_lists ? column : kNone, use);
  if (options.layout == "sequences" && table.width() > 1 && column != kNone &&
      (has_named_lists || !given_item.empty() || (delimiter && !table.get_sample(2).empty())))
    return expand_list_cells(table, column, delimiter.value_or('|'), true);
  if (is_declared) return expand_lines(table, false, kNone, use);

  const std::optional<char> possible_delimiter =
      delimiter || holds_dates ? delimiter : find_list_delimiter(cells, ListEvidence::kCellsOnly);
  if (!possible_delimiter) return nullptr;
  const std::string sequences_option = format_option("layout", "sequences");
  if (table.width() == 1) {
    table.throw_error("each row holds a list of ids; pass {}, or {} if each starts with a user",
                      format_option("layout", "baskets"), sequences_option);
  }
  if (delimiter && (delimiter == kSelfDelimited || evidence != ListEvidence::kCellsOnly))
    return expand_list_cells(table, column, *delimiter, !given_item.empty());
  const auto count_delimiters = [&](std::string_view cell) {
    return std::ranges::count(cell, *possible_delimiter);
  };
  table.throw_error(
      "column {} seems to hold lists of items, such as {}; pass {}, or {} if each cell is one id",
      quote_excerpt(table.get_column_name(column)),
      quote_excerpt(std::ranges::max(cells, {}, count_delimiters)), sequences_option,
      format_option("layout", "rows"));
}

}  // namespace tpgr
