#include "models/two_stage/context/conditional_logit.h"

#include <Eigen/Cholesky>

#include "base/parallel.h"

namespace tpgr {
namespace {

struct LogitObjective {
  double loss = 0;
  Eigen::VectorXd gradient;
  Eigen::MatrixXd hessian;
  Eigen::MatrixXd gradient_products;  // The sum over lists of the outer products of their gradients.
};

LogitObjective evaluate_logit(std::span<const ChoiceList> lists, std::span<const size_t> columns,
                              const Eigen::VectorXd& weights, const Eigen::VectorXd& prior) {
  const Eigen::Index size = weights.size();
  LogitObjective objective{(weights - prior).squaredNorm() / 2, weights - prior,
                           Eigen::MatrixXd::Identity(size, size), Eigen::MatrixXd::Zero(size, size)};
  check_interrupt();
  Eigen::MatrixXd features;  // Columns x candidates.
  for (const ChoiceList& list : lists) {
    const auto count = static_cast<Eigen::Index>(list.targets.size());
    features.resize(size, count);
    double* output = features.data();
    for (size_t candidate = 0; candidate < list.targets.size(); ++candidate) {
      for (const size_t column : columns) *output++ = list.features.row(candidate)[column];
    }
    const Eigen::VectorXd targets = Eigen::VectorXf::Map(list.targets.data(), count).cast<double>();
    Eigen::VectorXd logits = features.transpose().lazyProduct(weights);
    logits.array() -= logits.maxCoeff();
    Eigen::VectorXd probabilities = logits.array().exp();
    objective.loss += std::log(probabilities.sum()) - logits.dot(targets);
    probabilities /= probabilities.sum();
    features.colwise() -= features.lazyProduct(probabilities).eval();
    const Eigen::VectorXd gradient = -features.lazyProduct(targets);
    const Eigen::MatrixXd weighted = features * probabilities.asDiagonal();
    objective.gradient += gradient;
    objective.hessian += weighted.lazyProduct(features.transpose());
    objective.gradient_products += gradient.lazyProduct(gradient.transpose());
  }
  return objective;
}

}  // namespace

LogitFit fit_conditional_logit(std::span<const ChoiceList> lists, std::span<const size_t> columns,
                               std::span<const double> prior) {
  constexpr size_t kMaxEvaluations = 40;
  constexpr double kTolerance = 1e-3;
  const Eigen::VectorXd prior_weights = Eigen::VectorXd::Map(prior.data(), std::ssize(prior));
  Eigen::VectorXd weights = prior_weights;
  LogitObjective objective = evaluate_logit(lists, columns, weights, prior_weights);
  Eigen::VectorXd step = objective.hessian.llt().solve(objective.gradient);
  for (size_t evaluation = 0; evaluation < kMaxEvaluations && step.norm() > kTolerance; ++evaluation) {
    LogitObjective next = evaluate_logit(lists, columns, weights - step, prior_weights);
    if (next.loss < objective.loss) {
      weights -= step;
      objective = std::move(next);
      step = objective.hessian.llt().solve(objective.gradient);
    } else {
      step /= 2;
    }
  }
  LogitFit fit{{weights.begin(), weights.end()}};
  for (Eigen::Index column = 0; column < weights.size(); ++column) {
    const Eigen::VectorXd unit = Eigen::VectorXd::Unit(weights.size(), column);
    const Eigen::VectorXd influence = objective.hessian.llt().solve(unit);
    fit.standard_errors.push_back(
        std::sqrt(influence.dot(objective.gradient_products.lazyProduct(influence))));
  }
  return fit;
}

}  // namespace tpgr
