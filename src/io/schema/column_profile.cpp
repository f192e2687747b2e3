#include "io/schema/column_profile.h"

#include <algorithm>
#include <cmath>
#include <map>

#include "dataset/id_table.h"

namespace tpgr {
namespace {

constexpr double kSignificanceLevel = 1e-3;

std::optional<double> parse_any_number(std::string_view cell) {
  if (const std::optional<bool> truth = parse_boolean(cell)) return *truth ? 1 : 0;
  return parse_localized_number(cell, DecimalSeparator::kPoint).or_else([&] {
    return parse_localized_number(cell, DecimalSeparator::kComma);
  });
}

/// Returns whether at least 90% of the sampled cells are numbers that satisfy `predicate`.
bool holds_numbers_that(const Table& table, size_t column, bool (*predicate)(double)) {
  std::vector<std::string_view> cells = table.get_sample(column);
  std::erase_if(cells, is_null_literal);
  const size_t count = std::ranges::count_if(cells, [&](std::string_view cell) {
    return parse_any_number(cell).transform(predicate).value_or(false);
  });
  return count > 0 && 10 * count >= 9 * cells.size();
}

std::map<std::string_view, size_t> count_cells(const Table& table, size_t column) {
  std::map<std::string_view, size_t> counts;
  for (const std::string_view cell : table.get_sample(column)) ++counts[cell];
  return counts;
}

}  // namespace

bool is_common_scale_max(double value) {
  return (value > 4 && value <= 5) || (value > 9 && value <= kShortScaleLimit) || value == 100;
}

bool holds_numbers(const Table& table, size_t column) {
  std::vector<std::string_view> cells = table.get_sample(column);
  std::erase_if(cells, is_null_literal);
  return is_majority(cells, is_number);
}

bool holds_short_scale(const Table& table, size_t column) {
  return holds_numbers_that(table, column,
                            [](double number) { return std::abs(number) <= kShortScaleLimit; });
}

bool holds_date_strings(const Table& table, size_t column) {
  return is_majority(table.get_sample(column), [](std::string_view cell) {
    // An id such as 1-2-3 has no year.
    return !is_number(cell) && is_time(cell) &&
           (try_parse_time(cell, "") || cell.contains('/') || cell.contains("20"));
  });
}

bool holds_recent_unix_times(const Table& table, size_t column) {
  return holds_numbers_that(table, column, [](double number) {
    return to_unix_seconds(number) >= 1e9 && to_unix_seconds(number) < 2e9;
  });
}

bool holds_fractions(const Table& table, size_t column) {
  const auto has_fraction = [](double number) { return number != std::floor(number); };
  return holds_numbers(table, column) && std::ranges::any_of(sample_numbers(table, column), has_fraction);
}

std::vector<double> sample_numbers(const Table& table, size_t column) {
  std::vector<double> numbers;
  for (const std::string_view cell : table.get_sample(column)) {
    if (const std::optional<double> number = parse_any_number(cell)) numbers.push_back(*number);
  }
  std::ranges::sort(numbers);
  return numbers;
}

double find_max_number(const Table& table, size_t column) {
  const std::vector<double> numbers = sample_numbers(table, column);
  return numbers.empty() ? -INFINITY : numbers.back();
}

std::vector<size_t> remove_constant_columns(const Table& table, std::vector<size_t> columns) {
  std::map<size_t, std::string_view> constants;
  for (const size_t column : columns) {
    if (const auto counts = count_cells(table, column); counts.size() == 1)
      constants[column] = counts.begin()->first;
  }
  if (constants.empty()) return columns;
  table.any_row([&](const Row& row) {
    std::erase_if(constants, [&](const auto& entry) {
      const std::string_view cell = trim(row.cell(entry.first));
      return !cell.empty() && cell != entry.second;
    });
    return constants.empty();
  });
  std::erase_if(columns, [&](size_t column) { return constants.contains(column); });
  return columns;
}

bool has_repeated_cell(const Table& table, size_t column) {
  constexpr size_t kMaxScannedRows = 1 << 20;
  IdTable cells;
  size_t row_count = 0;
  table.any_row([&](const Row& row) {
    return cells.intern(row.cell(column)) != row_count++ || row_count == kMaxScannedRows;
  });
  return cells.size() < row_count;
}

bool is_determined_by(const Table& table, size_t column, size_t key) {
  const std::vector<std::string_view> cells = table.get_aligned_sample(column);
  const std::vector<std::string_view> keys = table.get_aligned_sample(key);
  const auto counts = count_cells(table, column);
  const auto cell_count = static_cast<double>(table.get_sample(column).size());
  std::map<std::string_view, std::string_view> cell_by_key;
  double probability = 1;  // That independent cells would agree as often (the p-value).
  for (size_t row = 0; row < keys.size(); ++row) {
    if (cells[row].empty() || keys[row].empty()) continue;
    const auto [entry, is_new] = cell_by_key.emplace(keys[row], cells[row]);
    if (entry->second != cells[row]) return false;
    if (!is_new) probability *= counts.at(cells[row]) / cell_count;
  }
  return probability < kSignificanceLevel;
}

bool increases_within(const Table& table, size_t column, size_t key) {
  const std::vector<std::string_view> cells = table.get_aligned_sample(column);
  const std::vector<std::string_view> keys = table.get_aligned_sample(key);
  double probability = 1;
  for (size_t row = 1; row < keys.size(); ++row) {
    if (keys[row] != keys[row - 1]) continue;
    if (parse_any_number(cells[row]) <= parse_any_number(cells[row - 1])) return false;
    probability /= 2;
  }
  return probability < kSignificanceLevel;
}

}  // namespace tpgr
