#include "io/tables/text_table.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <ranges>

#include "dataset/cells.h"
#include "dataset/limits.h"
#include "io/schema/column_names.h"
#include "tpgr/error.h"

namespace tpgr {
namespace {

constexpr size_t kMaxTitleRows = 50;
constexpr std::ptrdiff_t kMaxSampleBytes = 4 * kMaxRowBytes;

bool is_comment(Cells cells) {
  return cells[0].starts_with('#') || cells[0].starts_with('%') || cells[0].starts_with("//");
}

bool is_number_or_time(std::string_view cell) {
  return is_number(cell) || is_time(cell);
}

}  // namespace

TextTable::TextTable(TextFile file, const TableOptions& options)
    : FileTable(std::move(file)), sampler_(body_, separator_) {
  choose_separator(options);
  sampler_ = RowReader(body_, separator_);
  sample_ = read_sample_rows(sampler_);
  if (sample_.empty()) {
    file_.check_unchanged();
    width_ = 0;
    return;
  }
  if (static_cast<size_t>(sample_[0].end - sample_[0].start) > kMaxRowBytes) {
    file_.throw_error(
        sample_[0].start,
        fmt::format("the row is longer than {} bytes; check that the file is a table", kMaxRowBytes));
  }
  const auto drop_rows = [&](size_t count) {
    body_.remove_prefix(sample_[count - 1].end - body_.data());
    sample_.erase(sample_.begin(), sample_.begin() + count);
  };
  if (const size_t titles = count_title_rows(options); titles > 0) {
    notes_.push_back(fmt::format("{}: skipped {} title or comment row(s) at the top, starting with {}",
                                 file_.name(), titles, quote_excerpt(sample_[0].cells[0])));
    drop_rows(titles);
  }
  const bool is_inferred = options.header == "auto" && !options.is_known_header(sample_[0].cells);
  if (is_inferred ? !options.is_ragged && infer_header(options.header_hint) : options.header != "no") {
    if (is_inferred)
      notes_.push_back(fmt::format("{}: took the row that starts with {} for a header", file_.name(),
                                   quote_excerpt(sample_[0].cells[0])));
    header_ = sample_[0].cells;
    width_ = header_.size();
    drop_rows(1);
  }
}

std::vector<TextTable::SampleRow> TextTable::read_sample_rows(RowReader& reader) {
  std::vector<SampleRow> rows;
  const char* const start = reader.position();
  while (rows.size() < kSampleRows && reader.position() - start < kMaxSampleBytes && reader.next())
    rows.push_back({reader.row_start(), reader.position(), {std::from_range, reader.cells()}});
  return rows;
}

/// Chooses the separator that gives the most rows the same cell count. A separator that leaves quotes inside
/// cells has split quoted cells, so it loses ties to one that leaves none.
void TextTable::choose_separator(const TableOptions& options) {
  if (options.is_known_id) {
    RowReader line_reader(body_, kNoSeparator);
    const std::vector<SampleRow> lines = read_sample_rows(line_reader);
    const auto is_id = [&](const SampleRow& line) { return options.is_known_id(line.cells[0]); };
    if (!options.is_ragged && std::ranges::any_of(lines, is_id) &&
        2 * std::ranges::count_if(lines, is_id) >= std::ssize(lines))
      return;
  }
  size_t best_split_rows = 0;
  size_t best_modal_row_count = 0;
  size_t best_quote_count = 0;
  for (const Separator candidate : options.separators) {
    RowReader reader(body_.substr(0, kMaxSampleBytes), candidate);
    std::vector<SampleRow> rows = read_sample_rows(reader);
    const auto is_comment_row = [](const SampleRow& row) { return is_comment(row.cells); };
    if (!std::ranges::all_of(rows, is_comment_row)) std::erase_if(rows, is_comment_row);
    std::map<size_t, size_t, std::greater<>> rows_by_width;
    size_t split_rows = 0;
    size_t quote_count = 0;
    for (const SampleRow& row : rows) {
      for (const std::string_view cell : row.cells) quote_count += std::ranges::count(cell, '"');
      if (row.cells.size() < 2) continue;
      ++rows_by_width[row.cells.size()];
      ++split_rows;
    }
    if (split_rows == 0 || (2 * split_rows < rows.size() && !options.is_ragged)) continue;
    const auto [width, modal_row_count] =
        *std::ranges::max_element(rows_by_width, {}, [](auto& pair) { return pair.second; });

    // Spaces also occur inside cells, so they replace a comma only if it is the decimal comma of "1 2 3,5".
    const bool has_decimal_comma =
        separator_.text == "," && width_ == 2 && width > 2 && modal_row_count >= best_modal_row_count &&
        std::ranges::all_of(rows.begin() + (rows.size() > 1 ? 1 : 0), rows.end(), [](const SampleRow& row) {
          return row.cells.size() > 2 && is_number(row.cells[2]);
        });
    const bool removes_quotes =
        modal_row_count >= best_modal_row_count && quote_count == 0 && best_quote_count > 0;
    const bool splits_codes = options.is_ragged && candidate.text == " " &&
                              split_rows > 2 * best_split_rows &&
                              std::ranges::all_of(rows.back().cells, has_digit);
    if (removes_quotes || splits_codes ||
        (candidate.text == " " && best_modal_row_count > 0 ? has_decimal_comma
                                                           : modal_row_count > best_modal_row_count)) {
      separator_ = candidate;
      width_ = width;
      best_modal_row_count = modal_row_count;
      best_quote_count = quote_count;
      best_split_rows = split_rows;
    }
  }
}

size_t TextTable::count_title_rows(const TableOptions& options) const {
  // If the data rows have only numeric codes, a row with a word is a title.
  const auto is_code = [](std::string_view cell) { return has_digit(cell) || is_absent_cell(cell); };
  const bool has_only_codes =
      std::ranges::all_of(sample_ | std::views::drop(sample_.size() / 2),
                          [&](const SampleRow& row) { return std::ranges::all_of(row.cells, is_code); });
  const auto is_title = [&](Cells cells) {
    if (width_ == 1) return cells[0].starts_with("# ");
    if (cells[0].starts_with("sep=")) return true;  // Excel's separator directive.
    if (cells[0] == "#" || cells[0].starts_with("# ") || (is_comment(cells) && cells.size() != width_))
      return true;
    if (options.is_ragged) {
      // A data frame without column names has the header 0, 1, 2.
      const bool has_default_names =
          cells.size() > 2 && cells[0] == "0" && cells.back() == std::to_string(cells.size() - 1);
      return has_only_codes ? !std::ranges::all_of(cells, is_code) : has_default_names;
    }
    const bool is_single_cell = std::ranges::all_of(cells.subspan(1), &std::string_view::empty);
    return is_single_cell && !is_number(cells[0]) && (cells.size() == 1 || cells[0].contains(' '));
  };
  const size_t limit = std::min(sample_.size() - 1, kMaxTitleRows);
  // All rows above a known header are titles. The search stops at the first data row.
  for (size_t row = 0; row <= limit && width_ > 1; ++row) {
    const Cells cells = sample_[row].cells;
    if (options.is_known_header(cells) && (cells.size() == width_ || !(is_comment(cells) || is_title(cells))))
      return row;
    if (cells.size() == width_ && !is_title(cells) && separator_.text != " " &&
        std::ranges::any_of(cells, is_number))
      break;
  }
  size_t titles = 0;
  while (titles < limit && is_title(sample_[titles].cells)) ++titles;
  return titles;
}

bool TextTable::infer_header(std::string_view hint) const {
  const Cells first = sample_[0].cells;
  if (width_ == 1 || std::ranges::any_of(first, is_number_or_time) ||
      std::ranges::any_of(first, is_null_literal))
    return false;

  for (size_t column = 0; column < first.size(); ++column) {
    if (std::ranges::count(get_sample(column), first[column]) > 1) return false;
  }

  constexpr size_t kMinEvidenceRows = 5;
  const bool has_only_words = !std::ranges::any_of(first, has_digit);
  bool is_ambiguous = has_only_words && first.size() > 1 &&
                      (match_name(first[0], Role::kUser) == NameMatch::kExact ||
                       match_name(first[1], Role::kItem) == NameMatch::kExact);
  for (size_t column = 0; column < first.size(); ++column) {
    if (first[column].empty()) continue;
    const std::vector<std::string_view> cells = get_sample(column);
    const Cells below = Cells(cells).subspan(1);
    if (below.empty()) continue;
    const bool has_numbers_below = std::ranges::all_of(below, is_number_or_time);
    if (!has_numbers_below && (has_digit(first[column]) || !std::ranges::all_of(below, has_digit))) continue;
    // After the two id columns, a word above numbers cannot be data.
    if (has_numbers_below && column >= 2) return true;
    if (below.size() >= kMinEvidenceRows && has_only_words) return true;
    is_ambiguous |= has_numbers_below;
  }
  if (is_ambiguous)
    file_.throw_error(sample_[0].start, fmt::format("cannot tell whether this row is a header; {}", hint));
  return false;
}

std::string TextTable::describe_format() const {
  return fmt::format("{}, {}", width_ == 1 ? "one column" : fmt::format("{}-separated", separator_.name),
                     header_.empty() ? "no header" : "with a header");
}

}  // namespace tpgr
