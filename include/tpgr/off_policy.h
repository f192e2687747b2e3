/// @file
/// Off-policy evaluation of a model on another policy's decisions. See docs/estimates.md.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "tpgr/decision_log.h"
#include "tpgr/estimators.h"

namespace tpgr {

/// The result of `evaluate_on_log`.
struct LogEvaluation {
  OffPolicyEstimates estimates;  ///< The model's estimated reward.
  bool held_out = true;  ///< False if the model was trained on these decisions, which biases them upward.
  LogCounts counts;      ///< How many impressions were used and skipped.
  std::vector<std::string> notes;  ///< Warnings.
};

/// Estimates the reward of `model`, with exploration probability `explore`, on the decisions that it was not
/// trained on. If there are none, it uses all decisions and clears LogEvaluation::held_out.
LogEvaluation evaluate_on_log(const Model& model, const DecisionLog& log, double explore = 0,
                              int threads = 0);

/// The result of `try_candidate`.
struct Verdict {
  bool promote = false;  ///< Whether the candidate passed the test.
  /// Whether the candidate is significantly worse. If neither flag is set, more data may decide the test.
  bool worse = false;
  std::string reason;  ///< A one-line explanation.
  /// The candidate's reward per impression minus the incumbent's. Empty if the log is insufficient.
  std::optional<Estimate> gain;
  LogCounts counts;                ///< How many impressions were used and skipped.
  std::vector<std::string> notes;  ///< Warnings.
};

/// Runs a non-inferiority test of `candidate` against `incumbent` on the decisions that neither was trained
/// on.
Verdict try_candidate(const Model& candidate, const Model& incumbent, const DecisionLog& log,
                      int threads = 0);

/// The options of `tpgr eval` for a decision log.
struct LogEvalOptions {
  Source log;              ///< The source for DecisionLog::read.
  LogOptions log_options;  ///< How to read `log`.
  double explore = 0;      ///< The exploration probability of the evaluated policy.

  /// Calls `visit(option, field)` for each option.
  static void for_each_option(auto& self, auto&& visit) {
    visit(Option{"log", "Decision log to evaluate on: a server's state, or a table with propensities"},
          self.log);
    LogOptions::for_each_option(self.log_options, visit);
    visit(kExploreOption, self.explore);
  }

  /// Throws InputError unless exactly one of the data and `log` is given, with only the options that apply to
  /// it.
  void check_beside(const EvalOptions& options, bool has_data, bool has_incumbent) const;
};

}  // namespace tpgr
