// Detects sequences, baskets and matrices, so that an error can name the `layout` option.
#include "io/schema/layouts.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <ranges>
#include <set>

#include "io/list_cells.h"
#include "io/schema/cell_counts.h"
#include "io/schema/column_profile.h"

namespace tpgr {
namespace {

using SampleRows = std::span<const std::vector<std::string_view>>;

bool is_unique_column(const Table& table, size_t column) {
  const std::vector<std::string_view> cells = table.get_sample(column);
  return count_distinct_cells(cells) == cells.size();
}

/// Counts the cells of each kind, from `first_column` on.
struct CellKindCounts {
  size_t total = 0;
  size_t gaps = 0;  ///< Absent cells before the last cell of their row.
  size_t zeros = 0;
  size_t numbers = 0;
  size_t short_numbers = 0;
  size_t with_digits = 0;

  CellKindCounts(SampleRows rows, size_t first_column) {
    for (const auto& row : rows) {
      for (const std::string_view cell : row | std::views::drop(first_column)) {
        const std::optional<double> number = parse_matrix_cell(cell);
        ++total;
        gaps += static_cast<size_t>(is_absent_cell(cell));
        zeros += static_cast<size_t>(number == 0);
        numbers += static_cast<size_t>(number || is_number(cell));
        // Jester's matrices use 99 for a missing rating.
        short_numbers +=
            static_cast<size_t>(number && (std::abs(*number) <= kShortScaleLimit || number == 99));
        with_digits += static_cast<size_t>(has_digit(cell));
      }
    }
  }
};

/// Returns whether over 10% of the cells are zero or absent, as is typical of matrix values but not of ids.
bool is_sparse_column(const Table& table, size_t column) {
  const auto is_empty = [](auto cell) { return is_absent_cell(cell) || parse_matrix_cell(cell) == 0; };
  const std::vector<std::string_view> cells = table.get_aligned_sample(column);
  return 10 * std::ranges::count_if(cells, is_empty) > std::ssize(cells);
}

/// `has_item_column` means that a column is named like an item, so only a sparse binary matrix qualifies.
bool is_matrix(const Table& table, SampleRows rows, bool has_item_column) {
  constexpr size_t kMinWidth = 4;
  constexpr size_t kMinWideWidth = 10;
  // The first row may be an undetected header of numeric ids.
  if (table.header().empty() && !rows.empty()) rows = rows.subspan(1);
  const size_t id_column = find_matrix_id_column(table);
  const size_t value_column = id_column == 1 && table.header()[0].empty() ? 2 : 1;
  const CellKindCounts counts(rows, value_column);
  const bool is_numeric = counts.numbers + counts.gaps >= counts.total;
  if (table.width() < kMinWidth || rows.size() < 2 || !is_numeric) return false;

  const bool is_sparse = 3 * (counts.gaps + counts.zeros) > counts.total;
  const bool is_short_scale = counts.short_numbers == counts.numbers;
  if (has_item_column) return is_sparse && is_short_scale && find_max_number(table, value_column) <= 1;
  if (table.width() >= kMinWideWidth) {
    if (holds_fractions(table, value_column)) return true;
  } else if (id_column == kNone ? !is_sparse || !is_sparse_column(table, 0)
                                : !is_unique_column(table, id_column)) {
    return false;  // A narrow table whose first column looks like the user column of a log.
  }
  if (is_sparse && is_sparse_column(table, value_column)) return true;
  const auto has_full_width = [&](const auto& row) { return row.size() == table.width(); };
  return is_short_scale && (counts.gaps > 0 || std::ranges::all_of(rows, has_full_width));
}

/// Returns the number of sampled cells in `column` that also occur in `other_column`.
size_t count_shared_cells(const Table& table, size_t column, size_t other_column) {
  const std::set<std::string_view> others(std::from_range, table.get_sample(other_column));
  return std::ranges::count_if(table.get_sample(column), [&](auto cell) { return others.contains(cell); });
}

/// Returns whether each row is a list of ids, as in sequences and baskets.
bool holds_lines_of_ids(const Table& table, SampleRows rows) {
  const CellKindCounts counts(rows, 1);
  if (counts.total == 0 || 10 * counts.gaps > counts.total) return false;
  // The ids of a list are either all codes or all words.
  if (10 * counts.with_digits < 9 * counts.total && is_majority(table.get_sample(1), has_digit)) return false;
  for (size_t column = 0; column < std::min<size_t>(table.width(), 6); ++column) {
    if (holds_date_strings(table, column) || holds_fractions(table, column)) return false;
  }

  std::map<size_t, size_t> rows_by_length;
  for (const auto& row : rows) ++rows_by_length[row.size()];
  const size_t modal_count = std::ranges::max(rows_by_length | std::views::values);
  const bool is_ragged = rows_by_length.size() >= 3 && 5 * modal_count <= 4 * rows.size();
  if (is_ragged) return rows_by_length.rbegin()->first > table.width() || !holds_short_scale(table, 2);

  // Numeric lists of equal length must be too wide for a log, and have no rating or time column.
  if (counts.numbers == counts.total) {
    return table.width() > 5 && 2 * counts.short_numbers < counts.total && !holds_short_scale(table, 2) &&
           !holds_recent_unix_times(table, 3) && table.header().empty();
  }
  // In other lists of equal length, the same ids occur in different columns.
  const size_t cell_count = table.get_sample(2).size();
  return !holds_numbers(table, 2) && cell_count > 2 && 2 * count_shared_cells(table, 2, 1) > cell_count;
}

}  // namespace

std::vector<std::vector<std::string_view>> get_sample_rows(const Table& table) {
  constexpr size_t kMaxSampledColumns = 1 << 16;
  std::vector<std::vector<std::string_view>> rows(table.get_aligned_sample(0).size());
  for (size_t column = 0; column < kMaxSampledColumns; ++column) {
    if (column >= table.width() && table.get_sample(column).empty()) break;
    const std::vector<std::string_view> cells = table.get_aligned_sample(column);
    for (size_t row = 0; row < rows.size(); ++row) {
      if (cells[row].empty()) continue;
      rows[row].resize(column);
      rows[row].push_back(cells[row]);
    }
  }
  return rows;
}

bool is_check_mark(std::string_view cell) {
  return cell == "x" || cell == "X" || cell == "t";
}

std::optional<double> parse_matrix_cell(std::string_view cell) {
  if (const std::optional<double> number = parse_number(cell)) return number;
  return is_check_mark(cell) ? 1
                             : parse_boolean(cell).transform([](bool truth) { return truth ? 1.0 : 0.0; });
}

size_t find_matrix_id_column(const Table& table) {
  const Cells header = table.header();
  const auto named = std::ranges::find_if(
      header, [](auto name) { return normalize_name(name) == "user" || normalize_name(name) == "userid"; });
  if (named != header.end()) return named - header.begin();
  if (!header.empty() && matches_role(header[0], Role::kUser)) return 0;
  const auto is_value = [](std::string_view cell) { return is_check_mark(cell) || is_boolean(cell); };
  const std::vector<std::string_view> cells = table.get_sample(0);
  if (!holds_numbers(table, 0)) return cells.empty() || is_majority(cells, is_value) ? kNone : 0;
  return is_unique_column(table, 0) && !holds_fractions(table, 0) ? 0 : kNone;
}

bool is_numbered_header(Cells cells) {
  constexpr size_t kMinWidth = 3;
  if (cells.size() < kMinWidth) return false;
  const std::string_view stem = cells[1].substr(0, cells[1].find_last_not_of("0123456789") + 1);
  const auto has_numbers_from = [&](size_t first) {
    return std::ranges::all_of(std::views::iota(size_t{1}, cells.size()), [&](size_t index) {
      return cells[index] == fmt::format("{}{}", stem, first + index - 1);
    });
  };
  return matches_role(stem, Role::kItem) && (has_numbers_from(1) || has_numbers_from(2));
}

bool is_matrix_header(Cells cells) {
  if (cells.size() < 2 || is_number(cells[0])) return false;
  const Cells names = cells.subspan(1);
  const auto is_word = [](std::string_view cell) {
    return !is_number(cell) && !is_absent_cell(cell) && !is_boolean(cell);
  };
  const std::set<std::string_view> distinct(std::from_range, names);
  return is_majority(names, is_word) ||
         (distinct.size() == names.size() && std::ranges::none_of(names, is_absent_cell));
}

bool holds_id_lists(const Table& table, size_t column) {
  const std::vector<std::string_view> cells = table.get_sample(column);
  return is_majority(cells, has_digit) && !is_majority(cells, is_time) && !is_majority(cells, is_number) &&
         find_list_delimiter(cells, ListEvidence::kCellsOnly);
}

void reject_other_layouts(const Table& table) {
  if (!table.is_ordered()) return;
  const Cells header = table.header();
  const auto is_item_name = [](auto name) { return match_name(name, Role::kItem) >= NameMatch::kPossible; };
  const auto is_user_or_value_name = [](auto name) {
    return matches_role(name, Role::kUser) || matches_role(name, Role::kValue);
  };
  const auto item_name = std::ranges::find_if(header, is_item_name);
  const bool is_numbered = is_numbered_header(header);
  const bool has_item_name = item_name != header.end() && !is_numbered;
  // In a matrix, an item name may label the rows, or be an item itself, such as "book".
  const bool labels_rows = item_name == header.begin() && std::ranges::none_of(header, is_user_or_value_name);
  const bool has_item_column = has_item_name && !labels_rows;
  if (has_item_column && (!get_id_noun(*item_name).empty() || normalize_name(*item_name) == "item")) return;

  const auto reject = [&](std::string_view cause, std::string_view layout) {
    table.throw_error("{}; pass {}, or {} if each row is one interaction", cause,
                      format_option("layout", layout), format_option("layout", "rows"));
  };
  const auto rows = get_sample_rows(table);
  if (is_matrix(table, rows, has_item_column)) reject("it seems to be a matrix of users and items", "matrix");
  if (has_item_name || (!is_numbered && !holds_lines_of_ids(table, rows))) return;
  // User ids are unique and, unless they are integers, differ from item ids.
  if (is_unique_column(table, 0) && (holds_numbers(table, 0) || count_shared_cells(table, 1, 0) == 0))
    reject("each line seems to hold a user and then their items; without a user, the layout is baskets",
           "sequences");
  reject("each line seems to hold the items of one basket; with a user first, the layout is sequences",
         "baskets");
}

void reject_unassigned_lists(const ColumnMapping& mapping) {
  const Table& table = mapping.get_table();
  std::vector<size_t> lists;
  for (size_t column = 0; column < table.width(); ++column) {
    if (holds_id_lists(table, column)) lists.push_back(column);
  }
  if (lists.empty() || !table.header().empty()) return;
  table.throw_error(
      "column(s) {} hold lists of ids, and it is unknown which of them are the user's "
      "interactions; convert the file to one row for each user and item",
      mapping.format_names(lists));
}

}  // namespace tpgr
