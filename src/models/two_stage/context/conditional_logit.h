// A conditional logit model: within a list, a candidate is a positive with probability softmax(features .
// weights).
#pragma once

#include <span>
#include <vector>

#include "base/dense_matrix.h"

namespace tpgr {

struct ChoiceList {
  DenseMatrix features;        ///< Candidates x columns.
  std::vector<float> targets;  ///< Per candidate. They sum to 1.
};

struct LogitFit {
  std::vector<double> weights;
  std::vector<double> standard_errors;  ///< The sandwich estimate, with each list as one independent sample.
};

/// Minimizes the lists' total cross-entropy + |weights - prior|^2 / 2 by Newton's method. It reads only
/// `columns` of the features. `prior` and the result have one element per element of `columns`.
LogitFit fit_conditional_logit(std::span<const ChoiceList> lists, std::span<const size_t> columns,
                               std::span<const double> prior);

}  // namespace tpgr
