#pragma once

#include "models/baselines/gram_matrix.h"
#include "policy/agent.h"

namespace tpgr {

struct GaussianLimits {
  size_t max_scored_items = 50'000;  ///< Later items of the fixed list are not modeled, and rank last.
  size_t cache_bytes = GramMatrixCache::kCacheBytes;
  size_t max_session_rows = 1024;  ///< Gram matrix rows that an agent copies, to sum them in one pass.
};

/// Models a user's rewards as a multivariate Gaussian with the mean and covariance of `users`, observed with
/// variance `noise`. An item's score is its posterior mean.
AgentFactory make_gaussian_factory(const CsrMatrix& users, float noise, const GaussianLimits& limits = {});

}  // namespace tpgr
