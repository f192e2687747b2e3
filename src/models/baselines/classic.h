// The agent factories of the baselines that are fitted on the log alone. gaussian.h has one more.
#pragma once

#include <string>

#include "embedding/factorization.h"
#include "evaluation/simulator.h"
#include "policy/agent.h"
#include "tpgr/progress.h"

namespace tpgr {

/// Item-kNN with unpruned cosine similarities. `shrink` is added to each item's positive count.
AgentFactory make_item_knn_factory(const CsrMatrix& users, float shrink);

/// EASE (Steck 2019): a ridge regression of each item's positives on those of all other items.
AgentFactory make_ease_factory(const CsrMatrix& users, float ridge, const Callbacks& callbacks);
/// Returns why the items x items matrix is too large, or an empty string.
std::string check_ease_feasibility(const CsrMatrix& users);

/// Implicit-feedback matrix factorization. A positive has the weight 1 + `confidence`.
AgentFactory make_als_factory(const CsrMatrix& users, float confidence, Random random,
                              const Callbacks& callbacks);

struct BanditOptions {
  size_t rank = kFactorRank;  ///< A multiple of kPad.
  float ridge = 1;            ///< An item's noise variance, as a multiple of its residual variance.
  float exploration = 0;      ///< The confidence bound, in standard deviations of the predicted reward.
};

/// Lower bound on the residual variance, which is 0 for an unrated or perfectly fitted item.
inline constexpr float kMinBanditNoise = 1e-3F;

/// Models reward = item mean + dot(features, user weights) + noise. The features are item factors divided by
/// sqrt(user_count), so the training users' weights have unit mean square and the prior is standard normal.
AgentFactory make_linear_bandit_factory(const CsrMatrix& users, const BanditOptions& options, Random random);

/// Wraps agents so that each slate position takes the best item that does not reach the topic limit, or the
/// best item if all do. `rules.topics` must outlive the agents.
AgentFactory make_topic_constrained_factory(AgentFactory make_agent, const EpisodeRules& rules);

}  // namespace tpgr
