#include <boost/math/distributions/students_t.hpp>
#include <cmath>
#include <numeric>

#include "evaluation/metrics.h"

namespace tpgr {

double compute_student_t_quantile(double degrees_of_freedom, double probability) {
  return quantile(boost::math::students_t(degrees_of_freedom), probability);
}

double compute_mean(std::span<const double> values) {
  return values.empty() ? 0 : std::accumulate(values.begin(), values.end(), 0.0) / values.size();
}

double compute_variance(std::span<const double> values) {
  const double mean = compute_mean(values);
  double squared_deviations = 0;
  for (const double value : values) squared_deviations += (value - mean) * (value - mean);
  return squared_deviations / (values.size() - 1);
}

Estimate estimate_mean(std::span<const double> values) {
  if (values.size() < 2) return {compute_mean(values)};
  const double standard_error = std::sqrt(compute_variance(values) / values.size());
  return {compute_mean(values), compute_student_t_quantile(values.size() - 1, 0.975) * standard_error};
}

std::vector<Comparison> compare_metrics(std::span<const Metric> model, std::span<const Metric> fixed_list) {
  std::vector<Comparison> comparisons;
  for (size_t index = 0; index < model.size(); ++index) {
    const auto& [name, values] = model[index];
    const std::vector<double>& baseline_values = fixed_list[index].by_user;
    std::vector<double> differences(values.size());
    std::ranges::transform(values, baseline_values, differences.begin(), std::minus());
    comparisons.push_back(
        {name, estimate_mean(values), estimate_mean(baseline_values), estimate_mean(differences)});
  }
  return comparisons;
}

}  // namespace tpgr
