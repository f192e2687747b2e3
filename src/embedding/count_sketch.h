#pragma once

#include <span>

#include "dataset/csr_matrix.h"

namespace tpgr {

/// Bounds the size of dense arrays over users: k-means centroids and the VAE's outer layers.
inline constexpr size_t kSketchColumns = 8192;

/// Returns the given `rows` restricted to their nonzero columns, with a padded column count. Beyond
/// `max_columns`, columns are merged with random signs (a count sketch), preserving expected dot products.
CsrMatrix compute_count_sketch(const CsrMatrix& matrix, std::span<const std::uint32_t> rows,
                               size_t max_columns = kSketchColumns);

}  // namespace tpgr
