// Reference implementations in scalar double precision, which share no code with the library.
#pragma once

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <functional>
#include <span>
#include <vector>

namespace tpgr::testing::reference {

using Vector = std::vector<double>;

inline Vector as_doubles(std::span<const float> values) {
  return {values.begin(), values.end()};
}

inline double sigmoid(double value) {
  return 1 / (1 + std::exp(-value));
}

inline Vector forward_mlp(std::span<const std::size_t> widths, const double* parameters, Vector x) {
  for (std::size_t layer = 1; layer < widths.size(); ++layer) {
    const std::size_t outputs = widths[layer];
    Vector y(parameters + x.size() * outputs, parameters + (x.size() + 1) * outputs);
    for (std::size_t out = 0; out < outputs; ++out) {
      for (std::size_t in = 0; in < x.size(); ++in) y[out] += x[in] * parameters[in * outputs + out];
      if (layer + 1 < widths.size()) y[out] = std::max(y[out], 0.0);
    }
    parameters += (x.size() + 1) * outputs;
    x = y;
  }
  return x;
}

inline Vector softmax(Vector logits, const std::function<bool(std::size_t)>& is_eligible) {
  double total = 0;
  for (std::size_t i = 0; i < logits.size(); ++i)
    total += logits[i] = is_eligible(i) ? std::exp(logits[i]) : 0;
  for (double& value : logits) value /= total;
  return logits;
}

inline double entropy(const Vector& probabilities) {
  double total = 0;
  for (const double probability : probabilities)
    total -= probability > 0 ? probability * std::log(probability) : 0;
  return total;
}

/// Checks every element of `gradient` against central differences of `loss`, which reads `parameters`.
inline void expect_gradient(std::span<const float> gradient, std::span<double> parameters,
                            const std::function<double()>& loss) {
  constexpr double kStep = 1e-6;
  ASSERT_EQ(gradient.size(), parameters.size());
  ASSERT_GT(std::ranges::max(gradient), 1e-3) << "a gradient of zeros would prove nothing";
  for (std::size_t i = 0; i < parameters.size(); ++i) {
    const double original = parameters[i];
    parameters[i] = original + kStep;
    const double above = loss();
    parameters[i] = original - kStep;
    const double numeric_gradient = (above - loss()) / (2 * kStep);
    parameters[i] = original;
    ASSERT_NEAR(gradient[i], numeric_gradient, 1e-5 + 1e-3 * std::abs(numeric_gradient)) << "parameter " << i;
  }
}

}  // namespace tpgr::testing::reference
