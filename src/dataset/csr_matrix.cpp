#include "dataset/csr_matrix.h"

#include "base/array_checks.h"
#include "dataset/group_by_key.h"

namespace tpgr {

constexpr size_t kRowsPerBlock = 1024;

CsrMatrix CsrMatrix::transpose() const {
  const auto visit = [&](size_t block, auto emit) {
    for (size_t index = block * kRowsPerBlock; index < std::min(row_count(), (block + 1) * kRowsPerBlock);
         ++index) {
      for (const SparseEntry entry : row(index))
        emit(entry.index, SparseEntry{static_cast<std::uint32_t>(index), entry.reward});
    }
  };
  auto groups =
      group_by_key<SparseEntry>(column_count, ceil_div(row_count(), kRowsPerBlock), visit, [](size_t) {});
  return {std::move(groups.starts), std::move(groups.values), row_count()};
}

CsrMatrix CsrMatrix::select_rows(std::span<const UserId> row_indices) const {
  CsrMatrix selected{.starts = Array<std::uint64_t>(row_indices.size() + 1), .column_count = column_count};
  for (size_t index = 0; index < row_indices.size(); ++index)
    selected.starts[index + 1] = selected.starts[index] + row(row_indices[index]).size();
  selected.entries.resize(selected.starts.back());
  parallel_blocks(row_indices.size(), kRowsPerBlock, [&](size_t begin, size_t end) {
    for (size_t index = begin; index < end; ++index)
      std::ranges::copy(row(row_indices[index]), selected.entries.data() + selected.starts[index]);
  });
  return selected;
}

CsrMatrix CsrMatrix::remap_columns(std::span<const std::uint32_t> old_to_new_index,
                                   size_t new_column_count) const {
  CsrMatrix result{.column_count = new_column_count};
  result.entries.reserve(entries.size());
  for (size_t index = 0; index < row_count(); ++index) {
    for (const SparseEntry entry : row(index)) {
      if (old_to_new_index[entry.index] != kNone)
        result.entries.push_back({old_to_new_index[entry.index], entry.reward});
    }
    result.starts.push_back(result.entries.size());
  }
  return result;
}

bool CsrMatrix::is_valid() const {
  const auto is_valid_entry = [count = static_cast<std::uint32_t>(column_count)](SparseEntry entry) {
    return std::max(entry.index, std::abs(entry.reward) <= 1 ? 0 : kNone) < count;
  };
  return column_count < kNone && are_valid_row_offsets(starts, entries.size(), column_count) &&
         all_satisfy(entries, is_valid_entry);
}

}  // namespace tpgr
