#pragma once

#include "base/dense_matrix.h"
#include "base/matrix.h"
#include "base/random.h"
#include "dataset/csr_matrix.h"
#include "kernels/kernels.h"

namespace tpgr {

/// DensePoints and SparsePoints have one interface, so that clustering is written once. Widths are padded.
struct DensePoints {
  ConstMatrix rows;

  size_t size() const { return rows.rows; }
  size_t width() const { return rows.cols; }
  /// Returns points 0, stride, 2 * stride and so on.
  DensePoints subsample(size_t stride) const {
    return {{rows.data, ceil_div(size(), stride), rows.cols, stride * rows.stride}};
  }
  float dot(size_t point, const float* other) const { return kernels::dot(rows.row(point), other); }
  float squared_norm(size_t point) const { return dot(point, rows.row(point).data()); }
  void add(size_t point, float* sum) const { kernels::add_scaled(rows.row(point), 1, sum); }
  /// out = points[first, first + out.rows) * weights + bias.
  void affine(size_t first, const ConstMatrix& weights, std::span<const float> bias,
              const Matrix& out) const {
    kernels::affine(rows.slice(first, out.rows), weights.data, bias.data(), false, out);
  }
};

struct SparsePoints {
  const CsrMatrix& rows;
  size_t step = 1;

  size_t size() const { return ceil_div(rows.row_count(), step); }
  size_t width() const { return rows.column_count; }
  SparsePoints subsample(size_t stride) const { return {rows, step * stride}; }
  float dot(size_t point, const float* other) const {
    float sum = 0;
    for (const SparseEntry entry : rows.row(point * step)) sum += entry.reward * other[entry.index];
    return sum;
  }
  float squared_norm(size_t point) const {
    float sum = 0;
    for (const SparseEntry entry : rows.row(point * step)) sum += entry.reward * entry.reward;
    return sum;
  }
  void add(size_t point, float* sum) const {
    for (const SparseEntry entry : rows.row(point * step)) sum[entry.index] += entry.reward;
  }
  void affine(size_t first, const ConstMatrix& weights, std::span<const float> bias,
              const Matrix& out) const {
    for (size_t row = 0; row < out.rows; ++row) {
      kernels::sum_sparse_rows(rows.row((first + row) * step), false, weights, out.row(row).data());
      kernels::add_scaled(bias, 1, out.row(row).data());
    }
  }
};

struct Clustering {
  DenseMatrix centroids;
  Array<std::uint32_t> clusters;  ///< The index of each point's nearest centroid.
};

/// Lloyd's algorithm with k-means++ initialization and min(k, points.rows) centroids. `points.cols` is
/// padded. A large input is subsampled to fit the centroids.
Clustering fit_kmeans(const ConstMatrix& points, size_t k, Random random);
/// Clusters sparse rows. The centroids are dense.
Clustering fit_kmeans(const CsrMatrix& points, size_t k, Random random);

}  // namespace tpgr
