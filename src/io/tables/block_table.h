#pragma once

#include "io/tables/file_table.h"

namespace tpgr {

/// The Netflix Prize format: a line such as "17:" names the movie of the "user,rating,date" rows below it.
/// The movie is exposed as column 1.
class BlockTable final : public FileTable {
  struct BlockHeader {
    const char* line;
    std::string_view movie;
  };

 public:
  class Reader final : public TextCursor<Reader> {
   public:
    Reader(const BlockTable& table, size_t begin, size_t limit);

    bool next() override;
    size_t row_start() const override { return rows_.row_start() - body_; }
    size_t position() const override { return rows_.position() - body_; }

    size_t size() const override { return rows_.cells().size() + 1; }
    void check(size_t min_cell_count, size_t width) const override {
      rows_.check(min_cell_count - 1, width - 1);
    }
    std::string_view cell(size_t column) const override {
      return column == 1 ? block_header_->movie : rows_.cell(column == 0 ? 0 : column - 1);
    }

   private:
    const char* body_;
    RowReader rows_;
    const BlockHeader* block_header_;  ///< The last header at or before the current row.
  };

  static bool matches_format(std::string_view text);

  explicit BlockTable(TextFile file);

  std::unique_ptr<RowCursor> open_cursor(size_t begin, size_t limit) const override {
    return std::make_unique<Reader>(*this, begin, limit);
  }

 private:
  std::string describe_format() const override { return "per-movie blocks"; }
  std::vector<BlockHeader> find_block_headers();

  std::vector<BlockHeader> block_headers_;  ///< In file order, with a sentinel at the end of the text.
  Reader sampler_;                          ///< Owns some of the cells in `sample_`.
};

}  // namespace tpgr
