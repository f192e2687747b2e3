// The parts of a study that describe the model's tree and the data, rather than a method's quality.
#pragma once

#include "io/read_dataset.h"
#include "tpgr/model.h"
#include "tpgr/study.h"

namespace tpgr {

/// Returns the whole tree of a small catalog, or the top levels of a large one: at most a few thousand nodes
/// and about 20,000 items.
TreeView sample_tree(const Model& model);

/// Returns the mean rating after each streak length. Empty unless the log has ratings and timestamps.
std::vector<StreakRow> compute_streak_rows(const Dataset& data);

}  // namespace tpgr
