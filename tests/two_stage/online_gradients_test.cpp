#include <gmock/gmock.h>

#include <Eigen/Dense>
#include <numeric>

#include "kernels/kernels.h"
#include "models/two_stage/online/factor_updater.h"
#include "models/two_stage/online/off_policy_gradient.h"
#include "models/two_stage/ranking/ranker.h"
#include "models/two_stage/training/index_builder.h"

namespace tpgr {
namespace {

constexpr size_t kCandidates = 5;

/// Returns the expected total reward of the distinct items among k samples from the softmax.
double compute_slate_value(const std::vector<double>& scores, const std::vector<float>& rewards, size_t k) {
  double total = 0;
  double value = 0;
  for (const double score : scores) total += std::exp(Ranker::kInverseTemperature * score);
  for (size_t item = 0; item < scores.size(); ++item)
    value +=
        rewards[item] * (1 - std::pow(1 - std::exp(Ranker::kInverseTemperature * scores[item]) / total, k));
  return value;
}

/// Calls `visit(slate, probability)` for every slate of k items sampled without replacement by `weights`.
void for_each_slate(const std::vector<float>& weights, size_t k, const auto& visit,
                    std::vector<LoggedAction> slate = {}, double probability = 1) {
  if (slate.size() == k) return visit(slate, probability);
  std::vector<float> remaining_weights = weights;
  for (const LoggedAction& action : slate) remaining_weights[action.candidate] = 0;
  for (size_t item = 0; item < remaining_weights.size(); ++item) {
    if (remaining_weights[item] == 0) continue;
    slate.push_back(
        {item, slate.size(),
         remaining_weights[item] / std::accumulate(remaining_weights.begin(), remaining_weights.end(), 0.0),
         0});
    for_each_slate(weights, k, visit, slate, probability * slate.back().probability);
    slate.pop_back();
  }
}

TEST(TopKGradient, IsUnbiasedForAnyLoggingPolicyAndControlVariate) {
  for (std::uint64_t seed = 0; seed < 12; ++seed) {
    Random random(seed);
    const size_t k = 1 + seed % 3;
    std::vector<double> scores;
    std::vector<float> rewards;
    std::vector<float> predicted_rewards;
    std::vector<float> logging;
    for (size_t item = 0; item < kCandidates; ++item) {
      scores.push_back(random.uniform_signed() / 3);
      rewards.push_back(random.uniform_signed());
      predicted_rewards.push_back(random.uniform_signed());
      logging.push_back(0.05F + random.uniform());
    }
    std::vector<double> mean(kCandidates);
    for_each_slate(logging, k, [&](std::vector<LoggedAction> slate, double probability) {
      for (LoggedAction& action : slate)
        action.advantage = rewards[action.candidate] - predicted_rewards[action.candidate];
      std::vector<float> gradient(pad_size(kCandidates), kernels::kMaskedLogit);
      std::ranges::copy(scores, gradient.begin());
      compute_top_k_gradient(gradient, predicted_rewards, slate, k, 1e6);
      for (size_t item = 0; item < kCandidates; ++item) mean[item] += probability * gradient[item];
    });
    for (size_t item = 0; item < kCandidates; ++item) {
      std::vector<double> perturbed = scores;
      perturbed[item] += 1e-6;
      EXPECT_NEAR(
          mean[item],
          (compute_slate_value(scores, rewards, k) - compute_slate_value(perturbed, rewards, k)) / 1e-6, 2e-3)
          << seed;
    }
  }
}

TEST(TopKGradient, CapsTheWeight) {
  const auto gradient = [](double probability) {
    std::vector<float> scores(pad_size(2), kernels::kMaskedLogit);
    scores[0] = scores[1] = 0;
    compute_top_k_gradient(scores, std::array{0.0F, 0.0F}, std::array{LoggedAction{0, 0, probability, 1}}, 1,
                           10);
    return scores[0];
  };
  EXPECT_FLOAT_EQ(gradient(0.1), -Ranker::kInverseTemperature * 5 / 2);
  EXPECT_FLOAT_EQ(gradient(1e-9), -Ranker::kInverseTemperature * 10 / 2);
}

TEST(FactorGradients, MatchTheGaussianLikelihood) {
  constexpr size_t kImpressionCount = 4;
  ItemIndex index = build_untrained_index(kImpressionCount, false, {}, {}, Random(0));
  ItemFactors& factors = index.factors;
  Random random(3);
  Eigen::MatrixXd vectors(2 * kImpressionCount, factors.dimensions());
  Eigen::VectorXd noises(2 * kImpressionCount);
  Eigen::VectorXd centered(2 * kImpressionCount);
  const std::vector<Event> impressions{{0, 1.0F}, {1, {}}, {2, -0.5F}, {3, 0.5F}};
  for (const auto& [item, reward, is_repeat, time, was_skipped] : impressions) {
    const size_t row = index.get_item_row(item);
    const ItemStatistics& statistics = factors.statistics[row] = {
        random.uniform() / 2, random.uniform(), 0.1F + random.uniform(), 0.1F + random.uniform()};
    noises.segment(2L * item, 2) << statistics.reward_noise, statistics.interaction_noise;
    centered.segment(2L * item, 2) << reward.value_or(0) - statistics.mean_reward,
        (reward ? 1 : 0) - statistics.interaction_rate;
    for (size_t channel = 0; channel < 2; ++channel) {
      std::vector<float> vector(factors.dimensions());
      std::ranges::generate(vector, [&] { return random.uniform_signed() / 8; });
      factors.set_vector(row, channel, vector.data());
      unpack_vector(factors.vectors(channel).row(row), vector.data());
      for (size_t axis = 0; axis < factors.dimensions(); ++axis)
        vectors(2L * item + channel, axis) = vector[axis];
    }
  }
  const Eigen::MatrixXd precision =
      (vectors * vectors.transpose() + Eigen::MatrixXd(noises.asDiagonal())).inverse();
  const Eigen::VectorXd by_mean = precision * centered;
  const Eigen::MatrixXd by_vector = (by_mean * by_mean.transpose() - precision) * vectors;

  std::vector<FactorGradient> gradients;
  append_factor_gradients(index, {}, impressions, gradients);
  ASSERT_EQ(gradients.size(), kImpressionCount);
  for (size_t row = 0; row < 2 * kImpressionCount; ++row) {
    EXPECT_NEAR(gradients[row / 2].mean[row % 2], noises[row] * by_mean[row], 1e-4);
    for (size_t axis = 0; axis < factors.dimensions(); ++axis)
      EXPECT_NEAR(gradients[row / 2].vectors[row % 2 * factors.dimensions() + axis],
                  noises[row] * by_vector(row, axis), 1e-4);
  }
}

}  // namespace
}  // namespace tpgr
