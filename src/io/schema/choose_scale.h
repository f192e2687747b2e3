#pragma once

#include <optional>

#include "dataset/log.h"

namespace tpgr {

/// Returns the scale if the options determine it without the data.
std::optional<RewardScale> parse_declared_scale(const ReadOptions& options);

RewardScale apply_unrated_option(RewardScale scale, const ReadOptions& options);

/// Throws InputError if the options conflict with a model's `scale`.
void check_options_match_scale(const ReadOptions& options, const RewardScale& scale);

/// Chooses the scale from the options or else from the raw values. For counts, the caller sets `high` with
/// `compute_count_cap`.
RewardScale choose_scale(Log& log, const ReadOptions& options);

/// Uses the name of the value column and the distribution of its values. If they are ambiguous, throws
/// InputError with the option for each interpretation.
RewardScale infer_feedback(Log& log, const ReadOptions& options);

/// Returns the count that maps to reward 1: the 99th percentile. Repeated pairs must have been merged.
double compute_count_cap(const Log& log);

/// Adds notes about values that `scale`, which was chosen from other data, accepts but clamps.
void note_out_of_range_values(Log& log, const RewardScale& scale);

}  // namespace tpgr
