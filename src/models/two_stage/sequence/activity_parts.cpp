// The trends and impressions parts, which read ItemActivity.
#include <cmath>

#include "kernels/kernels.h"
#include "models/two_stage/encoders/kalman_encoder.h"
#include "models/two_stage/sequence/sequence_part.h"

namespace tpgr {
namespace {

/// The mean fold-in embedding of the user's positive items, in which an item's weight fades with time.
class RecentInterests final : public SequenceEncoder {
 public:
  /// In units of SequenceIndex::time_scale.
  static constexpr std::array kHalfLives{0.5, 4.0};

  /// `factors` must outlive this.
  explicit RecentInterests(const ItemFactors& factors) : factors_(factors) {}

  std::unique_ptr<UserEncoder> clone() const override { return std::make_unique<RecentInterests>(*this); }
  void reset() override { total_weights_ = {}; }
  void observe_event(const EncoderInput& input) override {
    if (!(input.reward > 0)) return;
    const ChannelVectors vectors(factors_, input.row);
    const float idf_weight = factors_.statistics[input.row].idf_weight;
    for (size_t level = 0; level < kHalfLives.size(); ++level) {
      float& total = total_weights_[level];
      total = 1 + total * std::exp2(static_cast<float>(
                              std::clamp((time_ - input.time.value) / kHalfLives[level], -30.0, 0.0)));
      const float rate = 1 / total;
      const std::span<float> mean = means_.row(level);
      for (size_t axis = 0; axis < mean.size(); ++axis)
        mean[axis] = (1 - rate) * mean[axis] +
                     rate * idf_weight * factors_.fold_in_weights[axis] * vectors.reward()[axis];
    }
    time_ = input.time.value;
  }

  bool empty() const { return total_weights_[0] == 0; }
  std::span<const float> mean(size_t level) const { return means_.row(level); }

 private:
  const ItemFactors& factors_;
  DenseMatrix means_{kHalfLives.size(), factors_.dimensions()};
  std::array<float, kHalfLives.size()> total_weights_{};
  double time_ = 0;
};

class TrendingSource final : public CandidateSource {
 public:
  void retrieve_candidates(const RetrievalContext& context,
                           std::vector<ScoredSlot>& candidates) const override {
    const bool is_new_user = context.user.get_encoder<KalmanEncoder>().profile().positive_count == 0;
    const size_t end =
        candidates.size() + (is_new_user ? context.get_primary_quota() : context.get_secondary_quota());
    for (const std::uint32_t row : context.index.sequence.activity.trending_rows) {
      if (candidates.size() == end) return;
      append_if_eligible(context, row, candidates);
    }
  }
};

class TrendExtractor final : public FeatureExtractor {
 public:
  std::vector<FeatureColumn> list_columns() const override {
    using enum FeatureColumn::Transform;
    return {{"recent_share_0", kSignedLog},
            {"recent_share_1", kSignedLog},
            {"recent_share_2", kSignedLog},
            {"recent_share_3", kSignedLog},
            {"trend_1", kSignedLog},
            {"trend_2", kSignedLog},
            {"user_log_idle_time"},
            {"user_has_times"},
            {"short_interest", kSignedLog},
            {"long_interest", kSignedLog},
            {"short_interest_by_trend", kSignedLog},
            {"long_interest_by_trend", kSignedLog}};
  }

  void extract_features(const FeatureContext& context, const Matrix& out) const override {
    const SequenceIndex& index = context.index.sequence;
    const ItemCounts& totals = index.activity.totals[0];
    std::array<float, ItemCounts::kHalfLifeCount> scales{};
    std::ranges::transform(totals.recent_users, scales.begin(), [](float total) { return 1 / (total + 1); });
    const double gap = context.time.gap_seconds;
    const bool has_times = !std::isnan(gap);
    const auto idle_time =
        static_cast<float>(has_times ? std::min(std::log2(1 + 8 * gap / index.time_scale), 6.0) : 0);
    const auto& interests = context.user.get_encoder<RecentInterests>();
    for (size_t level = 0; level < RecentInterests::kHalfLives.size() && !interests.empty(); ++level) {
      kernels::dot_packed(context.index.factors.reward_vectors(), context.rows, interests.mean(level).data(),
                          out.data + 8 + level, out.stride);
    }
    for (size_t candidate = 0; candidate < out.rows; ++candidate) {
      const ItemCounts& item = index.activity.counts[context.rows[candidate]];
      const std::span<float> row = out.row(candidate);
      for (size_t level = 0; level < scales.size(); ++level)
        row[level] = item.recent_users[level] * scales[level];
      // The recent share of users, relative to the share over all time.
      const float inverse_share = totals.user_count / (item.user_count + 5);
      row[4] = row[1] * inverse_share;
      row[5] = row[2] * inverse_share;
      row[6] = idle_time;
      row[7] = static_cast<float>(has_times);
      row[10] = row[8] * row[5];
      row[11] = row[9] * row[5];
    }
  }
};

class ImpressionExtractor final : public FeatureExtractor {
 public:
  std::vector<FeatureColumn> list_columns() const override {
    return {{"item_positive_rate"}, {"item_excess_positive_rate"}, {"item_impression_confidence"}};
  }

  void extract_features(const FeatureContext& context, const Matrix& out) const override {
    constexpr float kPriorCount = 20;
    const ItemActivity& activity = context.index.sequence.activity;
    const ItemCounts& totals = activity.totals[0];
    const float mean_rate = (totals.user_count + totals.repeat_count + 1) / (totals.impression_count + 1);
    for (size_t candidate = 0; candidate < out.rows; ++candidate) {
      const ItemCounts& item = activity.counts[context.rows[candidate]];
      // Rates are relative to the mean, whose size differs by orders of magnitude between sites.
      const float scale = 1 / (mean_rate * item.impression_count + kPriorCount / 2);
      const std::span<float> row = out.row(candidate);
      row[0] = (item.user_count + item.repeat_count - mean_rate * item.impression_count) * scale;
      row[1] = item.excess_positive_count * scale;
      row[2] = mean_rate * item.impression_count * scale;
    }
  }
};

}  // namespace

SequencePart make_trends_part() {
  return {[](const ItemIndex& index) -> std::unique_ptr<UserEncoder> {
            return std::make_unique<RecentInterests>(index.factors);
          },
          std::make_shared<TrendingSource>(), std::make_shared<TrendExtractor>()};
}

SequencePart make_impressions_part() {
  return {.extractor = std::make_shared<ImpressionExtractor>()};
}

}  // namespace tpgr
