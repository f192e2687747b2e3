#pragma once

#include <vector>

#include "decision_log/replay.h"
#include "models/two_stage/training/ranker_optimizer.h"
#include "models/two_stage/two_stage_policy.h"

namespace tpgr {

struct ReturnSettings {
  float discount;
  float weight_cap;
  float discounted_slate_count;  ///< The expected discounted number of slates that follow a slate in the log.
};

struct SessionEvents {
  std::vector<Event> context;        ///< The initial history, and impressions that are not used for learning.
  std::vector<Event> impressions;    ///< Those with the status LoggedStep::kUsed.
  std::vector<float> slate_rewards;  ///< The mean reward of each replayed slate.

  SessionEvents(const LogReplay& replay, size_t session_index);
};

/// Adds the session's top-k off-policy REINFORCE gradient to `gradients`. `session` must belong to `policy`.
void accumulate_off_policy_gradients(const LogReplay& replay, size_t session_index,
                                     const SessionEvents& events, const TwoStagePolicy& policy,
                                     TwoStageSession& session, const ReturnSettings& settings,
                                     const RankerOptimizer::Gradients& gradients);

}  // namespace tpgr
