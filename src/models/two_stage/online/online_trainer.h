// Updates a model from a decision log in one chronological pass. Each mini-batch of sessions first gives the
// rankers an off-policy gradient, while it is still held-out data, and then updates the item factors.
#pragma once

#include "decision_log/replay.h"
#include "models/two_stage/training/index_builder.h"
#include "models/two_stage/two_stage_policy.h"
#include "tpgr/update.h"

namespace tpgr {

struct OnlineTrainingJob {
  const DecisionTable& log;
  const LearnedLogs& learned_logs;  ///< Their decisions are skipped.
  const Catalog& catalog;
  const RewardScale& scale;
  size_t training_user_count;
  IndexSettings index_settings;
  const LearnOptions& options;
  const Callbacks& callbacks;
  Random random;
};

/// Updates `policy` in place. Throws InputError if the log has no usable step, and Cancelled if the caller
/// stops it, after which `policy` must be discarded.
LogCounts train_online(TwoStagePolicy& policy, const OnlineTrainingJob& job);

}  // namespace tpgr
