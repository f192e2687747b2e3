// A linear Gaussian factor model. A user is a latent vector z. There are two observation channels per item:
// the reward, and an indicator of any interaction. Each is the item's mean + its vector . z + noise.
#pragma once

#include <span>

#include "base/dense_matrix.h"
#include "base/packed_vector.h"
#include "base/random.h"
#include "dataset/csr_matrix.h"

namespace tpgr {

/// Model files store this struct as raw bytes, so its layout is fixed.
struct ItemStatistics {
  float mean_reward = 0;  ///< Over all users, with 0 for those without an interaction.
  float interaction_rate = 0;
  float reward_noise = 1;  ///< The observation noise variance, as is `interaction_noise`.
  float interaction_noise = 1;
  float user_count = 0;
  float weighted_user_count = 0;  ///< The sum of `compute_user_weight` over the item's users.
  float mean_rating = 0;          ///< The mean reward of the item's users, shrunk toward the global mean.
  float explained_fraction = 0;   ///< The fraction of `weighted_user_count` that the item's vector explains.
  float log_popularity = 0;
  float log_user_weight = 0;  ///< High if the item's users have short histories.
  float idf_weight = 0;       ///< The item's weight in a user's fold-in embedding.

  /// False also for an item whose statistics are imputed.
  bool has_users() const { return weighted_user_count > 0; }
  /// Whether the item has observed or imputed interactions.
  bool has_data() const { return interaction_rate > 0 || user_count > 0; }
};

/// These two return the noise variance that the Kalman filter assumes for a channel's `residual_variance`. It
/// is inflated, because the filter ignores the correlation of residuals.
inline float compute_reward_noise(float residual_variance) {
  return 1.25F * residual_variance + 1e-3F;
}
inline float compute_interaction_noise(float residual_variance) {
  return 2.5F * residual_variance + 1e-3F;
}

/// Returns interaction_count^-0.4. A long history is weaker evidence that two of its items are related.
float compute_user_weight(size_t interaction_count);

/// `fit` returns one row per item. ItemIndex reorders them to one row per leaf slot.
struct ItemFactors {
  Array<std::uint32_t> packed_vectors;  ///< rows x channel_count x dimensions, in bfloat16.
  size_t channel_count = 1;             ///< 1 if every reward is 1, which makes the two channels equal.
  Array<ItemStatistics> statistics;
  Array<float> mean_rewards;     ///< A contiguous copy from `statistics`, for scanning a leaf bucket.
  DenseMatrix covariance;        ///< The prior covariance of z.
  Array<float> fold_in_weights;  ///< Per axis: turns a sum of item vectors into a ridge estimate of z.

  static ItemFactors fit(const CsrMatrix& users, size_t dimensions, Random random);
  /// Returns zero vectors and an identity covariance.
  static ItemFactors make_untrained(size_t item_count, size_t dimensions, bool is_implicit);

  size_t rows() const { return statistics.size(); }
  size_t dimensions() const { return covariance.cols(); }
  PackedMatrix vectors(size_t channel) const {
    const size_t word_count = dimensions() / 2;
    return {packed_vectors.data() + channel * word_count, rows(), word_count, channel_count * word_count};
  }
  PackedMatrix reward_vectors() const { return vectors(0); }
  PackedMatrix interaction_vectors() const { return vectors(channel_count - 1); }
  void set_vector(size_t row, size_t channel, const float* values);
  /// Starts all cache misses for an item at once, so that they overlap.
  void prefetch_row(size_t row) const {
    __builtin_prefetch(&statistics[row]);
    __builtin_prefetch(&reward_vectors().row(row).front());
    __builtin_prefetch(&interaction_vectors().row(row).back());
  }

  /// Returns the trace of `covariance`.
  float compute_total_variance() const;
  /// Returns the variance over users of the predicted reward of the item in `row`.
  float compute_explained_variance(size_t row) const;
  /// Row r of the result is row source_rows[r], or zeros for kNone.
  ItemFactors select_rows(std::span<const std::uint32_t> source_rows) const;

  static void serialize(auto& self, auto& archive) {
    archive("loadings", self.packed_vectors);
    archive("loadings_per_row", self.channel_count);
    archive("traits", self.statistics);
    archive("mean_rewards", self.mean_rewards);
    archive("covariance", self.covariance);
    archive("taste_filter", self.fold_in_weights);
  }
  bool is_valid() const;
};

/// A channel_count x dimensions matrix on the stack.
class ChannelVectors {
 public:
  /// Leaves the values uninitialized.
  explicit ChannelVectors(const ItemFactors& factors)
      : channel_count_(factors.channel_count), dimensions_(factors.dimensions()) {}
  /// Unpacks the vectors of the item in `row`.
  ChannelVectors(const ItemFactors& factors, size_t row) : ChannelVectors(factors) {
    for (size_t channel = 0; channel < channel_count_; ++channel)
      unpack_vector(factors.vectors(channel).row(row), view().row(channel).data());
  }

  Matrix view() { return {values_.data(), channel_count_, dimensions_}; }
  ConstMatrix view() const { return {values_.data(), channel_count_, dimensions_}; }
  std::span<const float> values() const { return {values_.data(), channel_count_ * dimensions_}; }
  auto operator[](this auto& self, size_t channel) { return self.view().row(channel); }
  std::span<const float> reward() const { return view().row(0); }
  std::span<const float> interaction() const { return view().row(channel_count_ - 1); }

 private:
  alignas(64) std::array<float, 2 * kMaxDimensions> values_;
  size_t channel_count_;
  size_t dimensions_;
};

}  // namespace tpgr
