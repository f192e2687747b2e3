#include "embedding/count_sketch.h"

#include <vector>

#include "base/index_map.h"
#include "base/matrix.h"
#include "base/random.h"

namespace tpgr {

CsrMatrix compute_count_sketch(const CsrMatrix& matrix, std::span<const std::uint32_t> rows,
                               size_t max_columns) {
  CsrMatrix result;
  IndexMap dense_indices;
  std::vector<std::uint32_t> entry_indices;  // Into `entries`, by output column.
  std::vector<SparseEntry> entries;
  for (const std::uint32_t row : rows) {
    for (const SparseEntry entry : matrix.row(row)) {
      const size_t dense_index = dense_indices.insert(entry.index);
      const auto column = static_cast<std::uint32_t>(dense_index % max_columns);
      const bool flipped = dense_index >= max_columns && Random(dense_index).uniform_index(2) == 0;
      if (column == entry_indices.size()) entry_indices.push_back(kNone);
      if (entry_indices[column] == kNone) {
        entry_indices[column] = entries.size();
        entries.push_back({column, 0});
      }
      entries[entry_indices[column]].reward += flipped ? -entry.reward : entry.reward;
    }
    result.add_row(entries);
    for (const SparseEntry merged : entries) entry_indices[merged.index] = kNone;
    entries.clear();
  }
  result.column_count = pad_size(std::max<size_t>(entry_indices.size(), 1));
  return result;
}

}  // namespace tpgr
