// The dense user state. It holds two estimates of the user, because an absent item has two meanings. In a
// session the item was not shown, which the posterior assumes. In a user's own history it is an implicit
// negative, which the profile assumes.
#pragma once

#include "models/two_stage/encoders/user_encoder.h"
#include "models/two_stage/retrieval/item_index.h"

namespace tpgr {

/// The Gaussian posterior of the user's latent vector under ItemFactors, updated by a Kalman filter in
/// O(dimensions^2) per event.
class UserPosterior {
 public:
  /// `factors` must outlive this.
  explicit UserPosterior(const ItemFactors& factors) : factors_(factors) {}

  void reset();
  /// Conditions on the {reward, interaction indicator} of the item in `row`. Returns the indicator's
  /// innovation, which lies in about [-1, 1].
  float update(size_t row, const ChannelVectors& vectors, std::array<float, 2> observation);

  std::span<const float> mean() const { return mean_; }
  const DenseMatrix& covariance() const { return covariance_; }

 private:
  const ItemFactors& factors_;
  Array<float> mean_ = Array<float>(factors_.dimensions());
  DenseMatrix covariance_ = factors_.covariance;
};

/// Fold-in embeddings: IDF-weighted sums of the vectors of the items that the user interacted with.
struct UserProfile {
  enum Embedding : std::uint8_t { kPositive, kNonPositive, kRecent, kEmbeddingCount };
  /// The decay of the recent embedding per interaction.
  static constexpr float kRecencyDecay = 0.85F;

  DenseMatrix embeddings;  ///< kEmbeddingCount x dimensions.
  float positive_count = 0;
  float non_positive_count = 0;  ///< Interactions with a reward of at most 0.
  float ignored_count = 0;       ///< Impressions without an interaction.
  float total_reward = 0;
  float total_log_popularity = 0;  ///< Over the interactions.
  size_t steps_since_positive = 0;

  float interaction_count() const { return positive_count + non_positive_count; }
};

class KalmanEncoder final : public UserEncoder {
 public:
  /// `index` must outlive this.
  explicit KalmanEncoder(const ItemIndex& index) : index_(index) {}

  std::unique_ptr<UserEncoder> clone() const override { return std::make_unique<KalmanEncoder>(*this); }
  void reset() override;
  void update(EncoderInput& input) override;
  void add_to_query(std::span<float> query) const override;

  const UserPosterior& posterior() const { return posterior_; }
  const UserProfile& profile() const { return profile_; }

 private:
  const ItemIndex& index_;
  UserPosterior posterior_{index_.factors};
  UserProfile profile_{.embeddings = {UserProfile::kEmbeddingCount, index_.factors.dimensions()}};
};

}  // namespace tpgr
