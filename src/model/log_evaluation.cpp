#include "decision_log/steps.h"
#include "evaluation/off_policy/reward_calibration.h"
#include "model/model_state.h"
#include "tpgr/off_policy.h"

namespace tpgr {
namespace {

struct WeightedStep {
  size_t session_index;
  float reward;
  float predicted_reward;  ///< For the logged item.
  double weight = 0;
  float expected_reward = NAN;  ///< The mean predicted reward over the model's action distribution.
};

/// Monte Carlo samples for `expected_reward` under exploration. The intervals include their variance.
constexpr int kDrawsPerStep = 4;

std::vector<WeightedStep> compute_weighted_steps(const Model& model, const DecisionTable& log,
                                                 const LogReplay& replay, double explore) {
  return collect_steps<WeightedStep>(log, [&](size_t begin, size_t end, std::vector<WeightedStep>& steps) {
    const std::unique_ptr<PolicySession> policy_session = model.state().policy->start_session();
    for (size_t session_index = begin; session_index < end; ++session_index) {
      Random random = Random(0).fork({session_index});
      const auto add_step = [&](const PolicySession& session, const SlateSampler* sampler,
                                const LoggedStep& logged) {
        WeightedStep& step = steps.emplace_back(session_index, logged.reward.value_or(0),
                                                predict_reward(session, logged.item));
        if (sampler == nullptr) return;
        if (logged.item != kNone)
          step.weight = sampler->compute_probability(logged.item) / logged.probability;
        const int draws = explore > 0 ? kDrawsPerStep : 1;
        step.expected_reward = 0;
        for (int draw = 0; draw < draws; ++draw)
          step.expected_reward += session.predict_reward(sampler->sample_item(random)) / draws;
      };
      for_each_step(replay, session_index, *policy_session, explore, add_step);
    }
  });
}

OffPolicyEstimates compute_estimates(const std::vector<WeightedStep>& steps) {
  const RewardCalibration calibration(steps);
  std::vector<double> rewards, weights, predicted, expected;
  for (const WeightedStep& step : steps) {
    rewards.push_back(step.reward);
    weights.push_back(step.weight);
    predicted.push_back(calibration(step.predicted_reward));
    expected.push_back(calibration(step.expected_reward));
  }
  return estimate_off_policy({rewards, weights, predicted, expected, get_dense_session_indices(steps)});
}

}  // namespace

LogEvaluation evaluate_on_log(const Model& model, const DecisionLog& log, double explore, int threads) {
  kExploreOption.check(explore);
  kThreadsOption.check(threads);
  const ModelState& state = model.state();
  const ReplayModel target{*state.policy, state.catalog, state.scale};
  std::optional<LogReplay> replay(std::in_place, target, log.logged(), state.learned_logs);
  LogEvaluation result{.held_out = replay->counts().used > 0 || replay->counts().already_learned == 0};
  if (!result.held_out) replay.emplace(target, log.logged(), LearnedLogs());
  result.counts = replay->counts();
  result.notes = collect_log_notes(log.logged(), result.counts);
  if (!result.held_out) {
    result.notes.emplace_back(
        "the model has learned from every usable decision of this log, so these estimates are optimistic; "
        "evaluate on later traffic");
  }
  result.estimates.refusal = explain_unusable_log(result.counts);
  if (!result.estimates.refusal.empty()) return result;
  run_with_threads(threads, [&] {
    result.estimates = compute_estimates(compute_weighted_steps(model, log.logged(), *replay, explore));
  });
  return result;
}

}  // namespace tpgr
