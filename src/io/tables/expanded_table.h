#pragma once

#include <forward_list>
#include <functional>

#include "io/tables/table.h"

namespace tpgr {

/// A view that expands each row of another table into any number of rows, such as one per item of a basket.
class ExpandedTable final : public Table {
 public:
  struct Output {
    std::vector<std::string_view> cells;     ///< Row-major.
    std::forward_list<std::string> storage;  ///< Owns the cells that are not views of the source row.
  };
  /// Appends the rows for one source row, or throws InputError. Must be thread-safe.
  using Expand = std::function<void(const RowCursor& row, Output& output)>;

  class Reader final : public TextCursor<Reader> {
   public:
    Reader(const ExpandedTable& table, size_t begin, size_t limit)
        : table_(&table), source_(table.source_.open_cursor(begin, limit)) {}

    bool next() override;
    size_t row_start() const override { return source_->row_start(); }
    size_t position() const override { return source_->position(); }

    size_t size() const override { return table_->width(); }
    void check(size_t /*min_cell_count*/, size_t /*width*/) const override {
      if (error_) std::rethrow_exception(error_);
    }
    std::string_view cell(size_t column) const override { return output_.cells[first_cell_ + column]; }

   private:
    const ExpandedTable* table_;
    std::unique_ptr<RowCursor> source_;
    Output output_;
    size_t first_cell_ = 0;
    std::exception_ptr error_;  ///< A malformed source row yields one row, whose `check` throws this.
  };

  /// `source` must outlive this. Without a `header`, the columns are those of `source`.
  ExpandedTable(const Table& source, std::vector<std::string_view> header, std::string description,
                Expand expand);

  const std::string& name() const override { return source_.name(); }
  std::string describe() const override { return source_.describe() + ", " + description_; }
  std::vector<std::string_view> get_aligned_sample(size_t column) const override;
  bool is_ordered() const override { return source_.is_ordered(); }
  size_t end() const override { return source_.end(); }
  size_t find_chunk_end(size_t position) const override { return source_.find_chunk_end(position); }
  std::string format_location(size_t position) const override { return source_.format_location(position); }
  std::unique_ptr<RowCursor> open_cursor(size_t begin, size_t limit) const override {
    return std::make_unique<Reader>(*this, begin, limit);
  }

 private:
  const Table& source_;
  std::string description_;
  Expand expand_;
  Reader sampler_;                        ///< Owns some of the cells in `sample_`.
  std::vector<std::string_view> sample_;  ///< Row-major.
};

}  // namespace tpgr
