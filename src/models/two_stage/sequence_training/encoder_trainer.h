// Trains the SequenceNetwork and the item embeddings to predict the next item, by sampled softmax.
#pragma once

#include "models/two_stage/sequence/sequence_index.h"
#include "nn/training_loop.h"

namespace tpgr {

/// Names a stage, sets its time limit and runs it.
using StageRunner = std::function<StageResult(Stage)>;

/// Identifies the events that an encoder has not been trained on. Those on items without an embedding are new
/// too.
struct NewEvents {
  double after_time = -HUGE_VAL;  ///< Also those without a time.
  size_t first_user = SIZE_MAX;   ///< Every event of this and all later users.
};

/// Trains a new encoder for `index`, whose rows are the items of `events`.
StageResult train_encoder(SequenceIndex& index, const EventLog& events, Random random,
                          const StageRunner& run);
/// Continues training briefly, on the new events and a sample of the others.
StageResult continue_encoder(SequenceIndex& index, const EventLog& events, NewEvents new_events,
                             Random random, const StageRunner& run);

}  // namespace tpgr
