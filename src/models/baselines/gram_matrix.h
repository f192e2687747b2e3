// Rows of the Gram matrix X^T X of a sparse X. The full matrix rarely fits in memory and sessions concentrate
// on few items, so rows are computed on demand and cached until the cache is full.
#pragma once

#include <atomic>
#include <mutex>
#include <vector>

#include "base/scratch.h"
#include "dataset/csr_matrix.h"

namespace tpgr {

/// Adds row `column` of matrix^T matrix to `sum`.
inline void add_gram_row(const CsrMatrix& matrix, const CsrMatrix& transposed, size_t column, float* sum) {
  for (const SparseEntry entry : transposed.row(column)) {
    if (entry.reward == 0) continue;
    for (const SparseEntry other : matrix.row(entry.index)) sum[other.index] += entry.reward * other.reward;
  }
}

/// Thread-safe. A cached row is bit-identical to a recomputed one.
class GramMatrixCache {
 public:
  static constexpr size_t kCacheBytes = size_t{1} << 30;

  explicit GramMatrixCache(CsrMatrix matrix, size_t cache_bytes = kCacheBytes)
      : matrix_(std::move(matrix)),
        transposed_(matrix_.transpose()),
        max_cached_rows_(cache_bytes / sizeof(float) / std::max(pad_size(matrix_.column_count), kPad)),
        row_pointers_(matrix_.column_count) {}

  /// Returns row `column` of X^T X, zero-padded. The span is valid until this thread's next call.
  std::span<const float> row(size_t column) const {
    const size_t width = pad_size(matrix_.column_count);
    if (const float* cached_row = row_pointers_[column].load()) return {cached_row, width};
    thread_local Array<float> buffer;
    const std::span<float> products = get_scratch_matrix(buffer, 1, width).row(0);
    std::ranges::fill(products, 0.0F);
    add_gram_row(matrix_, transposed_, column, products.data());
    const std::scoped_lock lock(mutex_);
    if (cached_rows_.size() < max_cached_rows_ && row_pointers_[column].load() == nullptr)
      row_pointers_[column] = cached_rows_.emplace_back(products).data();
    return products;
  }

 private:
  CsrMatrix matrix_;
  CsrMatrix transposed_;
  size_t max_cached_rows_;
  mutable std::vector<std::atomic<const float*>> row_pointers_;  // Null unless cached. Read without the lock.
  mutable std::mutex mutex_;
  mutable std::vector<Array<float>> cached_rows_;
};

}  // namespace tpgr
