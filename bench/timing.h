#pragma once

#include <algorithm>
#include <chrono>
#include <functional>
#include <vector>

namespace tpgr::bench {

inline double measure_seconds(const std::function<void()>& work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

inline double compute_quantile(std::vector<double> values, double probability) {
  std::ranges::sort(values);
  return values[static_cast<std::size_t>(probability * (values.size() - 1))];
}

/// Returns the median measurement of each case. The cases are interleaved, so that drift in the machine's
/// speed affects all of them equally.
inline std::vector<double> measure_interleaved_medians(const std::vector<std::function<double()>>& cases,
                                                       int repetition_count) {
  std::vector<std::vector<double>> samples(cases.size());
  for (int repetition = 0; repetition < repetition_count; ++repetition) {
    for (std::size_t index = 0; index < cases.size(); ++index) samples[index].push_back(cases[index]());
  }
  std::vector<double> medians(cases.size());
  std::ranges::transform(samples, medians.begin(),
                         [](const auto& values) { return compute_quantile(values, 0.5); });
  return medians;
}

}  // namespace tpgr::bench
