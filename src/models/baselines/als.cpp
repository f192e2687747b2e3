// Alternating least squares for implicit feedback (Hu, Koren and Volinsky 2008), with a conjugate gradient
// solver. A positive has the weight 1 + confidence, and every other pair has the weight 1 and the target 0.
#include "base/parallel.h"
#include "models/baselines/classic.h"
#include "models/baselines/full_scan_agent.h"
#include "tpgr/error.h"

namespace tpgr {
namespace {

constexpr size_t kAlsRank = 64;
using AlsVector = std::array<float, kAlsRank>;

/// Solves for the factors of one user or item, given the fixed factors of the other side.
class AlsSolver {
 public:
  /// `fixed_factors` must outlive this.
  AlsSolver(const DenseMatrix& fixed_factors, float confidence)
      : fixed_factors_(&fixed_factors),
        confidence_(confidence),
        gram_(std::from_range, compute_gram_matrix(fixed_factors.view())) {
    // The ridge grows with the weight of the positives, so that one grid of values suits both.
    constexpr float kRidgePerConfidence = 4;
    for (size_t index = 0; index < kAlsRank; ++index)
      gram_[index * (kAlsRank + 1)] += kRidgePerConfidence * confidence;
  }

  /// Improves `factors` by `step_count` steps of conjugate gradient.
  void solve(std::span<const SparseEntry> positives, size_t step_count, std::span<float> factors) const {
    constexpr float kMinSquaredResidual = 1e-12F;
    AlsVector residual{};
    for (const SparseEntry entry : positives)
      kernels::add_scaled(fixed_factors_->row(entry.index), 1 + confidence_, residual.data());
    kernels::add_scaled(multiply(positives, factors), -1, residual.data());
    AlsVector direction = residual;
    float squared_residual = kernels::dot(residual, residual.data());
    for (size_t step = 0; step < step_count && squared_residual > kMinSquaredResidual; ++step) {
      const AlsVector product = multiply(positives, direction);
      const float step_size = squared_residual / kernels::dot(direction, product.data());
      kernels::add_scaled(direction, step_size, factors.data());
      kernels::add_scaled(product, -step_size, residual.data());
      const float previous = std::exchange(squared_residual, kernels::dot(residual, residual.data()));
      const AlsVector previous_direction = std::exchange(direction, residual);
      kernels::add_scaled(previous_direction, squared_residual / previous, direction.data());
    }
  }

 private:
  /// Returns the matrix of the normal equations times `vector`.
  AlsVector multiply(std::span<const SparseEntry> positives, std::span<const float> vector) const {
    AlsVector product{};
    kernels::affine({vector.data(), 1, kAlsRank}, gram_.data(), nullptr, false,
                    {product.data(), 1, kAlsRank});
    for (const SparseEntry entry : positives) {
      const std::span<const float> row = fixed_factors_->row(entry.index);
      kernels::add_scaled(row, confidence_ * kernels::dot(row, vector.data()), product.data());
    }
    return product;
  }

  const DenseMatrix* fixed_factors_;
  float confidence_;
  std::vector<float> gram_;  // kAlsRank x kAlsRank, with the ridge.
};

/// Returns items x kAlsRank.
DenseMatrix fit_als_item_factors(const CsrMatrix& by_user, float confidence, Random random,
                                 const Callbacks& callbacks) {
  constexpr size_t kIterationCount = 15;
  constexpr size_t kStepsPerIteration = 3;
  const auto update_factors = [&](const CsrMatrix& positives, const DenseMatrix& fixed,
                                  DenseMatrix& factors) {
    if (callbacks.should_stop && callbacks.should_stop()) throw Cancelled();
    const AlsSolver solver(fixed, confidence);
    parallel_blocks(positives.row_count(), 64, [&](size_t begin, size_t end) {
      for (size_t row = begin; row < end; ++row)
        solver.solve(positives.row(row), kStepsPerIteration, factors.row(row));
    });
  };
  const CsrMatrix by_item = by_user.transpose();
  DenseMatrix user_factors(by_user.row_count(), kAlsRank);
  DenseMatrix item_factors(by_item.row_count(), kAlsRank);
  for (float& value : item_factors.values()) value = 0.1F * random.uniform_signed();
  for (size_t iteration = 0; iteration < kIterationCount; ++iteration) {
    update_factors(by_user, item_factors, user_factors);
    update_factors(by_item, user_factors, item_factors);
  }
  return item_factors;
}

struct AlsModel {
  AlsModel(const CsrMatrix& users, float confidence, Random random, const Callbacks& callbacks)
      : order(users),
        item_factors(fit_als_item_factors(order.make_positive_matrix(users), confidence, random, callbacks)),
        solver(item_factors, confidence) {}

  PopularityOrder order;
  DenseMatrix item_factors;  ///< Indexed by popularity rank.
  AlsSolver solver;
};

/// Solves for the user's factors from their history at each request.
class AlsAgent final : public FullScanAgent {
 public:
  explicit AlsAgent(std::shared_ptr<const AlsModel> model)
      : FullScanAgent(model->order),
        model_(std::move(model)),
        scores_(pad_size(model_->order.scored_count)) {}

  void select_items_with_repeats(size_t k, std::vector<ScoredItem>& best) override {
    rank_items(k, {}, best);
  }

 private:
  void reset_state() override { positives_.clear(); }
  void update_state(std::uint32_t rank, float reward) override {
    if (reward > 0) positives_.push_back({rank, 1});
  }
  std::span<float> compute_scores() override {
    constexpr size_t kStepCount = 10;
    AlsVector factors{};
    model_->solver.solve(positives_, kStepCount, factors);
    for (size_t rank = 0; rank < model_->order.scored_count; ++rank)
      scores_[rank] = kernels::dot(model_->item_factors.row(rank), factors.data());
    return scores_;
  }

  std::shared_ptr<const AlsModel> model_;
  std::vector<SparseEntry> positives_;
  Array<float> scores_;
};

}  // namespace

AgentFactory make_als_factory(const CsrMatrix& users, float confidence, Random random,
                              const Callbacks& callbacks) {
  return make_shared_model_factory<AlsAgent>(
      std::make_shared<AlsModel>(users, confidence, random, callbacks));
}

}  // namespace tpgr
