#pragma once

#include <cmath>

#include "base/array.h"
#include "kernels/kernels.h"

namespace tpgr {

/// Row-wise Adagrad with decoupled weight decay, for embeddings. It touches only the rows that have a
/// gradient, and keeps two numbers per row where Adam keeps two per parameter. The accumulator is averaged
/// over all steps, so a rare row moves as far as under dense AdamW. Threads may update different rows.
class SparseAdagrad {
 public:
  /// A typical example's gradient should have elements of about 1. `parameters` must outlive this.
  SparseAdagrad(const Matrix& parameters, float learning_rate, float weight_decay)
      : parameters_(parameters),
        state_(2 * parameters.rows + 1),
        learning_rate_(learning_rate),
        weight_decay_(weight_decay) {}

  /// For checkpoints.
  std::span<float> state() { return state_; }

  /// Call before the `update` calls of each step. `step_index` counts from 0.
  void begin_step(std::uint64_t step_index, double learning_rate_scale) {
    step_count_ = step_index + 1;
    step_rate_ = static_cast<float>(learning_rate_ * learning_rate_scale);
    get_total_decay() += step_rate_ * weight_decay_;
  }

  void update(size_t row, std::span<const float> gradient) {
    // The initial 1 keeps a row's first, possibly tiny, gradient from causing a full step.
    const float squares = 1 + (state_[2 * row] += kernels::dot(gradient, gradient.data()) / gradient.size());
    apply_decay(row);
    kernels::add_scaled(gradient,
                        -step_rate_ * std::sqrt(std::min(step_count_ / squares, kMaxStepsPerGradient)),
                        parameters_.row(row).data());
  }

  /// Applies the weight decay of the steps since each row's last update.
  void apply_pending_decay() {
    for (size_t row = 0; row < parameters_.rows; ++row) apply_decay(row);
  }

 private:
  static constexpr float kMaxStepsPerGradient = 1000;

  float& get_total_decay() { return state_[2 * parameters_.rows]; }
  void apply_decay(size_t row) {
    const float pending = get_total_decay() - std::exchange(state_[2 * row + 1], get_total_decay());
    kernels::add_scaled(parameters_.row(row), -pending / (1 + pending), parameters_.row(row).data());
  }

  Matrix parameters_;
  Array<float> state_;  // Per row, its summed squares and the decay that it has had; then the total decay.
  float learning_rate_;
  float weight_decay_;
  float step_count_ = 0;
  float step_rate_ = 0;
};

}  // namespace tpgr
