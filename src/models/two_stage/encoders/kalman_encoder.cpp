#include "models/two_stage/encoders/kalman_encoder.h"

#include <algorithm>
#include <cmath>

#include "kernels/kernels.h"

namespace tpgr {

void UserPosterior::reset() {
  std::ranges::fill(mean_, 0.0F);
  std::ranges::copy(factors_.covariance.values(), covariance_.values().begin());
}

float UserPosterior::update(size_t row, const ChannelVectors& vectors, std::array<float, 2> observation) {
  const ItemStatistics& item = factors_.statistics[row];
  const std::array centered{observation[0] - item.mean_reward, observation[1] - item.interaction_rate};
  // An item that was added without interactions or content neighbors has zero vectors and zero noise.
  const std::array noise{item.reward_noise + 1e-12F, item.interaction_noise + 1e-12F};
  const float innovation = centered[1] - kernels::dot(vectors.interaction(), mean_.data());

  // One Kalman update per channel, sharing the passes over the covariance. Each gain is scaled so that its
  // outer product is the decrease of the covariance.
  ChannelVectors gains(factors_);
  ChannelVectors negated_gains(factors_);
  kernels::affine(vectors.view(), covariance_.values().data(), nullptr, false, gains.view());
  for (size_t channel = 0; channel < factors_.channel_count; ++channel) {
    const std::span<float> gain = gains[channel];
    const float* vector = vectors[channel].data();
    if (channel == 1) kernels::add_scaled(gains[0], -kernels::dot(gains[0], vector), gain.data());
    const float scale = 1 / std::sqrt(std::max(kernels::dot(gain, vector), 0.0F) + noise[channel]);
    for (float& value : gain) value *= scale;
    std::ranges::transform(gain, negated_gains[channel].begin(), std::negate());
    kernels::add_scaled(gain, scale * (centered[channel] - kernels::dot(mean_, vector)), mean_.data());
  }
  kernels::add_outer_products(negated_gains.view(), gains.view(), covariance_.values().data());
  return innovation;
}

void KalmanEncoder::reset() {
  posterior_.reset();
  profile_ = {.embeddings = std::move(profile_.embeddings)};
  std::ranges::fill(profile_.embeddings.values(), 0.0F);
}

void KalmanEncoder::update(EncoderInput& input) {
  const ItemFactors& factors = index_.factors;
  factors.prefetch_row(input.row);
  const ChannelVectors vectors(factors, input.row);
  const float reward = input.reward.value_or(0);
  input.innovation = posterior_.update(input.row, vectors, {reward, input.reward ? 1.0F : 0.0F});
  profile_.steps_since_positive = reward > 0 ? 0 : profile_.steps_since_positive + 1;
  if (!input.reward) {
    ++profile_.ignored_count;
    return;
  }
  const ItemStatistics item = factors.statistics[input.row];
  const std::span<float> sum =
      profile_.embeddings.row(reward > 0 ? UserProfile::kPositive : UserProfile::kNonPositive);
  const std::span<float> recent = profile_.embeddings.row(UserProfile::kRecent);
  for (size_t axis = 0; axis < sum.size(); ++axis) {
    const float term = item.idf_weight * factors.fold_in_weights[axis] *
                       (vectors.reward()[axis] + vectors.interaction()[axis]) / 2;
    sum[axis] += term;
    recent[axis] = UserProfile::kRecencyDecay * recent[axis] + term;
  }
  ++(reward > 0 ? profile_.positive_count : profile_.non_positive_count);
  profile_.total_reward += reward;
  profile_.total_log_popularity += item.log_popularity;
}

void KalmanEncoder::add_to_query(std::span<float> query) const {
  // A high interaction rate indicates a user's own history, for which the profile is the better estimate.
  const float interaction_rate =
      profile_.interaction_count() / (profile_.interaction_count() + profile_.ignored_count + 2);
  const float profile_weight = interaction_rate * interaction_rate;
  const std::span<const float> mean = posterior_.mean();
  const std::span<const float> positive = profile_.embeddings.row(UserProfile::kPositive);
  const std::span<const float> non_positive = profile_.embeddings.row(UserProfile::kNonPositive);
  for (size_t axis = 0; axis < mean.size(); ++axis)
    query[axis] += (1 - profile_weight) * mean[axis] + profile_weight * (positive[axis] + non_positive[axis]);
  query[mean.size()] += (1 - profile_weight) * index_.mean_reward_scale;
}

}  // namespace tpgr
