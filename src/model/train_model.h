#pragma once

#include "evaluation/trainer.h"
#include "tpgr/train.h"

namespace tpgr {

/// Trains the preset of `job.options`. The users file gets the raw events of `source`, of which `job.data`
/// may be a reordered copy, or the merged interactions of `job.data` if `source` is null.
TrainResult train_model(const TrainingJob& job, const Data* source = nullptr);

}  // namespace tpgr
