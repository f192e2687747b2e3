#pragma once

#include "models/two_stage/training/episode_sampler.h"

namespace tpgr {

/// Returns a beam width per phase: the narrowest of 2, 3, 4, 6, 8, 12, 16 whose lists reach 99.5% of the
/// predicted DCG at width 48, or else 24. Outside the history phase it is at least the policy's current
/// width. The ranker's predictions need a few hundred states, whereas observed rewards would need millions.
std::array<size_t, kPhaseCount> tune_beam_widths(const TwoStagePolicy& policy, const Fold& fold,
                                                 size_t episode_length, bool is_ordered, Random random);

}  // namespace tpgr
