// The baselines of `tpgr compare`. Each is fitted from a BaselineJob and evaluated as an Agent.
#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "dataset/event_log.h"
#include "evaluation/simulator.h"
#include "policy/agent.h"
#include "tpgr/progress.h"

namespace tpgr {

/// The referenced objects outlive the agents that Baseline::fit returns.
struct BaselineJob {
  const CsrMatrix& training;
  const CsrMatrix& validation;  ///< For early stopping, if the baseline trains in the simulator.
  const EpisodeRules& rules;
  const Callbacks& callbacks;  ///< Progress reports with a validation score form the learning curve.
  Random random;
  double effort = 1;                 ///< Multiplies the episode budget.
  const EventLog* events = nullptr;  ///< The log's rows, if it has times or repeats.
  std::vector<UserId> event_users;   ///< The users of `events` that `training` was made from.
};

struct Hyperparameter {
  std::string_view name;
  std::vector<double> grid;  ///< The values to try. Empty if nothing is tuned.
};

struct Baseline {
  std::string_view name;
  Hyperparameter hyperparameter;
  /// If true, the fit depends on the reward's alpha and is repeated for each one.
  bool trains_in_simulator = false;
  bool depends_on_seed = false;
  bool is_tuned_by_ndcg = false;  ///< Otherwise it is tuned by session reward.
  /// The returned agents own the fitted model. Throws Cancelled if the caller requests a stop.
  std::function<AgentFactory(const BaselineJob& job, double value)> fit;
  /// Returns why the baseline cannot run on `job`, or an empty string. Must be cheap.
  std::function<std::string(const BaselineJob& job)> check_feasibility = [](const auto&) { return ""; };
};

/// Returns the baselines that are fitted on the log alone.
std::vector<Baseline> make_classic_baselines();
/// Returns the baselines of the next-item and date splits. Unlike the others, they can repeat an item.
std::vector<Baseline> make_next_item_baselines();
/// Returns the reinforcement learning baselines: ddpg-knn, ddpg-r and dqn-r.
std::vector<Baseline> make_neural_baselines();

}  // namespace tpgr
