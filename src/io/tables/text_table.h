#pragma once

#include "io/tables/file_table.h"

namespace tpgr {

/// Delimited text. The separator, title rows and header are inferred from the first rows.
class TextTable final : public FileTable {
 public:
  class Reader final : public TextCursor<Reader> {
   public:
    Reader(const TextTable& table, size_t begin, size_t limit)
        : body_(table.body_.data()), rows_(table.body_.substr(begin), table.separator_, limit - begin) {
      table.file_.check_no_fault();
    }

    bool next() override { return rows_.next(); }
    size_t row_start() const override { return rows_.row_start() - body_; }
    size_t position() const override { return rows_.position() - body_; }

    size_t size() const override { return rows_.cells().size(); }
    void check(size_t min_cell_count, size_t width) const override { rows_.check(min_cell_count, width); }
    std::string_view cell(size_t column) const override { return rows_.cell(column); }

   private:
    const char* body_;
    RowReader rows_;
  };

  TextTable(TextFile file, const TableOptions& options);

  std::unique_ptr<RowCursor> open_cursor(size_t begin, size_t limit) const override {
    return std::make_unique<Reader>(*this, begin, limit);
  }

 private:
  std::string describe_format() const override;
  static std::vector<SampleRow> read_sample_rows(RowReader& reader);
  void choose_separator(const TableOptions& options);
  size_t count_title_rows(const TableOptions& options) const;
  /// Returns whether the first row differs from later rows as a header does. Throws InputError if ambiguous.
  bool infer_header(std::string_view hint) const;

  RowReader sampler_;  ///< Owns some of the cells in `header_` and `sample_`.
};

}  // namespace tpgr
