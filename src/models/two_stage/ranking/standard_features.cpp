// The 24 features that every model has.
#include <algorithm>
#include <cmath>

#include "kernels/kernels.h"
#include "models/two_stage/encoders/kalman_encoder.h"
#include "models/two_stage/encoders/neighbor_scores.h"
#include "models/two_stage/ranking/feature_extractor.h"

namespace tpgr {
namespace {

/// One column per NeighborScores::Channel. All are 0 unless the candidate is a neighbor of the history.
class ItemKnnExtractor final : public FeatureExtractor {
 public:
  std::vector<FeatureColumn> list_columns() const override {
    using enum FeatureColumn::Transform;
    return {{"knn_positive_similarity", kSignedLog}, {"knn_non_positive_similarity", kSignedLog},
            {"knn_ignored_similarity", kSignedLog},  {"knn_positive_count", kSignedLog},
            {"knn_positive_residual", kSignedLog},   {"knn_innovation", kSignedLog},
            {"knn_recent_similarity", kSignedLog}};
  }

  void extract_features(const FeatureContext& context, const Matrix& out) const override {
    const auto& neighbors = context.user.get_encoder<NeighborScores>();
    const float inverse_recency_scale = 1 / neighbors.recency_scale();
    for (size_t candidate = 0; candidate < out.rows; ++candidate) {
      const std::uint32_t index = neighbors.rows().find(context.rows[candidate]);
      if (index == kNone) continue;
      const NeighborScores::Sums& sums = neighbors.sums(index);
      const std::span<float> row = out.row(candidate);
      for (size_t channel = 0; channel < NeighborScores::kChannelCount; ++channel)
        row[channel] = sums[channel];
      row[NeighborScores::kRecentSimilarity] *= inverse_recency_scale;
    }
  }
};

/// Dot products of a candidate's vectors with the user's posterior mean and fold-in embeddings.
class FactorScoreExtractor final : public FeatureExtractor {
 public:
  std::vector<FeatureColumn> list_columns() const override {
    using enum FeatureColumn::Transform;
    return {{"predicted_reward", kSignedLog},    {"predicted_interaction", kSignedLog},
            {"fold_in_positive", kSignedLog},    {"fold_in_non_positive", kSignedLog},
            {"fold_in_interaction", kSignedLog}, {"fold_in_recent", kSignedLog},
            {"fold_in_per_user", kSignedLog},    {"corrected_reward", kSignedLog}};
  }

  void extract_features(const FeatureContext& context, const Matrix& out) const override {
    const ItemFactors& factors = context.index.factors;
    const auto& encoder = context.user.get_encoder<KalmanEncoder>();
    const UserProfile& profile = encoder.profile();
    const auto write_dots = [&](const PackedMatrix& vectors, std::span<const float> query, Column column) {
      kernels::dot_packed(vectors, context.rows, query.data(), out.data + column, out.stride);
    };
    const std::span<const float> positive = profile.embeddings.row(UserProfile::kPositive);
    const std::span<const float> non_positive = profile.embeddings.row(UserProfile::kNonPositive);
    write_dots(factors.reward_vectors(), encoder.posterior().mean(), kPredictedReward);
    if (profile.positive_count > 0) write_dots(factors.reward_vectors(), positive, kPositive);
    if (profile.non_positive_count > 0) write_dots(factors.reward_vectors(), non_positive, kNonPositive);
    if (profile.interaction_count() > 0)
      write_dots(factors.reward_vectors(), profile.embeddings.row(UserProfile::kRecent), kRecent);
    const bool has_interaction_channel = factors.channel_count == 2;
    if (has_interaction_channel) {
      VectorBuffer sum;
      std::ranges::transform(positive, non_positive, sum.begin(), std::plus());
      write_dots(factors.interaction_vectors(), encoder.posterior().mean(), kPredictedInteraction);
      write_dots(factors.interaction_vectors(), sum, kInteraction);
    }

    for (size_t candidate = 0; candidate < out.rows; ++candidate) {
      const std::span<float> row = out.row(candidate);
      const ItemStatistics& item = factors.statistics[context.rows[candidate]];
      row[kPredictedReward] += item.mean_reward;
      if (has_interaction_channel) row[kPredictedInteraction] += item.interaction_rate;
      row[kPerUser] = (row[kPositive] + row[kNonPositive]) / (item.user_count + 1);
      // The item-kNN correction is halved because the residuals of the history's items are correlated.
      row[kCorrectedReward] = row[kPredictedReward] + context.features.row(candidate)[kInnovationColumn] / 2;
    }
  }

 private:
  enum Column : std::uint8_t {
    kPredictedReward,
    kPredictedInteraction,
    kPositive,
    kNonPositive,
    kInteraction,
    kRecent,
    kPerUser,
    kCorrectedReward,
  };
};

/// Statistics of the candidate alone, then of the user alone.
class StatisticsExtractor final : public FeatureExtractor {
 public:
  std::vector<FeatureColumn> list_columns() const override {
    return {{"item_log_popularity"},    {"item_mean_rating"},        {"item_explained_fraction"},
            {"item_log_user_weight"},   {"user_log_positive_count"}, {"user_log_non_positive_count"},
            {"user_log_ignored_count"}, {"user_mean_reward"},        {"user_mean_log_popularity"}};
  }

  void extract_features(const FeatureContext& context, const Matrix& out) const override {
    constexpr float kPriorLogPopularity = -4;
    const UserProfile& user = context.user.get_encoder<KalmanEncoder>().profile();
    const std::array user_values{
        std::log(user.positive_count + 1), std::log(user.non_positive_count + 1),
        std::log(user.ignored_count + 1), user.total_reward / (user.interaction_count() + 2),
        (user.total_log_popularity + kPriorLogPopularity) / (user.interaction_count() + 1)};
    for (size_t candidate = 0; candidate < out.rows; ++candidate) {
      const ItemStatistics& item = context.index.factors.statistics[context.rows[candidate]];
      const std::array item_values{item.log_popularity, item.mean_rating, item.explained_fraction,
                                   item.log_user_weight};
      std::ranges::copy(user_values, std::ranges::copy(item_values, out.row(candidate).data()).out);
    }
  }
};

}  // namespace

FeatureExtractorPtr make_item_knn_extractor(const ItemAttributes& /*attributes*/) {
  return std::make_shared<ItemKnnExtractor>();
}

FeatureExtractorPtr make_factor_score_extractor(const ItemAttributes& /*attributes*/) {
  return std::make_shared<FactorScoreExtractor>();
}

FeatureExtractorPtr make_statistics_extractor(const ItemAttributes& /*attributes*/) {
  return std::make_shared<StatisticsExtractor>();
}

}  // namespace tpgr
