#pragma once

#include "base/dense_matrix.h"
#include "tpgr/progress.h"

namespace tpgr {

/// Inverts a symmetric positive definite matrix in place and in parallel, with scratch memory of half its
/// size. Padding columns are unchanged. Throws Cancelled if the caller requests a stop.
void invert_positive_definite(DenseMatrix& matrix, const Callbacks& callbacks);

}  // namespace tpgr
