// Next-item baselines that count events. Their time and memory are linear in the size of the log, so `train`
// and `eval` can report them at any scale.
#pragma once

#include "evaluation/next_item.h"

namespace tpgr {

/// The training data of a baseline: the events of `users` in `log`. It is read only during the fit.
struct UserEvents {
  const EventLog& log;
  std::span<const UserId> users;
};

/// Ranks items by their positive events, which decay with age. The half-life is the time that the latest
/// `recent_fraction` of the events span, so that one value suits a log of a week and a log of many years.
AgentFactory make_recent_popularity_factory(const UserEvents& training, double recent_fraction);
/// Ranks the history's items by their positive events, which decay with age. Recently popular items follow.
AgentFactory make_buy_again_factory(const UserEvents& training, double half_life_days);
/// Ranks items by how often they followed the history's latest positives in training. The weight of each
/// positive is `decay` times that of the next. Recently popular items follow.
AgentFactory make_transitions_factory(const UserEvents& training, double decay);

/// Returns the three baselines with their default hyperparameters.
std::vector<NamedAgentFactory> fit_counting_baselines(const UserEvents& training);

}  // namespace tpgr
