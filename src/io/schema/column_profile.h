// Statistics of a column's cells, for schema inference.
#pragma once

#include "dataset/id_table.h"
#include "io/tables/table.h"

namespace tpgr {

/// Bounds the magnitude of ratings, flags and codes.
inline constexpr double kShortScaleLimit = 10;

/// Returns whether `value` is about 5, 10 or 100.
bool is_common_scale_max(double value);

size_t count_known_ids(const IdTable& known_ids, Cells cells);
size_t count_distinct_cells(std::vector<std::string_view> cells);
/// Counts the distinct non-empty cells in the sampled rows.
size_t count_distinct_cells(const Table& table, size_t column);
/// Returns whether no non-empty cell repeats in the sampled rows.
bool has_unique_cells(const Table& table, size_t column);

// These test the sampled rows, and tolerate a few outliers.
bool holds_numbers(const Table& table, size_t column);
bool holds_short_scale(const Table& table, size_t column);
/// Excludes Unix times, since ids may be large numbers too.
bool holds_date_strings(const Table& table, size_t column);
/// Tests for Unix times from 2001 to 2033.
bool holds_recent_unix_times(const Table& table, size_t column);
bool holds_fractions(const Table& table, size_t column);
/// Sorted in ascending order.
std::vector<double> sample_numbers(const Table& table, size_t column);
double find_max_number(const Table& table, size_t column);

// These scan beyond the sample, which is not representative of a sorted file.
std::vector<size_t> remove_constant_columns(const Table& table, std::vector<size_t> columns);
bool has_repeated_cell(const Table& table, size_t column);

/// Tests the sample for a statistically significant functional dependency of `column` on `key`, such as that
/// of a price on the item.
bool is_determined_by(const Table& table, size_t column, size_t key);
/// Tests whether `column` increases significantly often within runs of equal `key`, as a time or a rank does.
bool increases_within(const Table& table, size_t column, size_t key);

}  // namespace tpgr
