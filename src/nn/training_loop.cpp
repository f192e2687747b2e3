#include "nn/training_loop.h"

#include <ranges>

#include "tpgr/error.h"

namespace tpgr {
namespace {

bool should_stop(const Callbacks& callbacks) {
  return callbacks.should_stop && callbacks.should_stop();
}

/// The bound is far above any useful weight, and low enough that no product in a network overflows.
bool are_parameters_bounded(std::span<const float> parameters) {
  return std::ranges::all_of(parameters, [](float value) { return std::abs(value) < 1e4F; });
}

using Spans = std::vector<std::span<float>>;

void flatten(const Spans& spans, Array<float>& flat) {
  for (const std::span<float> values : spans) flat.append(values);
}

size_t get_total_size(const Spans& spans) {
  return std::ranges::fold_left(spans | std::views::transform(std::ranges::size), size_t{0}, std::plus());
}

const float* unflatten(const float* flat, const Spans& spans) {
  for (const std::span<float> values : spans)
    std::copy_n(std::exchange(flat, flat + values.size()), values.size(), values.begin());
  return flat;
}

class TrainingLoop {
 public:
  TrainingLoop(const Stage& stage, const Callbacks& callbacks, Checkpoint& checkpoint)
      : stage_(stage), callbacks_(callbacks), checkpoint_(checkpoint) {}

  StageResult run() {
    if (!restore_checkpoint()) validate();
    bool is_interrupted = false;
    while (is_running() && !is_interrupted) {
      run_iteration();
      is_interrupted = should_stop(callbacks_);
      if (since_written_.elapsed_seconds() > kSecondsBetweenCheckpoints) {
        record_checkpoint();
        checkpoint_.write();
        since_written_ = {};
      }
    }
    record_checkpoint();
    if (is_running()) {
      // An uninterrupted run would not validate here, so this must follow `record_checkpoint`.
      if (!is_validation_due()) validate();
      state_.stop_reason = StopReason::kInterrupted;
    }
    // There are no best parameters if they were out of bounds from the start.
    if (!state_.best_parameters.empty()) unflatten(state_.best_parameters.data(), stage_.parameters);
    return {state_.stop_reason, state_.iteration_count, state_.best_iteration};
  }

 private:
  static constexpr double kSecondsBetweenCheckpoints = 60;

  void run_iteration() {
    state_.stop_reason = check_limits();
    if (!is_running()) return;
    const double iteration_fraction = static_cast<double>(state_.iteration_count) / stage_.max_iterations;
    const double remaining_fraction = std::max(1 - std::max(get_time_fraction(), iteration_fraction), 0.0);
    const double loss = stage_.train_step({state_.iteration_count++, remaining_fraction});
    state_.stop_reason = std::isfinite(loss) ? check_limits() : StopReason::kDiverged;
    if (std::isfinite(loss) && (!is_running() || is_validation_due())) validate();
  }

  /// Keeps the parameters if their score is the best so far, and applies early stopping.
  void validate() {
    if (!std::ranges::all_of(stage_.parameters, are_parameters_bounded)) {
      state_.stop_reason = StopReason::kDiverged;
      return;
    }
    const std::uint64_t iteration = state_.iteration_count;
    const double score = stage_.validate ? stage_.validate() : iteration;
    const double threshold =
        state_.best_score + stage_.min_relative_improvement * std::abs(state_.best_score);
    if (iteration == 0 || score > threshold) {
      state_.best_score = score;
      state_.best_iteration = iteration;
      state_.best_parameters.resize(0);
      flatten(stage_.parameters, state_.best_parameters);
    } else if (iteration - state_.best_iteration >=
               stage_.early_stopping_rounds * stage_.validation_interval) {
      state_.stop_reason = StopReason::kConverged;
    }
    Progress progress{.stage = stage_.name, .episodes = iteration * stage_.episodes_per_iteration};
    if (stage_.validate)
      progress = {progress.stage, progress.episodes, score, state_.best_score, stage_.baseline_score};
    if (callbacks_.progress) callbacks_.progress(progress);
  }

  bool is_running() const { return state_.stop_reason == StopReason::kRunning; }
  bool is_validation_due() const { return state_.iteration_count % stage_.validation_interval == 0; }

  double get_time_fraction() const {
    return stage_.max_seconds > 0 ? since_start_.elapsed_seconds() / stage_.max_seconds : 1;
  }

  StopReason check_limits() const {
    if (state_.iteration_count >= stage_.max_iterations) return StopReason::kIterationLimit;
    return get_time_fraction() >= 1 ? StopReason::kTimeLimit : StopReason::kRunning;
  }

  /// Returns false if the checkpoint has no state that matches this stage.
  bool restore_checkpoint() {
    const StageState* saved = checkpoint_.find(stage_.name);
    const size_t size = get_total_size(stage_.parameters);
    if (saved == nullptr || saved->stop_reason > StopReason::kDiverged ||
        saved->best_parameters.size() != size ||
        saved->current_state.size() != size + get_total_size(stage_.optimizer_states))
      return false;
    state_ = *saved;
    unflatten(unflatten(saved->current_state.data(), stage_.parameters), stage_.optimizer_states);
    return true;
  }

  void record_checkpoint() {
    // A time-limited stage depends on the clock, so a run without the limit must not resume from it.
    if (!checkpoint_.is_enabled() || std::isfinite(stage_.max_seconds)) return;
    StageState copy = state_;
    copy.current_state = {};
    flatten(stage_.parameters, copy.current_state);
    flatten(stage_.optimizer_states, copy.current_state);
    checkpoint_.record(stage_.name, std::move(copy));
  }

  const Stage& stage_;
  const Callbacks& callbacks_;
  Checkpoint& checkpoint_;
  StageState state_;
  Stopwatch since_start_;
  Stopwatch since_written_;
};

}  // namespace

void report_stage(const std::string& stage, const Callbacks& callbacks) {
  if (should_stop(callbacks)) throw Cancelled();
  if (callbacks.progress) callbacks.progress({.stage = stage});
}

StageResult run_stage(const Stage& stage, const Callbacks& callbacks, Checkpoint& checkpoint) {
  return TrainingLoop(stage, callbacks, checkpoint).run();
}

StageResult run_inner_stage(const Stage& stage, const Callbacks& callbacks) {
  Checkpoint no_checkpoint;
  const StageResult result = run_stage(stage, {.should_stop = callbacks.should_stop}, no_checkpoint);
  if (result.stop_reason == StopReason::kDiverged)
    throw InputError("the model's weights give non-finite scores; restore it from a backup or retrain it");
  if (!result.is_complete()) throw Cancelled();
  return result;
}

}  // namespace tpgr
