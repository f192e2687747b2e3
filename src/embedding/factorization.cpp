#include "embedding/factorization.h"

#include <Eigen/Eigenvalues>
#include <cmath>

#include "base/parallel.h"
#include "kernels/kernels.h"

namespace tpgr {
namespace {

constexpr size_t kOversampling = 16;
constexpr int kPowerIterations = 3;
constexpr size_t kBlockRows = 512;
/// Below this fraction of the largest eigenvalue, an eigenvector of a float Gram matrix is rounding noise.
constexpr double kRelativeEigenvalueTolerance = 1e-6;

/// The right singular vectors and singular values of a matrix, largest first.
struct PrincipalAxes {
  DenseMatrix directions;  // cols x count; one axis per column.
  std::vector<float> singular_values;
};

PrincipalAxes compute_principal_axes(const DenseMatrix& matrix, size_t count, bool whiten) {
  const auto size = static_cast<Eigen::Index>(matrix.cols());
  const std::vector<double> products = compute_gram_matrix(matrix.view());
  const Eigen::SelfAdjointEigenSolver<Eigen::MatrixXd> solver(
      Eigen::MatrixXd::Map(products.data(), size, size).eval());
  PrincipalAxes axes{DenseMatrix(matrix.cols(), count), std::vector<float>(count)};
  for (size_t axis = 0; axis < count; ++axis) {
    const auto source = static_cast<Eigen::Index>(matrix.cols() - 1 - axis);
    if (solver.eigenvalues()[source] <= kRelativeEigenvalueTolerance * solver.eigenvalues().maxCoeff()) break;
    axes.singular_values[axis] = std::sqrt(solver.eigenvalues()[source]);
    // An eigenvector's sign is arbitrary. This convention is stable under small changes of the data.
    const double sign = solver.eigenvectors().col(source).sum() < 0 ? -1 : 1;
    for (size_t row = 0; row < matrix.cols(); ++row) {
      axes.directions.row(row)[axis] =
          sign * solver.eigenvectors()(row, source) / (whiten ? axes.singular_values[axis] : 1);
    }
  }
  return axes;
}

/// Replaces the first columns of the matrix by its product with `directions`.
void rotate(DenseMatrix& matrix, const DenseMatrix& directions) {
  parallel_blocks(matrix.rows(), kBlockRows, [&](size_t begin, size_t end) {
    const DenseMatrix block(matrix.view().slice(begin, end - begin));
    kernels::affine(block.view(), directions.values().data(), nullptr, false,
                    {matrix.row(begin).data(), block.rows(), directions.cols(), matrix.cols()});
  });
}

void orthonormalize(DenseMatrix& matrix) {
  rotate(matrix, compute_principal_axes(matrix, matrix.cols(), true).directions);
}

}  // namespace

void multiply(const CsrMatrix& sparse, const DenseMatrix& dense, DenseMatrix& product) {
  parallel_blocks(sparse.row_count(), kBlockRows, [&](size_t begin, size_t end) {
    for (size_t row = begin; row < end; ++row)
      kernels::sum_sparse_rows(sparse.row(row), false, dense.view(), product.row(row).data());
  });
}

std::vector<double> compute_gram_matrix(const ConstMatrix& matrix) {
  constexpr size_t kShardCount = 16;
  std::vector<std::vector<double>> shards(kShardCount, std::vector<double>(matrix.cols * matrix.cols));
  const auto add = [](const auto& values, std::vector<double>& sum) {
    std::ranges::transform(values, sum, sum.begin(), std::plus());
  };
  parallel_for(kShardCount, [&](size_t shard) {
    for (size_t first = shard * kBlockRows; first < matrix.rows; first += kShardCount * kBlockRows) {
      const ConstMatrix block = matrix.slice(first, std::min(kBlockRows, matrix.rows - first));
      std::vector<float> sum(shards[shard].size());
      kernels::add_outer_products(block, block, sum.data());
      add(sum, shards[shard]);
    }
  });
  for (size_t shard = 1; shard < kShardCount; ++shard) add(shards[shard], shards[0]);
  return shards[0];
}

Factors factorize(const CsrMatrix& matrix, const CsrMatrix& transposed, size_t rank, Random random) {
  DenseMatrix rows(matrix.row_count(), rank + kOversampling);
  DenseMatrix columns(matrix.column_count, rows.cols());
  for (float& value : rows.values()) value = random.uniform_signed();
  multiply(transposed, rows, columns);
  for (int iteration = 0; iteration < kPowerIterations; ++iteration) {
    orthonormalize(columns);
    multiply(matrix, columns, rows);
    orthonormalize(rows);
    multiply(transposed, rows, columns);
  }
  PrincipalAxes axes = compute_principal_axes(columns, rank, false);
  columns = {};
  rotate(rows, axes.directions);
  return {DenseMatrix({rows.values().data(), rows.rows(), rank, rows.cols()}),
          std::move(axes.singular_values)};
}

DenseMatrix compute_item_factors(const CsrMatrix& users, size_t rank, Random random) {
  const CsrMatrix by_item = users.transpose();
  DenseMatrix vectors(by_item.row_count(), rank);
  multiply(by_item, factorize(users, by_item, rank, random).left_vectors, vectors);
  return vectors;
}

}  // namespace tpgr
