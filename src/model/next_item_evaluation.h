#pragma once

#include "evaluation/next_item.h"
#include "model/model_state.h"

namespace tpgr {

/// Evaluates a trained model on the targets that `rule` selects in `source`. A known user's history includes
/// their stored events. Users whose targets the model was trained on are excluded, unless no other remains.
Evaluation evaluate_next_items(const ModelState& model, const Source& source, const TimeSplitRule& rule,
                               const EvalOptions& options, const ReadOptions& read_options);

}  // namespace tpgr
