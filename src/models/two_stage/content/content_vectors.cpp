#include "models/two_stage/content/content_vectors.h"

#include "base/array_checks.h"
#include "base/parallel.h"
#include "embedding/normalize.h"
#include "nn/mlp.h"

namespace tpgr {
namespace {

/// Gram-Schmidt. A row that depends on the earlier ones becomes zero.
void orthonormalize_rows(DenseMatrix& basis) {
  for (size_t index = 0; index < basis.rows(); ++index) {
    const std::span<float> row = basis.row(index);
    normalize(row);
    for (size_t earlier = 0; earlier < index; ++earlier)
      kernels::add_scaled(basis.row(earlier), -kernels::dot(basis.row(earlier), row.data()), row.data());
    normalize(row, kernels::dot(row, row.data()) > 1e-6F ? 1 : 0);
  }
}

}  // namespace

ContentVectors ContentVectors::fit(const DenseMatrix& centered, Random random) {
  constexpr size_t kSampleSize = 8192;
  constexpr size_t kIterationCount = 5;
  DenseMatrix sample(std::min(centered.rows(), kSampleSize), centered.cols());
  for (size_t row = 0; row < sample.rows(); ++row) {
    std::ranges::copy(centered.row(row * centered.rows() / sample.rows()), sample.row(row).begin());
    normalize(sample.row(row));
  }
  // Subspace iteration. Cosines do not depend on the basis of the subspace.
  ContentVectors result{.projection = {centered.cols(), kWidth}};
  for (float& value : result.projection.values()) value = random.uniform_signed();
  DenseMatrix coordinates(sample.rows(), kWidth);
  for (size_t iteration = 0; iteration < kIterationCount; ++iteration) {
    kernels::affine(sample.view(), result.projection.values().data(), nullptr, false, coordinates.view());
    DenseMatrix basis(kWidth, centered.cols());
    kernels::add_outer_products(coordinates.view(), sample.view(), basis.values().data());
    orthonormalize_rows(basis);
    transpose(basis.view(), result.projection.view());
  }
  result.project(centered);
  return result;
}

void ContentVectors::project(const DenseMatrix& centered) {
  packed = Array<std::uint32_t>(centered.rows() * kWidth / 2);
  parallel_blocks(centered.rows(), 240, [&](size_t begin, size_t end) {
    DenseMatrix coordinates(end - begin, kWidth);
    kernels::affine(centered.view().slice(begin, end - begin), projection.values().data(), nullptr, false,
                    coordinates.view());
    for (size_t item = begin; item < end; ++item) {
      normalize(coordinates.row(item - begin));
      pack_vector(coordinates.row(item - begin).data(), packed.slice(item * kWidth / 2, kWidth / 2));
    }
  });
}

bool ContentVectors::predicts_pairs(std::span<const ItemPair> pairs) const {
  constexpr size_t kMaxSampleSize = 50'000;
  constexpr double kMinCosineGain = 0.01;
  double total = 0;
  double total_square = 0;
  const size_t count = std::min(pairs.size(), kMaxSampleSize);
  for (size_t index = 0; index < count; ++index) {
    std::array<float, kWidth> first;
    unpack_vector(view().row(pairs[index].first), first.data());
    const std::array items{pairs[index].second, pairs[(index + pairs.size() / 2) % pairs.size()].second};
    if (items[1] == pairs[index].first) continue;
    std::array<float, 2> cosines;
    kernels::dot_packed(view(), items, first.data(), cosines.data(), 1);
    total += cosines[0] - cosines[1];
    total_square += std::pow(cosines[0] - cosines[1], 2);
  }
  return total > std::max(5 * std::sqrt(total_square), kMinCosineGain * count);
}

bool ContentVectors::is_valid() const {
  return empty() || (projection.cols() == kWidth && packed.size() % (kWidth / 2) == 0 &&
                     all_satisfy(packed, [](std::uint32_t pair) { return is_finite_pair(pair); }));
}

}  // namespace tpgr
