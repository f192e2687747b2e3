#include "models/two_stage/online/factor_updater.h"

#include <Eigen/Cholesky>
#include <cmath>
#include <ranges>

#include "base/parallel.h"
#include "kernels/kernels.h"
#include "models/two_stage/encoders/kalman_encoder.h"
#include "policy/policy.h"

namespace tpgr {
namespace {

/// Bounds the learning rate from below, so that the model tracks drifting preferences.
constexpr float kMaxEffectiveCount = 20000;
/// A session only partly identifies its user, so an impression counts this much toward an item's vector.
constexpr float kVectorCountWeight = 0.2F;
/// Pseudo-counts that keep the first impressions from determining a vector or a mean rating.
constexpr float kVectorPriorCount = 100;
constexpr float kMeanRatingPriorCount = 5;
/// The effective count at which a cold item starts to count as having users.
constexpr float kWarmItemCount = 50;
constexpr float kInitialNoiseScale = 0.02F;
/// A floor on the user count in log-popularity, for a model with few or no training users.
constexpr float kMinUserCount = 1000;

}  // namespace

void append_factor_gradients(const ItemIndex& index, std::span<const Event> context,
                             std::span<const Event> impressions, std::vector<FactorGradient>& gradients) {
  const ItemFactors& factors = index.factors;
  const auto get_observation = [](const Event& event, float response_rate_ratio) {
    return std::array{event.reward.value_or(0) / response_rate_ratio,
                      (event.reward ? 1 : 0) / response_rate_ratio};
  };
  UserPosterior posterior(factors);
  const auto observe_events = [&](std::span<const Event> events, float response_rate_ratio) {
    for (const Event& event : events) {
      const std::uint32_t row = index.get_item_row(event.item);
      posterior.update(row, {factors, row}, get_observation(event, response_rate_ratio));
    }
  };
  observe_events(context, 1);
  observe_events(impressions, index.online_statistics.response_rate_ratio);
  const std::span<const float> user = posterior.mean();
  float leverage = 2;
  for (size_t axis = 0; axis < user.size(); ++axis)
    leverage += user[axis] * user[axis] / factors.covariance.row(axis)[axis];

  for (const Event& event : impressions) {
    const std::uint32_t row = index.get_item_row(event.item);
    const std::array observation = get_observation(event, index.online_statistics.response_rate_ratio);
    const std::array means{factors.statistics[row].mean_reward, factors.statistics[row].interaction_rate};
    const ChannelVectors vectors(factors, row);
    ChannelVectors covariances(factors);  // Between z and each channel's prediction.
    kernels::affine(vectors.view(), posterior.covariance().values().data(), nullptr, false,
                    covariances.view());
    FactorGradient& gradient = gradients.emplace_back(event.item, leverage);
    gradient.vectors.resize(factors.channel_count * user.size());
    for (size_t channel = 0; channel < factors.channel_count; ++channel) {
      const std::span<const float> covariance = covariances[channel];
      const float residual =
          observation[channel] - means[channel] - kernels::dot(vectors[channel], user.data());
      gradient.mean[channel] = residual;
      gradient.variance[channel] =
          residual * residual + std::max(kernels::dot(vectors[channel], covariance.data()), 0.0F);
      for (size_t axis = 0; axis < user.size(); ++axis)
        gradient.vectors[channel * user.size() + axis] = residual * user[axis] - covariance[axis];
    }
  }
}

OnlineFactorUpdater::OnlineFactorUpdater(ItemIndex& index, size_t training_user_count, Random random)
    : index_(index),
      training_user_count_(training_user_count),
      random_(random),
      precision_(index.factors.covariance) {
  const size_t size = index.factors.dimensions();
  Eigen::Map<Eigen::MatrixXf> precision(precision_.values().data(), size, size);
  const Eigen::MatrixXf covariance = precision;
  const Eigen::MatrixXf identity = Eigen::MatrixXf::Identity(size, size);
  precision = (covariance + identity * (0.05F * covariance.trace() / size)).llt().solve(identity);
}

/// Adds noise to a cold item's vectors, because the gradient vanishes where all vectors are zero.
std::vector<float> OnlineFactorUpdater::make_initial_vectors(ItemId item) const {
  const ItemFactors& factors = index_.factors;
  const ItemStatistics& statistics = index_.get_item_statistics(item);
  ChannelVectors vectors(factors, index_.get_item_row(item));
  Random random = random_.fork({item});
  for (size_t axis = 0; axis < factors.dimensions() && !statistics.has_users(); ++axis) {
    const float noise = kInitialNoiseScale * random.uniform_signed() *
                        std::sqrt(statistics.reward_noise * precision_.row(axis)[axis]);
    for (size_t channel = 0; channel < factors.channel_count; ++channel) vectors[channel][axis] += noise;
  }
  return {std::from_range, vectors.values()};
}

void OnlineFactorUpdater::apply_gradients(std::span<const std::vector<FactorGradient>> shards) {
  IndexMap items;
  std::vector<FactorGradient> sums;
  std::vector<float> impression_counts;
  for (const FactorGradient& gradient : shards | std::views::join) {
    const std::uint32_t index = items.insert(gradient.item);
    if (index == sums.size()) {
      sums.push_back({.item = gradient.item, .vectors = std::vector<float>(gradient.vectors.size())});
      impression_counts.push_back(0);
      if (updated_items_.insert(gradient.item) == vectors_.size())
        vectors_.push_back(make_initial_vectors(gradient.item));
    }
    ++impression_counts[index];
    FactorGradient& sum = sums[index];
    sum.leverage += gradient.leverage;
    for (size_t channel = 0; channel < index_.factors.channel_count; ++channel) {
      sum.mean[channel] += gradient.mean[channel];
      sum.variance[channel] += gradient.variance[channel];
    }
    kernels::add_scaled(gradient.vectors, 1, sum.vectors.data());
  }
  parallel_blocks(sums.size(), 128, [&](size_t begin, size_t end) {
    for (size_t index = begin; index < end; ++index)
      update_item(sums[index], impression_counts[index], vectors_[updated_items_.find(sums[index].item)]);
  });
}

void OnlineFactorUpdater::update_item(const FactorGradient& sum, float impression_count,
                                      std::span<float> vectors) const {
  require_finite_scores(std::isfinite(sum.leverage + sum.variance[0] + sum.variance[1]));
  ItemFactors& factors = index_.factors;
  const std::uint32_t row = index_.get_item_row(sum.item);
  // Where interactions are rarer than in the training data, an impression is worth less than a training user.
  const float weight = std::min(index_.online_statistics.response_rate_ratio, 1.0F);
  float& count = index_.online_statistics.effective_counts[sum.item];
  count = std::min(count, kMaxEffectiveCount) + weight * impression_count;
  const float mean_rate = weight / count;
  const float offline_count = std::min(count, training_user_count_);
  // The leverage term prevents overshooting, since all items of a session move at once.
  const float vector_rate =
      weight / std::max(kVectorPriorCount + offline_count + kVectorCountWeight * (count - offline_count),
                        weight * sum.leverage);

  ChannelVectors directions(factors);
  kernels::affine({sum.vectors.data(), factors.channel_count, factors.dimensions()},
                  precision_.values().data(), nullptr, false, directions.view());
  kernels::add_scaled(directions.values(), vector_rate, vectors.data());
  for (size_t channel = 0; channel < factors.channel_count; ++channel)
    factors.set_vector(row, channel, &vectors[channel * factors.dimensions()]);

  ItemStatistics& item = factors.statistics[row];
  const size_t interaction = factors.channel_count - 1;
  item.mean_reward += mean_rate * sum.mean[0];
  item.interaction_rate = std::max(item.interaction_rate + mean_rate * sum.mean[interaction], 0.0F);
  const auto noise = ItemStatistics::compute_noise_variances(sum.variance[0] / impression_count,
                                                             sum.variance[interaction] / impression_count);
  item.reward_noise += mean_rate * impression_count * (noise.reward - item.reward_noise);
  item.interaction_noise += mean_rate * impression_count * (noise.interaction - item.interaction_noise);

  factors.mean_rewards[row] = item.mean_reward;
  item.log_popularity = std::log(item.interaction_rate + 1 / std::max(training_user_count_, kMinUserCount));
  item.mean_rating = std::clamp((item.mean_reward * count + kMeanRatingPriorCount * item.mean_rating) /
                                    (item.interaction_rate * count + kMeanRatingPriorCount),
                                -1.0F, 1.0F);
  if (!item.has_users() && count >= kWarmItemCount) item.weighted_user_count = 1;
}

}  // namespace tpgr
