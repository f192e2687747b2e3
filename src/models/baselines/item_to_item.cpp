// Item-to-item baselines: an item's score is the sum of its weights from the user's positive items.
#include <fmt/core.h>

#include <cmath>

#include "base/memory.h"
#include "base/parallel.h"
#include "models/baselines/classic.h"
#include "models/baselines/full_scan_agent.h"
#include "models/baselines/gram_matrix.h"
#include "models/baselines/matrix_inverse.h"
#include "tpgr/error.h"

namespace tpgr {
namespace {

constexpr size_t kMaxEaseItems = 20'000;
constexpr size_t kEaseBlockRows = 64;

/// A positive interaction with the item at `rank` adds `model.weights.row(rank)` to the scores.
template <class Model>
class ItemToItemAgent final : public FullScanAgent {
 public:
  explicit ItemToItemAgent(std::shared_ptr<const Model> model)
      : FullScanAgent(model->order),
        model_(std::move(model)),
        scores_(pad_size(model_->order.scored_count)) {}

 private:
  void reset_state() override { std::ranges::fill(scores_, 0.0F); }
  void update_state(std::uint32_t rank, float reward) override {
    if (reward > 0) kernels::add_scaled(model_->weights.row(rank), 1, scores_.data());
  }
  std::span<float> compute_scores() override { return scores_; }

  std::shared_ptr<const Model> model_;
  Array<float> scores_;
};

CsrMatrix normalize_columns(CsrMatrix positives, float shrink) {
  Array<std::uint32_t> counts(positives.column_count);
  for (const SparseEntry entry : positives.entries) ++counts[entry.index];
  for (SparseEntry& entry : positives.entries) entry.reward = 1 / std::sqrt(counts[entry.index] + shrink);
  return positives;
}

struct KnnModel {
  KnnModel(const CsrMatrix& users, float shrink)
      : order(users), weights(normalize_columns(order.make_positive_matrix(users), shrink)) {}

  PopularityOrder order;
  GramMatrixCache weights;
};

/// Returns (matrix^T matrix + ridge I)^-1.
DenseMatrix invert_regularized_gram(const CsrMatrix& matrix, const CsrMatrix& transposed, float ridge,
                                    const Callbacks& callbacks) {
  DenseMatrix result(matrix.column_count, pad_size(matrix.column_count));
  parallel_for(matrix.column_count, [&](size_t column) {
    add_gram_row(matrix, transposed, column, result.row(column).data());
    result.row(column)[column] += ridge;
  });
  invert_positive_definite(result, callbacks);
  return result;
}

/// Returns -ridge * invert_regularized_gram(...), from a users x users inverse (the Woodbury identity).
DenseMatrix invert_by_woodbury(const CsrMatrix& positives, const CsrMatrix& by_item, float ridge,
                               const Callbacks& callbacks) {
  const DenseMatrix user_inverse = invert_regularized_gram(by_item, positives, ridge, callbacks);
  DenseMatrix user_item_product(positives.row_count(), pad_size(positives.column_count));
  parallel_blocks(positives.column_count, kEaseBlockRows, [&](size_t begin, size_t end) {
    std::vector<float> column(user_inverse.cols());
    for (size_t item = begin; item < end; ++item) {
      kernels::sum_sparse_rows(by_item.row(item), true, user_inverse.view(), column.data());
      for (size_t user = 0; user < positives.row_count(); ++user)
        user_item_product.row(user)[item] = column[user];
    }
  });
  DenseMatrix result(positives.column_count, user_item_product.cols());
  multiply(by_item, user_item_product, result);
  for (size_t item = 0; item < positives.column_count; ++item) result.row(item)[item] -= 1;
  return result;
}

struct EaseModel {
  /// The diagonal stays -1 instead of EASE's 0, because observed items are never recommended.
  EaseModel(const CsrMatrix& users, float ridge, const Callbacks& callbacks) : order(users) {
    const CsrMatrix positives = order.make_positive_matrix(users);
    const bool use_woodbury = positives.row_count() > 0 && 2 * positives.row_count() < positives.column_count;
    weights = (use_woodbury ? invert_by_woodbury : invert_regularized_gram)(positives, positives.transpose(),
                                                                            ridge, callbacks);
    std::vector<float> scales(weights.cols());
    for (size_t item = 0; item < positives.column_count; ++item) scales[item] = -1 / weights.row(item)[item];
    parallel_for(positives.column_count, [&](size_t item) {
      std::ranges::transform(weights.row(item), scales, weights.row(item).begin(), std::multiplies());
    });
  }

  PopularityOrder order;
  DenseMatrix weights;
};

}  // namespace

AgentFactory make_item_knn_factory(const CsrMatrix& users, float shrink) {
  return make_shared_model_factory<ItemToItemAgent<KnnModel>>(std::make_shared<KnnModel>(users, shrink));
}

AgentFactory make_ease_factory(const CsrMatrix& users, float ridge, const Callbacks& callbacks) {
  return make_shared_model_factory<ItemToItemAgent<EaseModel>>(
      std::make_shared<EaseModel>(users, ridge, callbacks));
}

std::string check_ease_feasibility(const CsrMatrix& users) {
  const double bytes = 1.0 * users.column_count * users.column_count * sizeof(float);
  if (users.column_count > kMaxEaseItems) {
    return fmt::format("its matrix for {} items would take {:.1f} GB; the limit is {} items",
                       users.column_count, bytes / 1e9, kMaxEaseItems);
  }
  try {
    require_memory(1.75 * bytes);  // Includes the scratch memory of either inversion.
  } catch (const InputError& error) {
    return error.what();
  }
  return {};
}

}  // namespace tpgr
