// Logs that do not have one row per interaction: list cells, sequences, baskets and matrices.
#pragma once

#include "dataset/log.h"
#include "io/tables/expanded_table.h"

namespace tpgr {

/// Returns a view with one row per interaction, or null if `table` already has that layout.
/// Throws InputError if it needs the `layout` option.
std::unique_ptr<const ExpandedTable> expand_rows(const Table& table, const ReadOptions& options, LogUse use);

/// Throws InputError if the table appears to hold sequences, baskets or a matrix.
void reject_other_layouts(const Table& table);

/// Matches headers such as `Id,Item 1,Item 2,Item 3`.
bool is_numbered_header(Cells cells);

/// Returns the column with the row labels of a matrix, or kNone.
size_t find_matrix_id_column(const Table& table);

/// Matches `x` and `t`, which a matrix may use for 1.
bool is_check_mark(std::string_view cell);
std::optional<double> parse_matrix_cell(std::string_view cell);

/// Returns whether the column holds lists whose elements have digits, unlike genres or tags.
bool holds_id_lists(const Table& table, size_t column);

}  // namespace tpgr
