#pragma once

#include <optional>

#include "dataset/id_table.h"
#include "io/formats/json_object.h"
#include "io/tables/file_table.h"

namespace tpgr {

/// JSON Lines, or a JSON array of objects. The keys are the header, in order of first appearance.
class JsonTable final : public FileTable {
 public:
  class Reader final : public RowCursor {
   public:
    Reader(const JsonTable& table, size_t begin, size_t limit)
        : table_(&table), position_(begin), limit_(limit) {
      table.file_.check_no_fault();
    }

    bool next() override;
    size_t row_start() const override { return row_start_; }
    size_t position() const override { return position_; }

    size_t size() const override { return table_->width(); }
    void check(size_t min_cell_count, size_t width) const override;
    /// Joins the elements of a list. Returns an empty cell for an object.
    std::string_view cell(size_t column) const override;
    /// Throws InputError for a list or an object, as do the other typed accessors.
    std::string_view id(size_t column) const override;
    float value(size_t column, DecimalSeparator decimal, std::string_view noun) const override;
    double time(size_t column, const std::string& format) const { return parse_time(id(column), format); }
    bool is_missing(size_t column) const { return id(column).empty(); }
    static std::uint32_t key(size_t /*column*/) { return kNone; }

   private:
    friend class JsonTable;

    void assign_fields();

    const JsonTable* table_;
    size_t row_start_ = 0;
    size_t position_;
    size_t limit_;
    JsonObject object_;
    std::vector<JsonObject::Field> cells_;  ///< One per column.
    std::string error_;                     ///< Empty if the row is well formed.
    mutable std::forward_list<std::string> rewritten_cells_;
  };

  static bool matches_format(std::string_view text);

  JsonTable(TextFile file, const TableOptions& options);

  bool is_ordered() const override { return false; }
  size_t find_chunk_end(size_t position) const override;
  std::unique_ptr<RowCursor> open_cursor(size_t begin, size_t limit) const override {
    return std::make_unique<Reader>(*this, begin, limit);
  }

 private:
  struct Keys {
    void add(std::string_view key, size_t width);

    IdTable names;
    std::vector<size_t> starts{0};  ///< The first column of each key, followed by the column count.
  };

  std::string describe_format() const override { return is_json_lines_ ? "JSON Lines" : "JSON objects"; }
  void find_body();
  bool needs_flattening(const TableOptions& options) const;
  /// Skips whitespace and, in an array, commas.
  size_t find_row_start(size_t position) const;
  size_t find_row_end(size_t start) const;
  Keys collect_keys(size_t begin, size_t limit) const;
  Keys collect_all_keys() const;
  void set_keys(Keys keys);
  void read_sample();

  char list_delimiter_;
  bool is_json_lines_ = true;
  bool flattens_ = false;
  char line_terminator_ = '\n';
  Keys keys_;
  std::vector<std::string> column_names_;
  Reader sampler_;  ///< Owns some of the cells in `sample_`.
};

}  // namespace tpgr
