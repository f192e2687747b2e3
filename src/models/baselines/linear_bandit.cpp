// GreedySVD, LinUCB (Li et al. 2010) and HLinUCB (Wang et al. 2016): a per-user ridge regression of rewards
// on item features. They differ in the feature count and in the upper confidence bound.
#include <cmath>

#include "models/baselines/classic.h"
#include "models/baselines/full_scan_agent.h"

namespace tpgr {
namespace {

/// Items per scoring block, chosen so that the products stay in cache.
constexpr size_t kPanelItems = 320;

struct BanditModel {
  BanditModel(const CsrMatrix& users, const BanditOptions& bandit_options, Random random)
      : order(users),
        options(bandit_options),
        means(round_up(users.column_count, kPanelItems)),
        noise_variances(means.size()),
        variances(means.size()),
        panels(means.size() / kPanelItems * options.rank, kPanelItems) {
    const float inverse_user_count = 1.0F / std::max<size_t>(users.row_count(), 1);
    Array<float> mean_squares(users.column_count);
    for (const SparseEntry entry : users.entries) {
      means[order.ranks[entry.index]] += entry.reward * inverse_user_count;
      mean_squares[entry.index] += entry.reward * entry.reward * inverse_user_count;
    }
    const DenseMatrix factors = compute_item_factors(users, options.rank, random);
    for (size_t item_rank = 0; item_rank < users.column_count; ++item_rank) {
      const ItemId item = order.items[item_rank];
      const std::span<const float> row = factors.row(item);
      for (size_t axis = 0; axis < row.size(); ++axis)
        panels.values()[get_feature_offset(item_rank, axis)] = row[axis] * std::sqrt(inverse_user_count);
      variances[item_rank] = kernels::dot(row, row.data()) * inverse_user_count;
      noise_variances[item_rank] =
          options.ridge * std::max(mean_squares[item] - variances[item_rank], kMinBanditNoise);
    }
  }

  size_t get_feature_offset(size_t item_rank, size_t axis) const {
    return (item_rank / kPanelItems * options.rank + axis) * kPanelItems + item_rank % kPanelItems;
  }

  PopularityOrder order;
  BanditOptions options;
  Array<float> means;
  Array<float> noise_variances;
  Array<float> variances;  // Prior variance of each item's prediction.
  DenseMatrix panels;      // Item features, as one rank x kPanelItems block per panel.
};

/// Stores the covariance of the user's weights as root^T root (Potter's square-root filter), so rounding
/// cannot make it indefinite. Each observation is a rank-one downdate of the prediction variances. With more
/// than `rank_` pending updates, recomputing the variances from the root is cheaper.
class BanditAgent final : public FullScanAgent {
 public:
  explicit BanditAgent(std::shared_ptr<const BanditModel> model)
      : FullScanAgent(model->order),
        model_(std::move(model)),
        rank_(model_->options.rank),
        covariance_root_(rank_, rank_),
        queries_(1 + rank_, rank_),
        products_(1 + rank_, kPanelItems),
        features_(rank_),
        whitened_(rank_),
        gain_(rank_),
        variances_(model_->variances.size()),
        scores_(variances_.size()) {
    reset_state();
  }

 private:
  bool has_exploration() const { return model_->options.exploration > 0; }
  std::span<float> user_weights() { return queries_.row(0); }

  void reset_state() override {
    std::ranges::fill(user_weights(), 0.0F);
    std::ranges::fill(covariance_root_.values(), 0.0F);
    for (size_t axis = 0; axis < rank_; ++axis) covariance_root_.row(axis)[axis] = 1;
    if (has_exploration()) std::ranges::copy(model_->variances, variances_.begin());
    pending_update_count_ = 0;
  }

  void update_state(std::uint32_t item_rank, float reward) override {
    for (size_t axis = 0; axis < rank_; ++axis)
      features_[axis] = model_->panels.values()[model_->get_feature_offset(item_rank, axis)];
    for (size_t axis = 0; axis < rank_; ++axis)
      whitened_[axis] = kernels::dot(covariance_root_.row(axis), features_.data());
    kernels::affine({whitened_.data(), 1, rank_}, covariance_root_.values().data(), nullptr, false,
                    {gain_.data(), 1, rank_});
    const float noise = model_->noise_variances[item_rank];
    const float variance = kernels::dot(whitened_, whitened_.data()) + noise;
    const float residual = reward - model_->means[item_rank] - kernels::dot(features_, user_weights().data());
    kernels::add_scaled(gain_, residual / variance, user_weights().data());
    for (float& value : whitened_) value /= -(variance + std::sqrt(variance * noise));
    kernels::add_outer_products({whitened_.data(), 1, rank_}, {gain_.data(), 1, rank_},
                                covariance_root_.values().data());
    if (!has_exploration() || ++pending_update_count_ > rank_) return;
    std::ranges::transform(gain_, queries_.row(pending_update_count_).begin(),
                           [stddev = std::sqrt(variance)](float value) { return value / stddev; });
  }

  std::span<float> compute_scores() override {
    const bool recompute_variances = pending_update_count_ > rank_;
    if (recompute_variances) {
      std::ranges::copy(covariance_root_.values(), queries_.row(1).data());
      std::ranges::fill(variances_, 0.0F);
    }
    const size_t update_count = std::min(std::exchange(pending_update_count_, 0), rank_);
    for (size_t first_item = 0; first_item < scores_.size(); first_item += kPanelItems)
      score_panel(first_item, update_count, recompute_variances ? 1 : -1);
    return scores_;
  }

  void score_panel(size_t first_item, size_t update_count, float sign) {
    kernels::affine(queries_.view().slice(0, 1 + update_count),
                    &model_->panels.values()[model_->get_feature_offset(first_item, 0)], nullptr, false,
                    products_.view().slice(0, 1 + update_count));
    float* const variances = &variances_[first_item];
    for (size_t query = 1; query <= update_count; ++query) {
      const float* const products = products_.row(query).data();
      for (size_t i = 0; i < kPanelItems; ++i) variances[i] += sign * products[i] * products[i];
    }
    float* const scores = &scores_[first_item];
    std::ranges::copy(products_.row(0), scores);
    kernels::add_scaled(model_->means.slice(first_item, kPanelItems), 1, scores);
    if (!has_exploration()) return;
    const float exploration = model_->options.exploration;
    // std::abs guards against negative rounding error.
    for (size_t i = 0; i < kPanelItems; ++i) scores[i] += exploration * std::sqrt(std::abs(variances[i]));
  }

  std::shared_ptr<const BanditModel> model_;
  size_t rank_;
  DenseMatrix covariance_root_;
  DenseMatrix queries_;   // Row 0 is the user's weights. Each later row is a pending variance update.
  DenseMatrix products_;  // queries_ times one panel.
  std::vector<float> features_;
  std::vector<float> whitened_;
  std::vector<float> gain_;
  Array<float> variances_;
  Array<float> scores_;
  size_t pending_update_count_ = 0;  // Observations since variances_ was last updated.
};

}  // namespace

AgentFactory make_linear_bandit_factory(const CsrMatrix& users, const BanditOptions& options, Random random) {
  return make_shared_model_factory<BanditAgent>(std::make_shared<BanditModel>(users, options, random));
}

}  // namespace tpgr
