// What the sequence model learns from a decision log. `sessions` are indices of the log's sessions.
#pragma once

#include "decision_log/replay.h"
#include "models/two_stage/retrieval/item_index.h"
#include "tpgr/progress.h"

namespace tpgr {

/// Returns `index.sequence` with one row per item, after refreshing its trends and continuing its encoder.
SequenceIndex learn_sequences(const ItemIndex& index, const LogReplay& replay,
                              std::span<const size_t> sessions, const Callbacks& callbacks, Random random);

/// Off-policy policy gradient for the node policies on the sequence encoder.
void reinforce_from_log(ItemIndex& index, const LogReplay& replay, std::span<const size_t> sessions,
                        const Callbacks& callbacks, Random random);

}  // namespace tpgr
