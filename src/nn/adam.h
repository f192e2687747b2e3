#pragma once

#include <cmath>
#include <cstdint>
#include <span>

#include "base/array.h"
#include "kernels/kernels.h"

namespace tpgr {

/// The Adam optimizer over one flat array. A step updates only the ranges that have a gradient, so its cost
/// does not grow with the catalog. Threads may update disjoint ranges concurrently.
class Adam {
 public:
  struct Settings {
    float learning_rate;
    float l2 = 0;
    float weight_decay = 0;  ///< Decoupled, as in AdamW.
  };

  Adam(std::span<float> parameters, Settings settings)
      : parameters_(parameters), moments_(2 * parameters.size()), settings_(settings) {}

  /// The first and second moments, for checkpoints.
  std::span<float> state() { return moments_; }

  /// Call before the `update` calls of each step. `step_index` counts from 0.
  void begin_step(std::uint64_t step_index, double learning_rate_scale = 1) {
    using kernels::AdamStep;
    const double learning_rate = settings_.learning_rate * learning_rate_scale;
    const double bias_correction = std::sqrt(1 - std::pow(AdamStep::kBeta2, step_index + 1)) /
                                   (1 - std::pow(AdamStep::kBeta1, step_index + 1));
    step_ = {static_cast<float>(learning_rate * bias_correction), settings_.l2,
             static_cast<float>(learning_rate * settings_.weight_decay)};
  }

  void update(size_t offset, std::span<const float> gradient) {
    kernels::apply_adam(step_, gradient, &moments_[offset], &moments_[parameters_.size() + offset],
                        &parameters_[offset]);
  }

 private:
  std::span<float> parameters_;
  Array<float> moments_;
  Settings settings_;
  kernels::AdamStep step_{};
};

}  // namespace tpgr
