// For observed items S, the posterior mean is prior + C(:, S) w, with C = X^T X / user_count - prior prior^T
// and (C(S, S) + noise I) w = rewards - prior. An observation appends one row to the Cholesky factor of that
// system. Only select_items scans the catalog, so a long history costs one scan.
#include "models/baselines/gaussian.h"

#include <cmath>

#include "base/scratch.h"
#include "models/baselines/full_scan_agent.h"

namespace tpgr {
namespace {

struct GaussianModel {
  GaussianModel(const CsrMatrix& users, float noise_variance, const GaussianLimits& limits)
      : order(users, limits.max_scored_items),
        gram(order.index_by_rank(users), limits.cache_bytes),
        prior(pad_size(order.scored_count)),
        inverse_user_count(1.0F / std::max<size_t>(users.row_count(), 1)),
        noise(noise_variance),
        max_session_rows(limits.max_session_rows) {
    for (const SparseEntry entry : users.entries) {
      if (const size_t rank = order.ranks[entry.index]; rank < order.scored_count)
        prior[rank] += entry.reward;
    }
    for (float& mean : prior) mean *= inverse_user_count;
  }

  PopularityOrder order;
  GramMatrixCache gram;
  Array<float> prior;
  float inverse_user_count;
  float noise;
  size_t max_session_rows;
};

class GaussianAgent final : public FullScanAgent {
 public:
  explicit GaussianAgent(std::shared_ptr<const GaussianModel> model)
      : FullScanAgent(model->order),
        model_(std::move(model)),
        rows_(model_->prior),
        posterior_(rows_.size()) {}

 private:
  struct Observation {
    std::uint32_t rank;
    size_t row_offset;        // Into cholesky_factor_.
    float inverse_diagonal;   // 1 / the diagonal entry of the Cholesky factor.
    float whitened_residual;  // (reward - prediction from earlier observations) * inverse_diagonal.
  };

  void reset_state() override {
    observed_.clear();
    cholesky_factor_.resize(0);
  }

  /// Returns the entries left of the diagonal.
  std::span<float> get_cholesky_row(size_t step) {
    return cholesky_factor_.slice(observed_[step].row_offset, step);
  }
  /// Returns the prefix length for SIMD kernels. A vector load of the tail would stall on store forwarding.
  static size_t get_vectorized_length(size_t step) { return step / kPad * kPad; }

  void update_state(std::uint32_t rank, float reward) override {
    const GaussianModel& model = *model_;
    const size_t step = observed_.size();
    const std::span<const float> gram_row = model.gram.row(rank);
    if (step < model.max_session_rows)
      std::copy_n(gram_row.data(), gram_row.size(),
                  get_scratch_matrix(rows_, 2 + step, gram_row.size()).row(1 + step).data());
    const auto compute_covariance = [&](size_t other) {
      return gram_row[other] * model.inverse_user_count - model.prior[rank] * model.prior[other];
    };
    observed_.push_back({rank, cholesky_factor_.size()});
    cholesky_factor_.resize(cholesky_factor_.size() + step);
    const std::span<float> row = get_cholesky_row(step);
    float variance = compute_covariance(rank);
    float residual = reward - model.prior[rank];
    for (size_t earlier = 0; earlier < step; ++earlier) {
      const Observation& other = observed_[earlier];
      const std::span<const float> earlier_row = get_cholesky_row(earlier);
      const size_t vectorized_length = get_vectorized_length(earlier);
      float remainder =
          compute_covariance(other.rank) -
          (vectorized_length > 0 ? kernels::dot(earlier_row.first(vectorized_length), row.data()) : 0);
      for (size_t i = vectorized_length; i < earlier; ++i) remainder -= earlier_row[i] * row[i];
      row[earlier] = remainder * other.inverse_diagonal;
      variance -= row[earlier] * row[earlier];
      residual -= row[earlier] * other.whitened_residual;
    }
    // Rounding can make the variance negative if earlier observations determine this item.
    observed_[step].inverse_diagonal = 1 / std::sqrt(std::max(variance, 0.0F) + model.noise);
    observed_[step].whitened_residual = residual * observed_[step].inverse_diagonal;
  }

  /// Sets weights_[0] to the weight of the prior, and weights_[1 + step] to that of each Gram matrix row.
  void solve_weights() {
    weights_.assign(1 + observed_.size(), 0);
    weights_[0] = 1;
    float* const sums = weights_.data() + 1;
    for (size_t step = observed_.size(); step-- > 0;) {
      const Observation& observation = observed_[step];
      const float weight = (observation.whitened_residual - sums[step]) * observation.inverse_diagonal;
      const std::span<const float> row = get_cholesky_row(step);
      const size_t vectorized_length = get_vectorized_length(step);
      for (size_t i = vectorized_length; i < step; ++i) sums[i] += weight * row[i];
      if (vectorized_length > 0) kernels::add_scaled(row.first(vectorized_length), weight, sums);
      sums[step] = weight * model_->inverse_user_count;
      weights_[0] -= weight * model_->prior[observation.rank];
    }
  }

  std::span<float> compute_scores() override {
    solve_weights();
    const size_t copied_row_count = std::min(observed_.size(), model_->max_session_rows);
    kernels::affine({weights_.data(), 1, 1 + copied_row_count}, rows_.data(), nullptr, false,
                    {posterior_.data(), 1, posterior_.size()});
    for (size_t step = copied_row_count; step < observed_.size(); ++step)
      kernels::add_scaled(model_->gram.row(observed_[step].rank), weights_[1 + step], posterior_.data());
    return posterior_;
  }

  std::shared_ptr<const GaussianModel> model_;
  Array<float> rows_;  // The prior, then the Gram matrix rows of the first max_session_rows observations.
  Array<float> posterior_;
  Array<float> cholesky_factor_;
  std::vector<Observation> observed_;
  std::vector<float> weights_;
};

}  // namespace

AgentFactory make_gaussian_factory(const CsrMatrix& users, float noise, const GaussianLimits& limits) {
  return make_shared_model_factory<GaussianAgent>(std::make_shared<GaussianModel>(users, noise, limits));
}

}  // namespace tpgr
