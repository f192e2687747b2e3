// Training of the context model: the statistics come from the training users, and the choice of keys and
// their weights from the validation users.
#pragma once

#include "evaluation/trainer.h"
#include "models/two_stage/two_stage_policy.h"

namespace tpgr {

/// Sets `policy.context`, given its trained rankers. Requires `job.contexts`.
void train_context_model(const TrainingJob& job, TwoStagePolicy& policy);

/// Returns `trained` with the statistics of all users but the holdout, and with the item vectors of `index`.
ContextModel refit_context_model(const TrainingJob& job, const ContextModel& trained, const ItemIndex& index);

}  // namespace tpgr
