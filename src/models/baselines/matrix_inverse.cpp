// Blocked symmetric Gauss-Jordan elimination (the sweep operator), with a Cholesky factorization of each
// pivot tile. Nearly all of its n^3 operations are tile products, which use the run-time dispatched SIMD
// kernels. Eigen's inverse would use one thread and the baseline instruction set, and cannot be cancelled.
#include "models/baselines/matrix_inverse.h"

#include <Eigen/Cholesky>

#include "base/parallel.h"
#include "kernels/kernels.h"
#include "tpgr/error.h"

namespace tpgr {
namespace {

/// A multiple of the product kernel's register block. Three tiles fit in a core's cache.
constexpr size_t kTileSize = 96;
using TileValues = Eigen::Matrix<float, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;

class Tiles {
 public:
  explicit Tiles(size_t count) : values_(count * kTileSize * kTileSize) {}

  Matrix view(size_t index) { return {&values_[index * kTileSize * kTileSize], kTileSize, kTileSize}; }
  Eigen::Map<TileValues> operator[](size_t index) { return {view(index).data, kTileSize, kTileSize}; }

 private:
  Array<float> values_;
};

size_t get_lower_tile_index(size_t row, size_t col) {
  return row * (row + 1) / 2 + col;
}

/// Sweeping every pivot leaves the negated inverse in `lower`. `panel` and `negated` are scratch memory.
void sweep_pivot(Tiles& lower, size_t tiles_per_side, size_t pivot, Tiles& panel, Tiles& negated) {
  Eigen::Map<TileValues> pivot_tile = lower[get_lower_tile_index(pivot, pivot)];
  TileValues whitener = TileValues::Identity(kTileSize, kTileSize);
  Eigen::LLT<TileValues>(pivot_tile).matrixL().solveInPlace(whitener);
  const ConstMatrix whiten{whitener.data(), kTileSize, kTileSize};
  pivot_tile.setZero();
  kernels::add_outer_products(whiten, whiten, pivot_tile.data());
  pivot_tile = -pivot_tile;

  parallel_for(tiles_per_side, [&](size_t other) {
    if (other == pivot) return;
    Eigen::Map<TileValues> tile = lower[get_lower_tile_index(std::max(pivot, other), std::min(pivot, other))];
    if (other > pivot) tile.transposeInPlace();
    kernels::affine(whiten, tile.data(), nullptr, false, panel.view(other));
    negated[other] = -panel[other];
    tile.setZero();
    kernels::add_outer_products(whiten, panel.view(other), tile.data());
    if (other > pivot) tile.transposeInPlace();
  });
  parallel_for(tiles_per_side, [&](size_t row) {
    for (size_t col = 0; col <= row && row != pivot; ++col) {
      if (col != pivot)
        kernels::add_outer_products(panel.view(row), negated.view(col),
                                    lower.view(get_lower_tile_index(row, col)).data);
    }
  });
}

}  // namespace

void invert_positive_definite(DenseMatrix& matrix, const Callbacks& callbacks) {
  const size_t size = matrix.rows();
  const size_t tiles_per_side = ceil_div(size, kTileSize);
  Tiles lower(get_lower_tile_index(tiles_per_side, 0));
  const auto get_cell = [&](size_t row, size_t col) -> float& {
    return lower.view(get_lower_tile_index(row / kTileSize, col / kTileSize))
        .row(row % kTileSize)[col % kTileSize];
  };
  const auto for_each_cell = [&](auto visit) {
    parallel_blocks(size, kTileSize, [&](size_t begin, size_t end) {
      for (size_t row = begin; row < end; ++row) {
        for (size_t col = 0; col <= row; ++col) visit(row, col);
      }
    });
  };
  for_each_cell([&](size_t row, size_t col) { get_cell(row, col) = matrix.row(row)[col]; });
  for (size_t padding_index = size; padding_index < tiles_per_side * kTileSize; ++padding_index)
    get_cell(padding_index, padding_index) = 1;
  Tiles panel(tiles_per_side);
  Tiles negated(tiles_per_side);
  for (size_t pivot = 0; pivot < tiles_per_side; ++pivot) {
    if (callbacks.should_stop && callbacks.should_stop()) throw Cancelled();
    sweep_pivot(lower, tiles_per_side, pivot, panel, negated);
  }
  for_each_cell(
      [&](size_t row, size_t col) { matrix.row(row)[col] = matrix.row(col)[row] = -get_cell(row, col); });
}

}  // namespace tpgr
