#pragma once

#include <fmt/format.h>

#include <algorithm>

#include "io/formats/text_file.h"
#include "io/tables/table.h"

namespace tpgr {

/// The base of tables in text files. Each subclass defines a RowCursor named Reader.
class FileTable : public Table {
 public:
  const std::string& name() const override { return file_.name(); }
  std::string describe() const override {
    std::vector<std::string> steps = file_.get_decoding_steps();
    steps.push_back(describe_format());
    return fmt::format("{}: {}", name(), fmt::join(steps, ", "));
  }
  std::vector<std::string_view> get_aligned_sample(size_t column) const override {
    std::vector<std::string_view> cells;
    cells.reserve(sample_.size());
    for (const SampleRow& row : sample_) cells.push_back(column < row.cells.size() ? row.cells[column] : "");
    return cells;
  }

  size_t end() const final { return body_.size(); }
  size_t find_chunk_end(size_t position) const override {
    const size_t line_end = body_.find_first_of("\r\n", position + kChunkBytes);
    return std::min(end(), body_.find_first_not_of("\r\n", line_end));
  }
  std::string format_location(size_t position) const final {
    return file_.format_location(body_.data() + position);
  }

 protected:
  static constexpr size_t kChunkBytes = 256 << 10;

  struct SampleRow {
    const char* start;
    const char* end;
    std::vector<std::string_view> cells;
  };

  explicit FileTable(TextFile file) : file_(std::move(file)), body_(file_.text()) {}

  virtual std::string describe_format() const = 0;

  void check_unchanged() const final { file_.check_unchanged(); }

  TextFile file_;
  std::string_view body_;
  std::vector<SampleRow> sample_;
};

}  // namespace tpgr
