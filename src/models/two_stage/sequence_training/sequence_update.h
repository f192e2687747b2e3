// Brings a SequenceIndex up to date with a log. Its rows must be the log's items.
#pragma once

#include "models/two_stage/sequence_training/encoder_trainer.h"

namespace tpgr {

/// Returns the latest time of a positive event, or 0 if none has a time. It ignores the few times that lie
/// far beyond all others, which are errors.
double find_latest_time(const EventLog& events);

/// Replaces the activity, the latest time and, if `with_transitions`, the transitions by those of `events`.
void recount_events(SequenceIndex& index, const EventLog& events, bool with_transitions);

/// `events` is the whole log, including what `index` has learned from. Throws Cancelled if `callbacks`
/// request a stop, as does the function below.
void update_from_log(SequenceIndex& index, const EventLog& events, const Callbacks& callbacks, Random random);

/// Adds live traffic. `impressions` are only the new events, and `sessions` also have the users' earlier
/// ones. The transitions stay unchanged, because recounting them needs the whole log.
void update_from_sessions(SequenceIndex& index, const EventLog& impressions, const EventLog& sessions,
                          const Callbacks& callbacks, Random random);

}  // namespace tpgr
