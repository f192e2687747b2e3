#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>

#include "evaluation/metrics.h"

namespace tpgr {

/// With fewer sessions, the between-session variance is too uncertain for a confidence interval.
inline constexpr std::uint64_t kMinSessionCount = 30;

/// A mean over steps, with a standard error that is clustered by session.
class ClusteredMean {
 public:
  /// Averages `term(step)`. `sessions[step]` must be below the step count, and `session_count` at least 2.
  ClusteredMean(std::span<const std::int64_t> sessions, std::uint64_t session_count, const auto& term)
      : step_count_(sessions.size()), degrees_of_freedom_(session_count - 1.0) {
    for (size_t step = 0; step < sessions.size(); ++step) mean_ += term(step);
    mean_ /= step_count_;
    std::vector<double> sums(sessions.size());
    for (size_t step = 0; step < sessions.size(); ++step) sums[sessions[step]] += term(step) - mean_;
    for (const double sum : sums) sum_of_squares_ += sum * sum;
    sum_of_squares_ *= session_count / degrees_of_freedom_;
  }

  /// With heavy-tailed weights the sample variance is too low, since the heaviest step is usually not
  /// sampled. This adds the variance of one step of `weight`, and limits the degrees of freedom.
  ClusteredMean& add_tail_variance(double weight, double mean_square, double effective_sample_size) {
    sum_of_squares_ += weight * weight * mean_square;
    degrees_of_freedom_ = std::fmin(degrees_of_freedom_, effective_sample_size - 1);
    return *this;
  }

  double mean() const { return mean_; }
  /// Returns the distance from the mean to the one-sided Student's t bound at `confidence`.
  double get_margin_of_error(double confidence) const {
    return compute_student_t_quantile(degrees_of_freedom_, confidence) * std::sqrt(sum_of_squares_) /
           step_count_;
  }
  Estimate get_estimate() const { return {mean_, get_margin_of_error(0.975)}; }

 private:
  double step_count_;
  double degrees_of_freedom_;
  double mean_ = 0;
  double sum_of_squares_ = 0;
};

inline std::uint64_t count_distinct_sessions(std::span<const std::int64_t> sessions) {
  std::vector<bool> is_seen(sessions.size());
  for (const std::int64_t session : sessions) is_seen[session] = true;
  return std::ranges::count(is_seen, true);
}

}  // namespace tpgr
