// Tunes, fits and evaluates one method at a time, and aggregates the runs into a result table.
#pragma once

#include "experiment/methods.h"
#include "nn/training_loop.h"

namespace tpgr {

/// The result of one method at one alpha and seed.
struct RunResult {
  std::int64_t seed = 0;
  std::vector<Metric> metrics;
  double training_seconds = 0;
  double decision_microseconds = 0;
  std::vector<CurvePoint> curve;
};

struct MethodRuns {
  std::string name;
  std::string skip_reason;
  Tuning tuning;
  std::vector<std::vector<RunResult>> by_alpha;  ///< Indexed by [alpha][seed]. Holds only finished runs.
  std::optional<TreeView> tree;
};

/// Differences are relative to `reference` if it has a result, and otherwise to the first method with one.
Standings make_result_table(std::span<const MethodRuns> methods, std::span<const double> alphas,
                            std::string_view reference);

class MethodRunner {
 public:
  /// `experiment` and `callbacks` must outlive this object.
  MethodRunner(const ExperimentData& experiment, const Callbacks& callbacks);
  MethodRunner(const MethodRunner&) = delete;
  MethodRunner& operator=(const MethodRunner&) = delete;

  /// Runs the first `alpha_count` alphas with every seed. Sets `skip_reason` if the method cannot finish.
  MethodRuns run(const Method& method, size_t alpha_count, bool keep_tree);
  bool is_stopped() const { return is_stopped_; }

 private:
  struct TimedFit {
    FittedMethod fitted;
    RunResult result;  ///< The results that do not depend on the evaluation alpha.
  };

  void run_all_seeds(const Method& method, size_t alpha_count, bool keep_tree, MethodRuns& runs);
  /// Runs a grid search. Returns the best fit if the method trains in the simulator, else an empty fit.
  TimedFit tune(const Method& method, Tuning& tuning);
  TimedFit fit(const Method& method, const FitRequest& request);
  void measure_ndcg_and_latency(const Method& method, TimedFit& fit, size_t alpha_index);
  void record_progress(Progress progress);

  const ExperimentData& experiment_;
  const Callbacks& caller_callbacks_;
  Callbacks callbacks_;
  bool is_stopped_ = false;
  // State of the current fit.
  std::string label_;
  Stopwatch stopwatch_;
  std::vector<CurvePoint> curve_;
  Progress last_progress_;
  std::uint64_t previous_stage_episodes_ = 0;
};

}  // namespace tpgr
