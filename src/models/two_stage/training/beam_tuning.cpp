#include "models/two_stage/training/beam_tuning.h"

#include <cmath>

namespace tpgr {
namespace {

/// The last width is only the reference.
constexpr std::array<size_t, 9> kBeamWidths{2, 3, 4, 6, 8, 12, 16, 24, 48};
constexpr size_t kTuningUserCount = 400;
constexpr double kMinRelativeDcg = 0.995;

/// Returns the DCG of the session's list, with the ranker's odds of a positive reward as the gains.
double compute_predicted_dcg(const TwoStageSession& session) {
  std::vector<ScoredItem> list;
  session.rank_items(session.unseen_items(), get_default_list_length(session.get_phase(kHistoryListLength)),
                     list);
  double total = 1e-30;
  for (size_t rank = 0; rank < list.size(); ++rank) {
    total += std::exp(std::min(list[rank].score / Ranker::kInverseTemperature, 30.0F)) / std::log2(rank + 2);
  }
  return total;
}

}  // namespace

std::array<size_t, kPhaseCount> tune_beam_widths(const TwoStagePolicy& policy, const Fold& fold,
                                                 size_t episode_length, bool is_ordered, Random random) {
  RankingStage ranking_stage = policy.ranking_stage;
  std::array<size_t, kPhaseCount> widths = ranking_stage.beam_widths;
  std::array<std::array<double, kBeamWidths.size()>, kPhaseCount> relative_dcgs{};
  EpisodeSampler sampler(fold, ranking_stage, policy.pipeline, is_ordered);
  const auto measure_state = [&] {
    std::array<double, kBeamWidths.size()> dcgs{};
    for (size_t index = 0; index < kBeamWidths.size(); ++index) {
      ranking_stage.beam_widths.fill(kBeamWidths[index]);
      dcgs[index] = compute_predicted_dcg(sampler.session());
    }
    // A state's weight grows with its number of positive candidates.
    const LabeledCandidates candidates = sampler.get_candidates(1);
    const SessionPhase phase = sampler.session().get_phase(kHistoryListLength);
    const double weight =
        std::sqrt(std::ranges::count_if(candidates.rewards, [](float reward) { return reward > 0; }) + 0.01);
    for (size_t index = 0; index < kBeamWidths.size(); ++index) {
      relative_dcgs[phase][index] += weight * std::min(dcgs[index] / dcgs.back(), 1.0);
    }
    ranking_stage.beam_widths = widths;
  };

  for (size_t user = 0; user < kTuningUserCount; ++user) {
    user % 2 == 0 ? sampler.sample_user(random) : sampler.sample_head_user(random);
    if (user % 2 == 0 && sampler.start_with_history(random)) {
      measure_state();
    } else {
      sampler.start_cold();
    }
    for (size_t step = 0; step < std::min(episode_length, kColdStartSteps) && sampler.step_greedily();
         ++step) {
      if (random.uniform_index(8) == 0) measure_state();
    }
  }
  for (size_t phase = 0; phase < kPhaseCount; ++phase) {
    const auto& phase_dcgs = relative_dcgs[phase];
    if (phase_dcgs.back() == 0) continue;
    const auto narrowest = std::find_if(phase_dcgs.begin(), phase_dcgs.end() - 2, [&](double value) {
      return value >= kMinRelativeDcg * phase_dcgs.back();
    });
    // Sessions exhaust their best nodes. On sparse data the sample is too noisy to show that, so never
    // narrow.
    widths[phase] =
        std::max(kBeamWidths[narrowest - phase_dcgs.begin()], phase == kHistoryPhase ? 0 : widths[phase]);
  }
  return widths;
}

}  // namespace tpgr
