#include "models/two_stage/encoders/item_factors.h"

#include <algorithm>
#include <cmath>

#include "base/array_checks.h"
#include "base/parallel.h"
#include "embedding/factorization.h"
#include "kernels/kernels.h"

namespace tpgr {
namespace {

constexpr size_t kFitBlockSize = 512;
/// Pseudo-counts that regularize the statistics of items with few users.
constexpr float kIdfPriorCount = 10;
constexpr float kRatingPriorCount = 5;

/// Maps [-1, 1] to [0, 1]. The result is the mean of the two channels, so fold-in needs no third vector.
float rescale_reward(float reward) {
  return (reward + 1) / 2;
}

/// Truncated SVD that down-weights active users and popular items, so that the axes also cover the long tail.
Factors factorize_weighted_rewards(const CsrMatrix& users, std::span<const float> idf_weights,
                                   size_t dimensions, Random random) {
  CsrMatrix weighted = users;
  parallel_blocks(users.row_count(), kFitBlockSize, [&](size_t begin, size_t end) {
    for (size_t user = begin; user < end; ++user) {
      const float weight = compute_user_weight(users.row(user).size());
      for (SparseEntry& entry : weighted.row(user))
        entry.reward = rescale_reward(entry.reward) * std::sqrt(weight * idf_weights[entry.index]);
    }
  });
  return factorize(weighted, weighted.transpose(), dimensions, random);
}

Array<float> compute_idf_weights(const CsrMatrix& users) {
  Array<float> weights(users.column_count, kIdfPriorCount);
  for (const SparseEntry entry : users.entries) weights[entry.index] += rescale_reward(entry.reward);
  for (float& weight : weights) weight = 1 / std::sqrt(weight);
  return weights;
}

/// Returns users x (2 * dimensions): each user's contribution to an item vector, then their centered z.
DenseMatrix make_user_vectors(const CsrMatrix& users, const DenseMatrix& left_vectors) {
  const size_t dimensions = left_vectors.cols();
  DenseMatrix vectors(users.row_count(), 2 * dimensions);
  std::vector<double> total(dimensions);
  for (size_t user = 0; user < users.row_count(); ++user) {
    const float scale = std::sqrt(compute_user_weight(users.row(user).size()));
    for (size_t axis = 0; axis < dimensions; ++axis) {
      vectors.row(user)[axis] = left_vectors.row(user)[axis] * scale;
      total[axis] += vectors.row(user)[dimensions + axis] = left_vectors.row(user)[axis] / scale;
    }
  }
  for (size_t user = 0; user < users.row_count(); ++user) {
    for (size_t axis = 0; axis < dimensions; ++axis)
      vectors.row(user)[dimensions + axis] -= total[axis] / users.row_count();
  }
  return vectors;
}

/// Returns transpose(vector) * matrix * vector.
float compute_quadratic_form(const DenseMatrix& matrix, std::span<const float> vector) {
  VectorBuffer product;
  kernels::affine({vector.data(), 1, vector.size()}, matrix.values().data(), nullptr, false,
                  {product.data(), 1, vector.size()});
  return kernels::dot(vector, product.data());
}

/// Fits the vectors and statistics of one item at a time, given the user vectors.
class ItemFactorFitter {
 public:
  ItemFactorFitter(const CsrMatrix& users, DenseMatrix user_vectors)
      : by_item_(users.transpose()),
        user_vectors_(std::move(user_vectors)),
        user_weights_(users.row_count()),
        user_count_(std::max<size_t>(users.row_count(), 1)) {
    double total_weight = 0;
    for (size_t user = 0; user < users.row_count(); ++user)
      total_weight += user_weights_[user] = compute_user_weight(users.row(user).size());
    mean_weight_ = users.row_count() == 0 ? 1 : total_weight / user_count_;
    double total_reward = 0;
    for (const SparseEntry entry : users.entries) total_reward += entry.reward;
    mean_rating_ = total_reward / std::max<size_t>(users.entries.size(), 1);
  }

  DenseMatrix compute_covariance() const {
    const size_t dimensions = user_vectors_.cols() / 2;
    const size_t row_count = user_vectors_.rows();
    const ConstMatrix centered{user_vectors_.values().data() + (row_count == 0 ? 0 : dimensions), row_count,
                               dimensions, 2 * dimensions};
    DenseMatrix covariance(dimensions, dimensions);
    std::ranges::transform(compute_gram_matrix(centered), covariance.values().begin(),
                           [&](double sum) { return sum / user_count_; });
    return covariance;
  }

  /// Writes the item's vectors to `factors`, whose covariance must be set.
  ItemStatistics fit_item(ItemId item, ItemFactors& factors) const {
    ItemStatistics result{.user_count = static_cast<float>(by_item_.row(item).size())};
    double total = 0;
    double squares = 0;
    for (const SparseEntry entry : by_item_.row(item)) {
      total += entry.reward;
      squares += entry.reward * entry.reward;
      result.weighted_user_count += user_weights_[entry.index];
    }
    result.mean_reward = total / user_count_;
    result.interaction_rate = result.user_count / user_count_;
    result.mean_rating = (total + kRatingPriorCount * mean_rating_) / (result.user_count + kRatingPriorCount);
    result.log_popularity = std::log((result.user_count + 1) / user_count_);
    result.log_user_weight = std::log((result.weighted_user_count + mean_weight_) / (result.user_count + 1));

    const VectorFit reward =
        fit_vector(item, 0, squares / user_count_ - std::pow(result.mean_reward, 2), factors);
    const VectorFit interaction =
        factors.channel_count == 1
            ? reward
            : fit_vector(item, 1, result.interaction_rate * (1 - result.interaction_rate), factors);
    result.reward_noise = compute_reward_noise(reward.residual_variance);
    result.interaction_noise = compute_interaction_noise(interaction.residual_variance);
    if (result.user_count > 0)
      result.explained_fraction = std::min(interaction.squared_norm / result.weighted_user_count, 1.0F);
    return result;
  }

 private:
  struct VectorFit {
    float residual_variance;
    float squared_norm;
  };

  VectorFit fit_vector(ItemId item, size_t channel, float variance, ItemFactors& factors) const {
    std::array<float, 2 * kMaxDimensions> sums;
    kernels::sum_sparse_rows(by_item_.row(item), channel == 1, user_vectors_.view(), sums.data());
    factors.set_vector(item, channel, sums.data());
    const std::span<const float> vector(sums.data(), factors.dimensions());
    const float residual = variance - 2 * kernels::dot(vector, &sums[vector.size()]) / user_count_ +
                           compute_quadratic_form(factors.covariance, vector);
    return {std::max(residual, 0.0F), kernels::dot(vector, vector.data())};
  }

  CsrMatrix by_item_;
  DenseMatrix user_vectors_;
  Array<float> user_weights_;
  float user_count_;
  float mean_weight_ = 0;
  float mean_rating_ = 0;
};

ItemFactors make_zero_factors(size_t row_count, size_t channel_count, DenseMatrix covariance) {
  return {.packed_vectors = Array<std::uint32_t>(row_count * channel_count * covariance.cols() / 2),
          .channel_count = channel_count,
          .statistics = Array<ItemStatistics>(row_count),
          .mean_rewards = Array<float>(row_count),
          .covariance = std::move(covariance)};
}

}  // namespace

float compute_user_weight(size_t interaction_count) {
  return std::pow(static_cast<float>(std::max<size_t>(interaction_count, 1)), -0.4F);
}

ItemFactors ItemFactors::fit(const CsrMatrix& users, size_t dimensions, Random random) {
  const Array<float> idf_weights = compute_idf_weights(users);
  Factors svd = factorize_weighted_rewards(users, idf_weights, dimensions, random);
  const ItemFactorFitter fitter(users, make_user_vectors(users, std::exchange(svd.left_vectors, {})));

  const bool is_implicit =
      std::ranges::all_of(users.entries, [](SparseEntry entry) { return entry.reward == 1; });
  ItemFactors result =
      make_zero_factors(users.column_count, is_implicit ? 1 : 2, fitter.compute_covariance());
  parallel_blocks(users.column_count, kFitBlockSize, [&](size_t begin, size_t end) {
    for (size_t item = begin; item < end; ++item) {
      result.statistics[item] = fitter.fit_item(item, result);
      result.statistics[item].idf_weight = idf_weights[item];
      result.mean_rewards[item] = result.statistics[item].mean_reward;
    }
  });
  // The ridge penalty is the smallest retained eigenvalue, which shrinks the axes near the truncation most.
  const float ridge = std::pow(svd.singular_values.back(), 2);
  for (const float value : svd.singular_values)
    result.fold_in_weights.push_back(value > 0 ? 1 / (value * value + ridge) : 0);
  return result;
}

ItemFactors ItemFactors::make_untrained(size_t item_count, size_t dimensions, bool is_implicit) {
  constexpr float kPriorVariance = 0.1F;
  const ItemStatistics prior{.reward_noise = compute_reward_noise(kPriorVariance),
                             .interaction_noise = compute_interaction_noise(kPriorVariance),
                             .idf_weight = 1};
  ItemFactors result = make_zero_factors(item_count, is_implicit ? 1 : 2, {dimensions, dimensions});
  result.statistics = {item_count, prior};
  result.fold_in_weights = {dimensions, 1};
  for (size_t axis = 0; axis < dimensions; ++axis) result.covariance.row(axis)[axis] = 1;
  return result;
}

void ItemFactors::set_vector(size_t row, size_t channel, const float* values) {
  const size_t word_count = dimensions() / 2;
  pack_vector(values, packed_vectors.slice((row * channel_count + channel) * word_count, word_count));
}

float ItemFactors::compute_total_variance() const {
  float variance = 1e-12F;
  for (size_t axis = 0; axis < dimensions(); ++axis) variance += covariance.row(axis)[axis];
  return variance;
}

float ItemFactors::compute_explained_variance(size_t row) const {
  return std::max(compute_quadratic_form(covariance, ChannelVectors(*this, row).reward()), 0.0F);
}

ItemFactors ItemFactors::select_rows(std::span<const std::uint32_t> source_rows) const {
  ItemFactors result = make_zero_factors(source_rows.size(), channel_count, covariance);
  result.fold_in_weights = fold_in_weights;
  const size_t stride = reward_vectors().stride;
  parallel_blocks(source_rows.size(), 16 * kFitBlockSize, [&](size_t begin, size_t end) {
    for (size_t row = begin; row < end; ++row) {
      const std::uint32_t source = source_rows[row];
      if (source == kNone) continue;
      std::copy_n(&packed_vectors[source * stride], stride, &result.packed_vectors[row * stride]);
      result.statistics[row] = statistics[source];
      result.mean_rewards[row] = mean_rewards[source];
    }
  });
  return result;
}

bool ItemFactors::is_valid() const {
  const std::span statistic_values(reinterpret_cast<const float*>(statistics.data()),
                                   rows() * (sizeof(ItemStatistics) / sizeof(float)));
  return dimensions() <= kMaxDimensions && dimensions() % kDimensionMultiple == 0 &&
         (channel_count == 1 || channel_count == 2) &&
         packed_vectors.size() == rows() * channel_count * dimensions() / 2 &&
         mean_rewards.size() == rows() && covariance.rows() == dimensions() &&
         fold_in_weights.size() == dimensions() && all_finite(statistic_values) &&
         all_satisfy(packed_vectors, [](std::uint32_t pair) { return is_finite_pair(pair); });
}

}  // namespace tpgr
