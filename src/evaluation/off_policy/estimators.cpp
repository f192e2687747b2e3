#include <fmt/format.h>

#include "evaluation/off_policy/clustered_mean.h"
#include "tpgr/error.h"
#include "tpgr/estimators.h"

namespace tpgr {
namespace {

constexpr double kMinEffectiveSampleSize = 100;
/// Importance weights have a mean of 1 if the logging policy's support covers the target policy's.
constexpr double kMinMeanWeight = 0.8;
constexpr double kMaxMeanWeight = 1.25;
/// Keeps sums of squared products finite.
constexpr double kMaxMagnitude = 1e60;

void check_steps(const OffPolicySteps& steps) {
  const size_t count = steps.rewards.size();
  const auto check = [&](std::string_view name, auto values, double low, double high) {
    if (values.size() != count) {
      throw InputError(fmt::format("{} has {} values where rewards has {}; give one for each step", name,
                                   values.size(), count));
    }
    const auto invalid =
        std::ranges::find_if_not(values, [&](double value) { return low <= value && value <= high; });
    if (invalid != values.end()) {
      throw InputError(fmt::format("{}[{}] is {}; give a number from {} to {}", name,
                                   invalid - values.begin(), *invalid, low, high));
    }
  };
  check("rewards", steps.rewards, -kMaxMagnitude, kMaxMagnitude);
  check("weights", steps.weights, 0, HUGE_VAL);
  check("predicted", steps.predicted, -kMaxMagnitude, kMaxMagnitude);
  check("expected", steps.expected, -kMaxMagnitude, kMaxMagnitude);
  check("sessions", steps.sessions, 0, count - 1.0);
}

std::string describe_missing_support(const OffPolicyEstimates& estimates) {
  if (estimates.steps == 0) return "no impression can be used";
  if (estimates.sessions < kMinSessionCount) {
    return fmt::format("there are {} sessions, and an interval needs {}; log more traffic",
                       estimates.sessions, kMinSessionCount);
  }
  if (estimates.effective_sample_size < kMinEffectiveSampleSize) {
    return fmt::format("the effective sample size is {:.1f}, below {}; log more traffic, or explore more",
                       estimates.effective_sample_size, kMinEffectiveSampleSize);
  }
  if (estimates.mean_weight < kMinMeanWeight) {
    return fmt::format(
        "the mean weight is {:.3g} instead of 1, so the model chooses items that the log lacks; explore more",
        estimates.mean_weight);
  }
  if (estimates.mean_weight > kMaxMeanWeight) {
    return fmt::format(
        "the mean weight is {:.4g} instead of 1; the logged probabilities may be wrong, or the model may "
        "have learned from this log",
        estimates.mean_weight);
  }
  return "";
}

}  // namespace

OffPolicyEstimates estimate_off_policy(const OffPolicySteps& steps) {
  check_steps(steps);
  const std::span<const double> reward = steps.rewards;
  const std::span<const double> weight = steps.weights;
  OffPolicyEstimates estimates{.steps = reward.size(), .sessions = count_distinct_sessions(steps.sessions)};
  double weight_sum = 0;
  double squared_weight_sum = 0;
  double max_weight = 0;
  double weighted_reward_sum = 0;
  for (size_t step = 0; step < estimates.steps; ++step) {
    const double clipped_weight = std::min(weight[step], kMaxMagnitude);  // If clipped, support is missing.
    weight_sum += clipped_weight;
    squared_weight_sum += clipped_weight * clipped_weight;
    max_weight = std::max(max_weight, clipped_weight);
    weighted_reward_sum += clipped_weight * reward[step];
  }
  if (squared_weight_sum > 0) {
    estimates.effective_sample_size = weight_sum * weight_sum / squared_weight_sum;
    estimates.mean_weight = weight_sum / estimates.steps;
  }
  estimates.refusal = describe_missing_support(estimates);
  if (!estimates.refusal.empty()) return estimates;

  const auto get_reward = [&](size_t step) { return reward[step]; };
  estimates.logged = ClusteredMean(steps.sessions, estimates.sessions, get_reward).get_estimate();

  // In the worst case, all missing weight belongs to one unsampled step.
  const double tail_weight = std::max(max_weight, estimates.steps - weight_sum);
  // Every estimator is the mean of baseline + scale * weight * residual.
  const auto add_estimator = [&](const char* name, double scale, const auto& baseline, const auto& residual) {
    double mean_square = 0;
    for (size_t step = 0; step < estimates.steps; ++step)
      mean_square += (1 + weight[step]) * residual(step) * residual(step) / (estimates.steps + weight_sum);
    const auto estimate_minus_logged = [&](double logged_coefficient) {
      ClusteredMean mean(steps.sessions, estimates.sessions, [&](size_t step) {
        return baseline(step) + scale * weight[step] * residual(step) - logged_coefficient * reward[step];
      });
      return mean.add_tail_variance(tail_weight, mean_square, estimates.effective_sample_size).get_estimate();
    };
    estimates.rows.push_back({name, estimate_minus_logged(0), estimate_minus_logged(1)});
  };
  const double snips_reward = weighted_reward_sum / weight_sum;
  add_estimator("ips", 1, [](size_t) { return 0.0; }, get_reward);
  add_estimator(
      "snips", 1 / estimates.mean_weight, [&](size_t) { return snips_reward; },
      [&](size_t step) { return reward[step] - snips_reward; });
  add_estimator(
      "doubly_robust", 1, [&](size_t step) { return steps.expected[step]; },
      [&](size_t step) { return reward[step] - steps.predicted[step]; });
  return estimates;
}

}  // namespace tpgr
