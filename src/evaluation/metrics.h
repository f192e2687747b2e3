#pragma once

#include <string>

#include "evaluation/simulator.h"
#include "policy/agent.h"
#include "tpgr/evaluation.h"

namespace tpgr {

struct Metric {
  std::string name;
  std::vector<double> by_user;  ///< A single value for an aggregate metric, such as coverage.
};

double compute_student_t_quantile(double degrees_of_freedom, double probability);
double compute_mean(std::span<const double> values);
/// Returns the unbiased sample variance. Requires at least two values.
double compute_variance(std::span<const double> values);
/// Returns the mean with its 95% Student's t confidence interval.
Estimate estimate_mean(std::span<const double> values);
/// Compares two methods on the same users. Differences are paired by user.
std::vector<Comparison> compare_metrics(std::span<const Metric> model, std::span<const Metric> fixed_list);

/// Runs one cold-start episode per user, without exploration. Returns "reward" (Episode::score),
/// "precision", "recall" and "f1", in that order.
std::vector<Metric> compute_session_metrics(const AgentFactory& make_agent, const CsrMatrix& users,
                                            const EpisodeRules& rules);
inline double compute_mean_reward(const AgentFactory& make_agent, const CsrMatrix& users,
                                  const EpisodeRules& rules) {
  return compute_mean(compute_session_metrics(make_agent, users, rules)[0].by_user);
}

struct ListMetricOptions {
  size_t k = 20;
  bool by_time = false;  ///< Holds out each user's latest interactions instead of random ones.
};

/// Evaluates one top-k list per user, with 80% of the user's interactions as the history. Returns recall,
/// NDCG and catalog coverage over the users with a held-out positive, or nothing if there is no such user.
std::vector<Metric> compute_list_metrics(const AgentFactory& make_agent, const CsrMatrix& users,
                                         const ListMetricOptions& options);

/// Returns the time of one select_items call and its observe calls, on one thread with warm caches. Simulator
/// time is excluded.
double measure_decision_microseconds(const AgentFactory& make_agent, const CsrMatrix& users,
                                     const EpisodeRules& rules);

}  // namespace tpgr
