#include "embedding/kmeans.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/parallel.h"

namespace tpgr {
namespace {

constexpr int kMaxLloydIterations = 25;
constexpr size_t kMaxPointsPerCentroid = 1024;

/// k-means++: samples each centroid in proportion to the squared distance from the nearest earlier one.
DenseMatrix initialize_centroids(const auto& points, size_t k, Random random) {
  DenseMatrix centroids(k, points.width());
  std::vector<double> distances(points.size(), HUGE_VAL);
  std::vector<double> cumulative(points.size());
  size_t chosen = random.uniform_index(points.size());
  for (size_t cluster = 0; cluster < k; ++cluster) {
    float* const centroid = centroids.row(cluster).data();
    points.add(chosen, centroid);
    const double squared_norm = points.squared_norm(chosen);
    for (size_t index = 0; index < points.size(); ++index) {
      const double distance = squared_norm + points.squared_norm(index) - 2 * points.dot(index, centroid);
      distances[index] = std::clamp(distance, 0.0, distances[index]);
    }
    std::partial_sum(distances.begin(), distances.end(), cumulative.begin());
    chosen = std::ranges::lower_bound(cumulative, random.uniform() * cumulative.back()) - cumulative.begin();
  }
  return centroids;
}

/// The nearest centroid c maximizes point . c - |c|^2 / 2.
Array<std::uint32_t> assign_clusters(const auto& points, const DenseMatrix& centroids) {
  DenseMatrix columns(points.width(), pad_size(centroids.rows()));
  std::vector<float> bias(columns.cols(), kernels::kMaskedLogit);
  for (size_t cluster = 0; cluster < centroids.rows(); ++cluster) {
    const std::span<const float> centroid = centroids.row(cluster);
    for (size_t axis = 0; axis < points.width(); ++axis) columns.row(axis)[cluster] = centroid[axis];
    bias[cluster] = -kernels::dot(centroid, centroid.data()) / 2;
  }
  Array<std::uint32_t> clusters(points.size());
  parallel_blocks(points.size(), 256, [&](size_t begin, size_t end) {
    DenseMatrix scores(end - begin, columns.cols());
    points.affine(begin, columns.view(), bias, scores.view());
    for (size_t row = 0; row < scores.rows(); ++row)
      kernels::select_top_k(scores.row(row), 1, &clusters[begin + row]);
  });
  return clusters;
}

/// The centroid of an empty cluster does not move.
void update_centroids(const auto& points, Clustering& clustering) {
  DenseMatrix sums(clustering.centroids.rows(), points.width());
  std::vector<size_t> counts(sums.rows());
  for (size_t index = 0; index < points.size(); ++index) {
    points.add(index, sums.row(clustering.clusters[index]).data());
    ++counts[clustering.clusters[index]];
  }
  for (size_t cluster = 0; cluster < sums.rows(); ++cluster) {
    if (counts[cluster] == 0) continue;
    std::ranges::transform(sums.row(cluster), clustering.centroids.row(cluster).begin(),
                           [&](float sum) { return sum / counts[cluster]; });
  }
}

Clustering run_lloyd(const auto& points, size_t k, Random random) {
  k = std::min(k, points.size());
  const size_t stride = ceil_div(points.size(), k * kMaxPointsPerCentroid);
  const auto sample = points.subsample(stride);
  Clustering clustering{initialize_centroids(sample, k, random)};
  for (int iteration = 0; iteration < kMaxLloydIterations; ++iteration) {
    const auto previous = std::exchange(clustering.clusters, assign_clusters(sample, clustering.centroids));
    if (previous == clustering.clusters) break;
    update_centroids(sample, clustering);
  }
  clustering.clusters = assign_clusters(points, clustering.centroids);
  return clustering;
}

}  // namespace

Clustering fit_kmeans(const ConstMatrix& points, size_t k, Random random) {
  return run_lloyd(DensePoints{points}, k, random);
}

Clustering fit_kmeans(const CsrMatrix& points, size_t k, Random random) {
  return run_lloyd(SparsePoints{points}, k, random);
}

}  // namespace tpgr
