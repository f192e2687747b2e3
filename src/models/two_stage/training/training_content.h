#pragma once

#include "evaluation/trainer.h"
#include "models/two_stage/content/cold_items.h"

namespace tpgr {

/// Returns null if the items have no content that helps. It never reads the test users.
ContentIndexPtr fit_content(const TrainingJob& job);

/// Returns the result of `hide_random_items` for the index of one fold.
std::vector<ItemId> hide_fold_items(const TrainingJob& job, size_t fold);

}  // namespace tpgr
