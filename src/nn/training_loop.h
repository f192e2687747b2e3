// The training loop of every model: gradient steps, periodic validation, early stopping and checkpoints.
#pragma once

#include <chrono>
#include <cmath>
#include <functional>
#include <vector>

#include "base/types.h"
#include "nn/checkpoint.h"
#include "tpgr/progress.h"

namespace tpgr {

class Stopwatch {
 public:
  double elapsed_seconds() const {
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start_).count();
  }
  /// A `time_limit` of 0 means no limit.
  double get_remaining_seconds(double time_limit) const {
    return time_limit > 0 ? time_limit - elapsed_seconds() : HUGE_VAL;
  }

 private:
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
};

struct Iteration {
  std::uint64_t index;
  double remaining_fraction;  ///< Of the stage's iteration limit or time limit, whichever is smaller.
};

struct Stage {
  std::string name;
  std::vector<std::span<float>> parameters;
  std::vector<std::span<float>> optimizer_states;
  /// Performs one update and returns the loss. Its randomness must depend only on the iteration's index.
  std::function<double(Iteration)> train_step;
  /// Returns a score to maximize. If unset, every validation counts as an improvement.
  std::function<double()> validate;
  std::optional<double> baseline_score;  ///< Only reported as progress.
  size_t episodes_per_iteration = 0;
  size_t max_iterations = 0;
  double max_seconds = HUGE_VAL;
  size_t validation_interval = 1;
  size_t early_stopping_rounds = 1;     ///< Validations without improvement before the stage stops.
  double min_relative_improvement = 0;  ///< Over the best score. May be negative.
};

struct StageResult {
  StopReason stop_reason = StopReason::kIterationLimit;
  std::uint64_t iteration_count = 0;
  std::uint64_t best_iteration = 0;

  /// Returns whether later stages should run.
  bool is_complete() const {
    return stop_reason != StopReason::kInterrupted && stop_reason != StopReason::kDiverged;
  }
};

/// Trains a stage, resuming from `checkpoint`, and restores the parameters with the best validation score.
StageResult run_stage(const Stage& stage, const Callbacks& callbacks, Checkpoint& checkpoint);

/// Runs a stage that is part of a larger step, without checkpoints or progress reports. Throws Cancelled if
/// `callbacks` request a stop, and InputError if it diverges.
StageResult run_inner_stage(const Stage& stage, const Callbacks& callbacks);

/// Reports the start of a stage that has no iterations. Throws Cancelled if `callbacks` request a stop.
void report_stage(const std::string& stage, const Callbacks& callbacks);

}  // namespace tpgr
