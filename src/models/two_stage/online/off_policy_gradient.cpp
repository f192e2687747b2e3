#include "models/two_stage/online/off_policy_gradient.h"

#include <cmath>
#include <numeric>

#include "kernels/kernels.h"
#include "tree/advantages.h"

namespace tpgr {

double compute_inverse_propensity(const LoggedAction& action, size_t k) {
  return (1 / action.probability + static_cast<double>(k - 1 - action.position)) / k;
}

void compute_top_k_gradient(std::span<float> scores, std::span<const float> predicted_rewards,
                            std::span<const LoggedAction> actions, size_t k, float weight_cap) {
  for (float& score : scores) score *= Ranker::kInverseTemperature;
  kernels::softmax(scores);
  thread_local std::vector<float> gains;
  gains.resize(predicted_rewards.size());
  for (size_t i = 0; i < gains.size(); ++i) gains[i] = scores[i] * predicted_rewards[i];
  for (const LoggedAction& action : actions) {
    gains[action.candidate] +=
        std::min<double>(scores[action.candidate] * compute_inverse_propensity(action, k), weight_cap) *
        action.advantage;
  }
  // The top-k correction: an item that is certain to be in the slate gains nothing from a higher score.
  for (size_t i = 0; i < gains.size() && k > 1; ++i) gains[i] *= k * std::pow(1 - scores[i], k - 1.0F);
  const float total = std::accumulate(gains.begin(), gains.end(), 0.0F);
  for (size_t i = 0; i < gains.size(); ++i)
    scores[i] = Ranker::kInverseTemperature * (scores[i] * total - gains[i]);
}

SessionEvents::SessionEvents(const LogReplay& replay, size_t session_index) {
  replay.read_session(session_index, [&](std::span<const Event> history, std::span<const LoggedStep> slate) {
    if (slate_rewards.empty()) context.assign(history.begin(), history.end());
    float total = 0;
    for (const LoggedStep& step : slate) {
      total += step.reward.value_or(0);
      if (step.item != kNone)
        (step.status == LoggedStep::kUsed ? impressions : context).push_back({step.item, step.reward});
    }
    slate_rewards.push_back(total / slate.size());
  });
}

void accumulate_off_policy_gradients(const LogReplay& replay, size_t session_index,
                                     const SessionEvents& events, const TwoStagePolicy& policy,
                                     TwoStageSession& session, const OnlineTrainingJob& job,
                                     RankerOptimizer& optimizer, size_t shard_index) {
  const auto discount = static_cast<float>(job.options.discount);
  const double continuation =
      job.options.discount * (1 - (job.log.session_count() + 1.0) / (job.log.decisions.size() + 1.0));
  // The expected discounted number of slates that follow a slate in the log.
  const auto future_slate_count = static_cast<float>(continuation / (1 - continuation));
  std::vector<float> returns = events.slate_rewards;
  compute_discounted_returns(returns, discount);
  returns.push_back(0);
  const float response_rate_ratio = policy.index.online_statistics.response_rate_ratio;
  std::vector<ScoredSlot> candidates;
  std::vector<float> predicted_rewards;
  std::vector<float> scores;
  std::vector<LoggedAction> actions;
  Ranker::Activations activations;
  size_t slate_index = 0;
  replay.replay_session(session_index, session, [&](const DecisionContext& decision) {
    const float future_return = discount * returns[++slate_index];
    const size_t k = decision.slate.size();
    const SessionPhase phase = session.get_phase(k);
    // The control variate is the factor model's prediction, and would pull this ranker away from next items.
    if (phase == kSequencePhase) return;
    session.retrieve_candidates(decision.eligible, k, phase, candidates);
    if (candidates.size() <= k) return;
    const Matrix features = session.extract_features(candidates, phase);
    predicted_rewards.resize(candidates.size());
    for (size_t row = 0; row < predicted_rewards.size(); ++row)
      predicted_rewards[row] =
          std::clamp(response_rate_ratio * features.row(row)[kPredictedRewardColumn], -1.0F, 1.0F);
    // The baseline of the future return must depend on neither the action nor whether the session continued.
    const float future_advantage = future_return - future_slate_count * std::ranges::max(predicted_rewards);

    actions.clear();
    for (size_t position = 0; position < k; ++position) {
      const LoggedStep& step = decision.slate[position];
      if (step.status != LoggedStep::kUsed) continue;
      const size_t candidate =
          std::ranges::find(candidates, policy.tree().item_slot(step.item), &ScoredSlot::slot) -
          candidates.begin();
      if (candidate == candidates.size()) continue;
      actions.push_back({candidate, position, step.probability,
                         step.reward.value_or(0) - predicted_rewards[candidate] + future_advantage});
    }

    const Ranker& ranker = policy.ranking_stage.rankers[phase];
    scores.assign(pad_size(candidates.size()), kernels::kMaskedLogit);
    ranker.scaler().transform(features);
    ranker.forward(features, scores, activations);
    const float ranker_weight = session.apply_context(candidates, scores);
    compute_top_k_gradient(scores, predicted_rewards, actions, k, static_cast<float>(job.options.weight_cap));
    for (float& gradient : scores) gradient *= ranker_weight;
    ranker.backward(activations, scores, optimizer.gradient(shard_index, phase));
  });
}

}  // namespace tpgr
