// The node policies on the Kalman filter's query. See node_training.h for the methods.
#pragma once

#include "models/two_stage/retrieval/item_index.h"
#include "tpgr/progress.h"

namespace tpgr {

void initialize_node_policies(ItemIndex& index);

/// Throws Cancelled if `callbacks.should_stop` returns true.
void distill_node_policies(ItemIndex& index, const CsrMatrix& users, size_t max_iterations,
                           const Callbacks& callbacks, Random random);

}  // namespace tpgr
