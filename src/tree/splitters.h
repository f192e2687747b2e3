// The clustering methods that split a group of items into the children of a node. Those that take `by_item`
// (items x users) cluster sparse rating columns, and `by_item` must outlive the splitter.
#pragma once

#include "base/dense_matrix.h"
#include "base/random.h"
#include "dataset/csr_matrix.h"
#include "tree/tree.h"

namespace tpgr {

/// Writes an item's dense vector, which has a fixed padded width. Must be thread-safe.
using PointSource = std::function<void(ItemId, std::span<float>)>;

/// Sorts a group along its first principal component.
Splitter make_pca_splitter(const CsrMatrix& by_item, Random random);
Splitter make_pca_splitter(PointSource points, size_t width, Random random);

/// Bisects a group recursively, each time along the direction that best separates two clusters of its points.
Splitter make_bisecting_splitter(PointSource points, size_t width, Random random);

/// The paper's balanced k-means: ordinary k-means, then `assign_round_robin`.
Splitter make_kmeans_splitter(const CsrMatrix& by_item, Random random);
Splitter make_kmeans_splitter(PointSource points, size_t width, Random random);

/// Each centroid, in round-robin order, takes its nearest unassigned point, or the lower index on a tie.
/// Returns the point indices grouped by centroid. `cache_size`, in distances, affects only the running time.
/// `Points` is DensePoints or SparsePoints.
template <class Points>
std::vector<std::uint32_t> assign_round_robin(const Points& points, const DenseMatrix& centroids,
                                              size_t cache_size = size_t{1} << 24);

}  // namespace tpgr
