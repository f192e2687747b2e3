#include "models/two_stage/ranking/losses.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <vector>

#include "kernels/kernels.h"
#include "models/two_stage/ranking/ranker.h"

namespace tpgr {

float compute_listwise_loss(std::span<float> scores, std::span<const float> targets) {
  kernels::log_softmax(scores, 0);
  const float loss = -std::inner_product(targets.begin(), targets.end(), scores.begin(), 0.0F);
  const float total = std::accumulate(targets.begin(), targets.end(), 0.0F);
  kernels::softmax(scores);
  for (size_t i = 0; i < targets.size(); ++i) scores[i] = total * scores[i] - targets[i];
  return loss;
}

float compute_policy_loss(std::span<float> scores, std::span<const float> rewards, size_t chosen,
                          float advantage) {
  for (float& score : scores) score *= Ranker::kInverseTemperature;
  kernels::softmax(scores);
  const float expected = std::inner_product(rewards.begin(), rewards.end(), scores.begin(), 0.0F);
  const float loss = -expected - advantage * std::log(scores[chosen]);
  for (size_t i = 0; i < rewards.size(); ++i)
    scores[i] *= Ranker::kInverseTemperature * (expected - rewards[i] + advantage);
  scores[chosen] -= Ranker::kInverseTemperature * advantage;
  return loss;
}

float compute_churn_loss(std::span<float> scores, std::span<const float> rewards, size_t chosen,
                         float advantage, std::span<const size_t> remaining_misses,
                         std::span<const float> churn_costs) {
  constexpr float kListwiseWeight = 0.3F;
  constexpr float kLikeBonus = 0.3F;  // Any positive reward resets the user's miss count.
  std::vector<float> gains(rewards.size());
  std::vector<float> targets(rewards.size());
  for (size_t i = 0; i < rewards.size(); ++i) {
    gains[i] = rewards[i] - churn_costs[remaining_misses[i]];
    if (remaining_misses[i] > 0) targets[i] = rewards[i] + (rewards[i] > 0 ? kLikeBonus : 0);
  }
  std::vector<float> listwise(scores.begin(), scores.end());
  const float loss = kListwiseWeight * compute_listwise_loss(listwise, targets) +
                     compute_policy_loss(scores, gains, chosen, advantage);
  kernels::add_scaled(listwise, kListwiseWeight, scores.data());
  return loss;
}

}  // namespace tpgr
