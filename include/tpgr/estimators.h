/// @file
/// Off-policy estimators for any policy, computed from arrays. See docs/estimates.md.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "tpgr/evaluation.h"

namespace tpgr {

/// The input of `estimate_off_policy`: parallel arrays with one entry per step (impression).
struct OffPolicySteps {
  std::span<const double> rewards;    ///< The logged rewards.
  std::span<const double> weights;    ///< Importance weights: target probability / logged probability.
  std::span<const double> predicted;  ///< The reward model's prediction for the logged item.
  std::span<const double> expected;   ///< The reward model's expectation under the target policy.
  /// Session indices in [0, step count). Steps of one session may be correlated.
  std::span<const std::int64_t> sessions;
};

/// Estimates of the target policy's mean reward per step.
struct OffPolicyEstimates {
  /// The result of one estimator.
  struct Row {
    std::string estimator;  ///< "ips", "snips" or "doubly_robust".
    Estimate reward;        ///< The estimated reward.
    Estimate difference;    ///< `reward` minus the logging policy's reward, paired by step.
  };

  std::uint64_t steps = 0;           ///< The number of impressions.
  std::uint64_t sessions = 0;        ///< The number of sessions.
  double effective_sample_size = 0;  ///< (sum of weights)^2 / sum of squared weights.
  double mean_weight = 0;            ///< The mean importance weight, which should be near 1.
  std::string refusal;  ///< If not empty, why there is no estimate; the fields below are then empty.
  std::optional<Estimate> logged;  ///< The logging policy's mean reward.
  std::vector<Row> rows;           ///< One entry per estimator.
};

/// Computes the IPS, self-normalized IPS and doubly robust estimates.
/// @throws InputError if the arrays differ in length or contain an invalid value.
OffPolicyEstimates estimate_off_policy(const OffPolicySteps& steps);

}  // namespace tpgr
