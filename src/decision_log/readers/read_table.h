#pragma once

#include "dataset/catalog.h"
#include "dataset/reward_scale.h"
#include "decision_log/decision_table.h"
#include "tpgr/log_options.h"
#include "tpgr/read_options.h"

namespace tpgr {

/// `window` applies only to the output of `export_log`, since other tables have no finalization times.
/// `context_keys` are the model's, and select the context columns of the other tables.
DecisionTable read_decision_table(const Source& source, const Catalog& catalog, const RewardScale& scale,
                                  std::span<const std::string> context_keys, const LogOptions& window,
                                  const ReadOptions& options);

}  // namespace tpgr
