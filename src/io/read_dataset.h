// Reads interaction logs into a Dataset or Histories. docs/data.md specifies the formats.
#pragma once

#include "dataset/raw_events.h"

namespace tpgr {

/// Converts values to rewards with a model's `scale`, or, if it is null, with one inferred from the log.
Dataset read_dataset(const Source& source, const ReadOptions& options, const RewardScale* scale = nullptr);
/// Also stores in `raw_events` what the users file needs beyond the dataset.
Dataset read_dataset(const Source& source, const ReadOptions& options, RawEvents& raw_events);

/// Reads a log without merging repeated pairs or converting values. `learned` is as for `read_log`.
Log read_training_log(const Source& source, const ReadOptions& options, const RewardScale* scale,
                      const LearnedFiles* learned = nullptr);

/// Merges repeated pairs, converts values to rewards on `scale`, and drops the rows without a reward.
void convert_to_rewards(Log& log, const RewardScale& scale);
/// Throws InputError if no row of the converted `log` remains.
void check_has_rewards(const Log& log);

/// Reads users' histories for a model with this `catalog` and `scale`.
Histories read_histories(const Source& source, const ReadOptions& options, const Catalog& catalog,
                         const RewardScale& scale);

}  // namespace tpgr
