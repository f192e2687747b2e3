#include "io/tables/memory_table.h"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <ctime>
#include <utility>

#include "dataset/limits.h"
#include "io/formats/text_file.h"
#include "io/tables/column_cells.h"

namespace tpgr {
namespace {

constexpr size_t kPageBytes = 32 << 10;
constexpr size_t kMaxFormattedBytes = 48;

/// Returns whether `number` is an integer that no other integer rounds to.
template <class Real>
bool is_exact_integer(Real number) {
  constexpr auto kLimit = static_cast<Real>(std::int64_t{1} << std::numeric_limits<Real>::digits);
  return std::abs(number) < kLimit && number == static_cast<Real>(static_cast<std::int64_t>(number));
}

char* write_time(char* out, double seconds) {
  const auto whole = static_cast<std::time_t>(std::floor(std::clamp(seconds, -1e15, 1e15)));
  std::tm parts{};
  gmtime_r(&whole, &parts);
  return out + std::strftime(out, kMaxFormattedBytes, whole % 86'400 == 0 ? "%F" : "%F %T", &parts);
}

template <class Cell>
char* write_scalar(char* out, const Cell& cell) {
  if constexpr (std::is_same_v<Cell, UnixTime>) {
    return write_time(out, cell.seconds);
  } else if constexpr (std::is_floating_point_v<Cell>) {
    return is_exact_integer(cell) ? write_scalar(out, static_cast<std::int64_t>(cell))
                                  : fmt::format_to(out, "{}", cell);
  } else {
    return std::to_chars(out, out + kMaxFormattedBytes, cell).ptr;
  }
}

bool is_text_column(const Column& column) {
  return std::holds_alternative<std::span<const std::string_view>>(column.cells) ||
         std::holds_alternative<std::span<const std::string>>(column.cells);
}

}  // namespace

std::string_view MemoryTable::Reader::format_cell(const Column& column, size_t row) const {
  return visit_cell(column, row, [&]<class Cell>(const Cell& cell) -> std::string_view {
    if constexpr (std::is_same_v<Cell, std::string_view>) {
      return cell;
    } else if constexpr (std::is_same_v<Cell, bool>) {
      return cell ? "True" : "False";
    } else if constexpr (std::is_same_v<Cell, Column::Unreadable>) {
      return "";
    } else {
      if (free_space_.size() < kMaxFormattedBytes)
        free_space_ = {pages_.emplace_back(std::make_unique_for_overwrite<char[]>(kPageBytes)).get(),
                       kPageBytes};
      const std::string_view text(free_space_.data(), write_scalar(free_space_.data(), cell));
      free_space_ = free_space_.subspan(text.size());
      return text;
    }
  });
}

std::string_view MemoryTable::Reader::get_valid_text(const Column& cells, size_t column) const {
  const auto name = [&] { return quote_excerpt(table_->get_column_name(column)); };
  if (const auto* unreadable = std::get_if<Column::Unreadable>(&cells.cells)) {
    throw FatalCellError(
        fmt::format("column {} holds {}; convert it to numbers or text", name(), unreadable->type));
  }
  const std::string_view text = format_cell(cells, row_start());
  if (!is_text_column(cells)) return text;
  if (text.size() > kMaxRowBytes)
    throw InputError(fmt::format("column {} is longer than {} bytes", name(), kMaxRowBytes));
  const auto is_ascii = [](unsigned char byte) { return byte > 0 && byte < 0x80; };
  if (!std::ranges::all_of(text, is_ascii) && !is_text(text))
    throw InputError(fmt::format("column {} is not UTF-8 text without zero bytes", name()));
  return text;
}

bool MemoryTable::Reader::is_missing(size_t column) const {
  return is_cell_missing(table_->column(column), row_start());
}

std::uint32_t MemoryTable::Reader::key(size_t column) const {
  const Column& cells = table_->column(column);
  if (is_masked(cells, row_start())) return kNone;
  return visit_cell(cells, row_start(), []<class Cell>(const Cell& cell) -> std::uint32_t {
    if constexpr (std::is_integral_v<Cell> && !std::is_same_v<Cell, bool>) {
      if (std::in_range<std::uint32_t>(cell)) return cell;
    }
    return kNone;
  });
}

inline const Column& MemoryTable::Reader::require_cell(size_t column) const {
  if (is_missing(column))
    throw InputError(
        fmt::format("column {} has a missing value", quote_excerpt(table_->get_column_name(column))));
  return table_->column(column);
}

std::string_view MemoryTable::Reader::cell(size_t column) const {
  return is_missing(column) ? "" : get_valid_text(table_->column(column), column);
}

void MemoryTable::Reader::throw_invalid_id(size_t column, std::string_view reason) const {
  throw FatalCellError(fmt::format("column {} holds {}, which is {}; give ids as integers or text",
                                   quote_excerpt(table_->get_column_name(column)), cell(column), reason));
}

std::string_view MemoryTable::Reader::id(size_t column) const {
  const Column& cells = require_cell(column);
  visit_cell(cells, row_start(), [&]<class Cell>(const Cell& cell) {
    if constexpr (std::is_same_v<Cell, bool> || std::is_same_v<Cell, UnixTime>) {
      throw_invalid_id(column, "no id");
    } else if constexpr (std::is_floating_point_v<Cell>) {
      if (!is_exact_integer(cell))
        throw_invalid_id(column,
                         cell == std::floor(cell) ? "too large for a float to hold exactly" : "not whole");
    }
  });
  return get_valid_text(cells, column);
}

float MemoryTable::Reader::value(size_t column, DecimalSeparator decimal, std::string_view noun) const {
  const Column& cells = table_->column(column);
  const double number = get_number(cells, row_start());
  if (std::abs(number) <= kMaxValue && !is_masked(cells, row_start())) return static_cast<float>(number);
  return parse_value(trim(get_valid_text(require_cell(column), column)), decimal, noun);
}

double MemoryTable::Reader::time(size_t column, const std::string& format) const {
  const Column& cells = require_cell(column);
  if (const auto* times = std::get_if<Column::Times>(&cells.cells))
    return round_to_microsecond(times->unix_seconds[row_start()]);
  const double number = get_number(cells, row_start());
  if (format.empty() && std::isfinite(number) && !std::holds_alternative<std::span<const bool>>(cells.cells))
    return to_unix_seconds(number);
  return parse_time(trim(cell(column)), format);
}

MemoryTable::MemoryTable(Source source) : source_(std::move(source)), sampler_(*this, 0, 0) {
  const std::vector<std::string>& names = source_.frame()->names;
  width_ = names.size();
  columns_.resize(width_);
  samples_.resize(width_);
  if (!std::ranges::all_of(names, is_text)) throw_error("a column's name is not UTF-8 text; rename it");
  if (!std::ranges::all_of(names, &std::string::empty))
    std::ranges::transform(names, std::back_inserter(header_), trim);
}

Column MemoryTable::fetch_column(size_t column, size_t rows) const {
  Column cells = source_.frame()->fetch(column, rows);
  if (get_column_length(cells).value_or(rows) < rows ||
      (!cells.missing.empty() && cells.missing.size() < rows)) {
    throw_error("column {} has fewer than {} rows; give columns of one length",
                quote_excerpt(get_column_name(column)), rows);
  }
  return cells;
}

std::vector<std::string_view> MemoryTable::get_aligned_sample(size_t column) const {
  if (column >= width_) return {};
  if (!samples_[column]) {
    const size_t rows = std::min(end(), kSampleRows);
    Sample sample{fetch_column(column, rows)};
    for (size_t row = 0; row < rows; ++row) {
      const std::string_view cell =
          is_cell_missing(sample.column, row) ? "" : trim(sampler_.format_cell(sample.column, row));
      sample.cells.push_back(is_text(cell) ? cell : "");
    }
    samples_[column] = std::move(sample);
  }
  return samples_[column]->cells;
}

bool MemoryTable::is_readable(size_t column) const {
  return get_column_length(this->column(column)).has_value();
}

bool MemoryTable::holds_text(size_t column) const {
  return is_text_column(this->column(column));
}

}  // namespace tpgr
