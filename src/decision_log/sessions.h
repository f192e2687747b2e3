#pragma once

#include "dataset/reward_scale.h"
#include "decision_log/stored_records.h"

namespace tpgr {

/// Returns the streams that have a decision in `window`, sorted by the time of the last such decision.
std::vector<std::uint32_t> sort_sessions(const StoredRecords& stored, const Groups<std::uint32_t>& streams,
                                         const LogOptions& window);

/// Reconstructs the history and the rewards of each decision in `window`.
DecisionTable build_decision_table(StoredRecords stored, const RewardScale& scale, const LogOptions& window);

}  // namespace tpgr
