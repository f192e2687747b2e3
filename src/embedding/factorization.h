#pragma once

#include <vector>

#include "base/dense_matrix.h"
#include "base/random.h"
#include "dataset/csr_matrix.h"

namespace tpgr {

void multiply(const CsrMatrix& sparse, const DenseMatrix& dense, DenseMatrix& product);

/// Returns transpose(matrix) * matrix, in row-major order.
std::vector<double> compute_gram_matrix(const ConstMatrix& matrix);

/// The columns of `left_vectors` are ordered by descending singular value, and are zero beyond the matrix's
/// rank. The other factor is transpose(matrix) * left_vectors.
struct Factors {
  DenseMatrix left_vectors;
  std::vector<float> singular_values;
};

/// Truncated SVD by randomized subspace iteration (Halko, Martinsson and Tropp 2011). Missing entries count
/// as 0. `rank` is a multiple of kPad.
Factors factorize(const CsrMatrix& matrix, const CsrMatrix& transposed, size_t rank, Random random);

/// The default rank of matrix factorization embeddings.
inline constexpr size_t kFactorRank = 32;

/// Returns items x rank: each item's reward column, projected on the first `rank` left singular vectors.
DenseMatrix compute_item_factors(const CsrMatrix& users, size_t rank, Random random);

}  // namespace tpgr
