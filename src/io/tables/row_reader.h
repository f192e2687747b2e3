#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <forward_list>
#include <string>
#include <string_view>
#include <vector>

#include "base/types.h"
#include "dataset/cells.h"

namespace tpgr {

struct Separator {
  std::string_view text;
  std::string_view name;
  /// Whether files with this separator are often unquoted, so that an unmatched quote is ordinary text.
  bool allows_stray_quotes = false;
};

inline constexpr Separator kDoubleColons{"::", "::", true};
inline constexpr Separator kTabs{"\t", "tab", true};
inline constexpr Separator kSemicolons{";", "semicolon"};
inline constexpr Separator kCommas{",", "comma"};
inline constexpr Separator kPipes{"|", "pipe"};
inline constexpr Separator kSpaces{" ", "spaces"};
/// One cell per line, since text has no NUL byte.
inline constexpr Separator kNoSeparator{{"\0", 1}, "none"};

/// A CSV tokenizer. Cells exclude quotes and padding, and stay valid while the text and the reader exist.
class RowReader {
 public:
  /// Reads the rows that start within the first `length` bytes. The last row may end beyond them.
  RowReader(std::string_view text, Separator separator, size_t length = std::string_view::npos)
      : separator_(separator),
        position_(text.data()),
        last_start_(text.data() + std::min(length, text.size())),
        end_(text.data() + text.size()) {}

  /// Advances to the next non-empty row, and returns false at the end.
  bool next();
  Cells cells() const { return cells_; }
  /// Empty past the row's last cell.
  std::string_view cell(size_t column) const { return column < cells_.size() ? cells_[column] : ""; }
  /// Throws InputError, without a location, if the row is malformed, has fewer than `min_cell_count` cells,
  /// or has a non-empty cell beyond `width`.
  void check(size_t min_cell_count, size_t width) const {
    if (has_unclosed_quote_ || cells_.size() != width || position_ - row_start_ > kLongRowBytes)
      check_slow_path(min_cell_count, width);
  }
  const char* row_start() const { return row_start_; }
  /// The position after the current row.
  const char* position() const { return position_; }

 private:
  static constexpr std::ptrdiff_t kLongRowBytes = 1024;
  static constexpr size_t kScanBytes = 8192;

  void check_slow_path(size_t min_cell_count, size_t width) const;
  /// Fills `special_byte_bits_` for the next kScanBytes.
  void scan_special_bytes();
  /// The fast path for short, non-empty rows without quotes or padding. For any other row, it returns false
  /// and does not advance.
  bool try_read_simple_row();
  void skip_line_break();
  /// Returns whether any cell is non-empty.
  bool read_row();
  std::string_view read_plain_cell();
  std::string_view read_quoted_cell();
  std::string_view unescape_quotes(std::string_view content);
  const char* skip_padding(const char* at) const;
  bool is_padding(char byte) const { return byte == ' ' || (byte == '\t' && separator_.text[0] != '\t'); }
  bool ends_row(const char* at) const { return at == end_ || *at == '\n' || *at == '\r'; }
  bool ends_cell(const char* at) const;

  Separator separator_;
  const char* position_;
  const char* last_start_;
  const char* end_;
  const char* row_start_ = nullptr;
  bool has_unclosed_quote_ = false;
  std::vector<std::string_view> cells_;
  std::forward_list<std::string> rewritten_cells_;
  /// One bit per scanned byte, set for separators, quotes, spaces and control bytes. Ends with a zero word.
  std::array<std::uint64_t, kScanBytes / 64 + 1> special_byte_bits_{};
  const char* scan_start_ = position_;
  const char* next_scan_ = position_;
  size_t scanned_bytes_ = 0;
};

}  // namespace tpgr
