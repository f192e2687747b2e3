#pragma once

#include <cstdint>
#include <span>

#include "base/array.h"
#include "base/types.h"

namespace tpgr {

/// A compressed sparse row matrix of rewards, usually users x items with each row in chronological order. A
/// stored 0 is a neutral rating, and an impression without a reward is not stored.
struct CsrMatrix {
  Array<std::uint64_t> starts = Array<std::uint64_t>(1);  ///< rows + 1 offsets into `entries`.
  Array<SparseEntry> entries;
  size_t column_count = 0;

  size_t row_count() const { return starts.size() - 1; }
  std::span<const SparseEntry> row(size_t index) const {
    return entries.slice(starts[index], starts[index + 1] - starts[index]);
  }
  std::span<SparseEntry> row(size_t index) {
    return entries.slice(starts[index], starts[index + 1] - starts[index]);
  }
  void add_row(std::span<const SparseEntry> row) {
    entries.append(row);
    starts.push_back(entries.size());
  }

  /// Returns the transpose, with each row sorted by column index.
  CsrMatrix transpose() const;
  /// Returns the rows `row_indices`, in that order.
  CsrMatrix select_rows(std::span<const UserId> row_indices) const;
  /// Column c becomes old_to_new_index[c], or is removed if that is kNone.
  CsrMatrix remap_columns(std::span<const std::uint32_t> old_to_new_index, size_t new_column_count) const;

  static void serialize(auto& self, auto& archive) {
    archive("starts", self.starts);
    archive("entries", self.entries);
    archive("columns", self.column_count);
  }
  bool is_valid() const;
};

}  // namespace tpgr
