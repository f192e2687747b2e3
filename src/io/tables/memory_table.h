#pragma once

#include <algorithm>
#include <optional>

#include "io/tables/table.h"

namespace tpgr {

/// Returns nullopt for an unreadable column, which is compatible with any row count.
std::optional<size_t> get_column_length(const Column& column);

/// Columns in memory. Cells have the same meaning as their text in a file, but are read without formatting.
class MemoryTable final : public Table {
 public:
  class Reader final : public RowCursor {
   public:
    Reader(const MemoryTable& table, size_t begin, size_t limit)
        : table_(&table), position_(begin), limit_(limit) {}

    bool next() override { return position_ < limit_ && ++position_ > 0; }
    size_t row_start() const override { return position_ - 1; }
    size_t position() const override { return position_; }

    size_t size() const override { return table_->width(); }
    void check(size_t /*min_cell_count*/, size_t /*width*/) const override {}
    std::string_view cell(size_t column) const override;
    /// `id`, `value` and `time` throw InputError for a missing cell.
    std::string_view id(size_t column) const override;
    float value(size_t column, DecimalSeparator decimal, std::string_view column_name) const override;
    double time(size_t column, const std::string& format) const;
    bool is_missing(size_t column) const;
    /// Returns an integer id that fits in 32 bits, or else kNone; see IdBatch.
    std::uint32_t key(size_t column) const;

   private:
    friend class MemoryTable;

    const Column& require_cell(size_t column) const;
    /// Does not validate the text. The cell must not be missing.
    std::string_view format_cell(const Column& column, size_t row) const;
    std::string_view get_valid_text(const Column& cells, size_t column) const;
    [[noreturn]] void throw_invalid_id(size_t column, std::string_view reason) const;

    const MemoryTable* table_;
    size_t position_;
    size_t limit_;
    /// An arena for formatted numbers and times.
    mutable std::vector<std::unique_ptr<char[]>> pages_;
    mutable std::span<char> free_space_;
  };

  explicit MemoryTable(Source source);

  const std::string& name() const override { return source_.name(); }
  std::vector<std::string_view> get_aligned_sample(size_t column) const override;
  bool is_readable(size_t column) const override;
  std::unique_ptr<RowCursor> open_cursor(size_t begin, size_t limit) const override {
    return std::make_unique<Reader>(*this, begin, limit);
  }

  /// Fetches the column on first use, which is not thread-safe.
  const Column& column(size_t index) const {
    if (!columns_[index]) columns_[index] = fetch_column(index, end());
    return *columns_[index];
  }
  bool holds_text(size_t column) const;

  size_t end() const override { return source_.frame()->rows; }
  size_t find_chunk_end(size_t position) const override { return std::min(end(), position + kChunkRows); }
  /// Keeps the size of the id cache proportional to the table.
  size_t key_limit() const override { return std::min<size_t>(end(), kNone); }
  std::string format_location(size_t row) const override { return fmt::format("{}, row {}", name(), row); }

 private:
  static constexpr size_t kChunkRows = 16 << 10;

  struct Sample {
    Column column;
    std::vector<std::string_view> cells;
  };

  Column fetch_column(size_t column, size_t rows) const;

  Source source_;
  mutable std::vector<std::optional<Column>> columns_;
  mutable std::vector<std::optional<Sample>> samples_;
  Reader sampler_;  ///< Owns some of the cells in `samples_`.
};

}  // namespace tpgr
