#include "io/tables/row_reader.h"

#include <fmt/core.h>

#include <bit>
#include <cstring>
#include <utility>

#include "dataset/limits.h"
#include "kernels/scanning.h"
#include "tpgr/error.h"

namespace tpgr {
namespace {

constexpr size_t kMaxSimpleRowBytes = 512;

/// Returns the first `delimiter` or line break, or `end`. Uses SWAR: cells are too short to amortize memchr.
inline const char* find_delimiter_or_newline(const char* at, const char* end, char delimiter) {
  constexpr std::uint64_t kOnes = 0x0101010101010101;
  for (std::uint64_t word = 0; end - at >= 8; at += 8) {
    std::memcpy(&word, at, 8);
    const auto matches = [word](char byte) {
      const std::uint64_t difference = word ^ (kOnes * byte);
      return (difference - kOnes) & ~difference & (kOnes << 7);
    };
    const std::uint64_t found = matches(delimiter) | matches('\n') | matches('\r');
    if (found != 0) return at + std::countr_zero(found) / 8;
  }
  while (at != end && *at != delimiter && *at != '\n' && *at != '\r') ++at;
  return at;
}

/// Returns the index of the first quote that is not doubled.
size_t find_closing_quote(std::string_view text) {
  size_t at = text.find('"');
  while (at != std::string_view::npos && text.substr(at).starts_with("\"\"")) at = text.find('"', at + 2);
  return at;
}

}  // namespace

inline const char* RowReader::skip_padding(const char* at) const {
  while (at != end_ && is_padding(*at)) ++at;
  return at;
}

inline bool RowReader::ends_cell(const char* at) const {
  return ends_row(at) || std::string_view(at, end_).starts_with(separator_.text);
}

inline std::string_view RowReader::read_plain_cell() {
  const char* const begin = position_;
  const char* end = find_delimiter_or_newline(begin, end_, separator_.text[0]);
  while (separator_.text.size() > 1 && !ends_cell(end))
    end = find_delimiter_or_newline(end + 1, end_, separator_.text[0]);
  position_ = end;
  while (end != begin && is_padding(end[-1])) --end;
  return {begin, end};
}

std::string_view RowReader::read_quoted_cell() {
  const std::string_view rest = std::string_view(position_ + 1, end_).substr(0, kMaxRowBytes);
  const std::string_view content = rest.substr(0, find_closing_quote(rest));
  const bool found = content.size() < rest.size();
  const char* const content_end = content.data() + content.size();
  const bool spans_lines = find_delimiter_or_newline(content.data(), content_end, '\n') != content_end;
  const bool spans_rows = separator_.allows_stray_quotes && spans_lines && content.contains(separator_.text);
  if (found && !spans_rows) {
    const char* const after = ends_cell(content_end + 1) ? content_end + 1 : skip_padding(content_end + 1);
    if (ends_cell(after)) {
      position_ = after;
      return unescape_quotes(content);
    }
  }
  // Quotes around part of a cell are ordinary text, as in: "Weird Al" Yankovic.
  has_unclosed_quote_ |= !separator_.allows_stray_quotes && (!found || spans_lines);
  return read_plain_cell();
}

std::string_view RowReader::unescape_quotes(std::string_view content) {
  if (!content.contains('"')) return content;
  std::string& text = rewritten_cells_.emplace_front();
  for (size_t at = 0; at < content.size(); at += content[at] == '"' ? 2 : 1) text += content[at];
  return text;
}

inline void RowReader::skip_line_break() {
  if (position_ != end_ && *position_ == '\r') ++position_;
  if (position_ != end_ && *position_ == '\n') ++position_;
}

void RowReader::scan_special_bytes() {
  scan_start_ = position_;
  scanned_bytes_ = std::min<size_t>(kScanBytes, (end_ - position_) / 64 * 64);
  next_scan_ = scanned_bytes_ == kScanBytes ? position_ + kScanBytes - kMaxSimpleRowBytes : end_;
  kernels::find_delimiters({position_, scanned_bytes_}, separator_.text[0], special_byte_bits_.data());
  special_byte_bits_[scanned_bytes_ / 64] = 0;
}

inline bool RowReader::try_read_simple_row() {
  const char separator = separator_.text[0];
  if (separator_.text.size() > 1 || separator == ' ') return false;
  if (position_ >= next_scan_) scan_special_bytes();
  cells_.clear();
  const char* cell = position_;
  const size_t start = position_ - scan_start_;
  const size_t limit = std::min(scanned_bytes_, start + kMaxSimpleRowBytes);
  // A 64-bit load at byte granularity yields at least this many bits from any bit offset.
  constexpr size_t kStep = 56;
  for (size_t first = start; first < limit; first += kStep) {
    std::uint64_t bits = 0;
    std::memcpy(&bits, reinterpret_cast<const char*>(special_byte_bits_.data()) + first / 8, sizeof bits);
    for (bits = bits >> first % 8 & ((std::uint64_t{1} << kStep) - 1); bits != 0; bits &= bits - 1) {
      const char* const at = scan_start_ + first + std::countr_zero(bits);
      if (*at == separator) {
        cells_.emplace_back(cell, at);
        cell = at + 1;
      } else if (*at == '\n' || *at == '\r') {
        if (at - position_ == std::ssize(cells_)) return false;
        cells_.emplace_back(cell, at);
        row_start_ = std::exchange(position_, at);
        has_unclosed_quote_ = false;
        skip_line_break();
        return true;
      } else if (at == cell || ends_row(at + 1) || at[1] == separator) {
        return false;
      }
    }
  }
  return false;
}

bool RowReader::read_row() {
  row_start_ = position_;
  has_unclosed_quote_ = false;
  cells_.clear();
  size_t content = 0;
  for (;; position_ += separator_.text.size()) {
    position_ = skip_padding(position_);
    const std::string_view cell =
        position_ != end_ && *position_ == '"' ? read_quoted_cell() : read_plain_cell();
    content += cell.size();
    if (cells_.size() <= kMaxRowBytes) cells_.emplace_back(cell.data(), cell.size());
    if (ends_row(position_)) break;
  }
  if (separator_.text[0] == ' ' && cells_.back().empty()) cells_.pop_back();
  skip_line_break();
  return content > 0;
}

bool RowReader::next() {
  while (position_ < last_start_) {
    if (try_read_simple_row() || read_row()) return true;
  }
  return false;
}

void RowReader::check_slow_path(size_t min_cell_count, size_t width) const {
  if (has_unclosed_quote_) throw InputError("a quote is not closed");
  if (static_cast<size_t>(position_ - row_start_) > kMaxRowBytes)
    throw InputError(fmt::format("the row is longer than {} bytes", kMaxRowBytes));
  if (cells_.size() < min_cell_count)
    throw InputError(fmt::format("{} cell(s) where the table has {}", cells_.size(), width));
  for (size_t column = width; column < cells_.size(); ++column) {
    if (cells_[column].empty()) continue;
    throw InputError(
        fmt::format("{} cells where the table has {} (a cell that holds the separator needs quotes)",
                    cells_.size(), width));
  }
}

}  // namespace tpgr
