// The interface to tabular input in files or in memory. It assigns no meaning to the columns.
#pragma once

#include <fmt/core.h>

#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "dataset/cells.h"
#include "io/tables/row_reader.h"
#include "io/tables/times.h"
#include "tpgr/source.h"

namespace tpgr {

/// The number of leading rows used to infer a table's format and schema.
inline constexpr size_t kSampleRows = 500;

/// Controls the format detection of a file.
struct TableOptions {
  /// Candidates in order of preference. If none matches, each line is one cell.
  std::vector<Separator> separators;
  /// Returns whether a row has column names that the caller recognizes.
  std::function<bool(Cells)> is_known_header;
  /// "yes", "no" or "auto", which also detects a header of unknown names by comparing it with later rows.
  std::string_view header = "auto";
  /// Appended to the error about an ambiguous header.
  std::string header_hint;
  /// Joins the elements of a JSON list into one cell. With 0, each element gets its own column.
  char list_delimiter = '|';
  /// Whether rows may have any length and content. A header then needs known names.
  bool is_ragged = false;
  /// Decides whether to flatten JSON objects, given the first row's scalar keys and its flattened keys.
  std::function<bool(Cells, Cells)> needs_nested_keys;
  /// If at least half of the lines satisfy it, lines are not split, since an id may contain a separator.
  std::function<bool(std::string_view)> is_known_id;
};

/// The current row of a cursor. Its functions throw InputError without a location.
class Row {
 public:
  virtual size_t size() const = 0;
  /// See RowReader::check.
  virtual void check(size_t min_cell_count, size_t width) const = 0;
  /// Returns the cell as text, which is empty if it is missing.
  virtual std::string_view cell(size_t column) const = 0;
  /// The caller must validate the result with `check_id`.
  virtual std::string_view id(size_t column) const = 0;
  /// See `parse_value`.
  virtual float value(size_t column, DecimalSeparator decimal, std::string_view column_name) const = 0;

  std::string_view get_item_id(size_t column) const {
    const std::string_view text = id(column);
    check_id(text, "item");
    return text;
  }

 protected:
  ~Row() = default;
};

/// Iterates over the rows that start in a range of positions. The last row may end beyond the range.
class RowCursor : public Row {
 public:
  RowCursor() = default;
  RowCursor(RowCursor&&) = default;
  RowCursor& operator=(RowCursor&&) = default;
  virtual ~RowCursor() = default;

  /// Advances to the next row, and returns false at the end.
  virtual bool next() = 0;
  virtual size_t row_start() const = 0;
  /// The position after the current row.
  virtual size_t position() const = 0;
};

/// Implements the typed accessors of a cursor whose cells are all text. `Derived` must be final, so that the
/// calls to its `cell` are devirtualized.
template <class Derived>
class TextCursor : public RowCursor {
 public:
  std::string_view id(size_t column) const final { return static_cast<const Derived&>(*this).cell(column); }
  float value(size_t column, DecimalSeparator decimal, std::string_view column_name) const final {
    return parse_value(id(column), decimal, column_name);
  }
  double time(size_t column, const std::string& format) const { return parse_time(id(column), format); }
  bool is_missing(size_t column) const { return id(column).empty(); }
  static std::uint32_t key(size_t /*column*/) { return kNone; }
};

class Table {
 public:
  Table() = default;
  Table(const Table&) = delete;
  Table& operator=(const Table&) = delete;
  virtual ~Table() = default;

  virtual const std::string& name() const = 0;
  /// Zero for an empty file.
  size_t width() const { return width_; }
  /// Empty if there is no header.
  Cells header() const { return header_; }
  Separator separator() const { return separator_; }
  const std::vector<std::string>& notes() const { return notes_; }
  /// Returns the name and the format, such as "log.gz: gzip, comma-separated, with a header".
  virtual std::string describe() const { return name() + ": columns in memory"; }
  /// Returns an empty string if the header does not name the column.
  std::string_view get_header_name(size_t column) const {
    return column < header_.size() ? header_[column] : "";
  }
  /// Falls back to the 1-based column number.
  std::string get_column_name(size_t column) const;
  /// Returns the column's cells in the first kSampleRows rows. Equal indices refer to the same row.
  virtual std::vector<std::string_view> get_aligned_sample(size_t column) const = 0;
  /// Omits empty cells.
  std::vector<std::string_view> get_sample(size_t column) const;
  virtual bool is_readable(size_t /*column*/) const { return true; }
  /// False if the column order is arbitrary, as in JSON.
  virtual bool is_ordered() const { return true; }
  /// The exclusive upper bound of the integer ids that IdBatch may cache by value.
  virtual size_t key_limit() const { return 0; }

  /// The end position. Positions count bytes in a file, and rows in memory.
  virtual size_t end() const = 0;
  /// Returns a row start about one chunk after `position`. In a file, it may fall inside a quoted cell.
  virtual size_t find_chunk_end(size_t position) const = 0;
  virtual std::string format_location(size_t position) const = 0;
  /// Cells stay valid while both the table and the cursor exist.
  virtual std::unique_ptr<RowCursor> open_cursor(size_t begin, size_t limit) const = 0;

  /// Calls `visit` for each row below the header, until it returns false.
  void scan_rows(const std::function<bool(const RowCursor&)>& visit) const;
  /// Validates and processes each row, and adds the location to any InputError.
  void for_each_row(const std::function<void(const Row&)>& process_row) const;
  /// Treats a malformed row, or one for which `process_row` throws, as a bad row; see BadRows.
  void for_each_row(const std::function<void(const Row&)>& process_row, bool skip_bad_rows,
                    std::vector<std::string>& notes) const;
  /// Returns whether `predicate` holds for any well-formed row.
  bool any_row(const std::function<bool(const Row&)>& predicate) const;
  /// Throws an InputError that starts with the table's name.
  [[noreturn]] void throw_error(std::string_view message) const;
  template <class First, class... Rest>
  [[noreturn]] void throw_error(fmt::format_string<First, Rest...> format, First&& first,
                                Rest&&... rest) const {
    throw_error(fmt::format(format, std::forward<First>(first), std::forward<Rest>(rest)...));
  }
  /// Throws InputError if there are more than kMaxColumns columns.
  void check_width() const;

 protected:
  /// Throws InputError if a mapped file has changed since it was opened.
  virtual void check_unchanged() const {}

  size_t width_ = 1;
  std::vector<std::string_view> header_;
  Separator separator_ = kNoSeparator;
  std::vector<std::string> notes_;
};

/// `parquet_role` is the `role` of `resolve_parquet`.
std::unique_ptr<const Table> open_table(const Source& source, const TableOptions& options,
                                        const std::string& parquet_role = "items");

}  // namespace tpgr
