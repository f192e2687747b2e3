// Online maximum-likelihood updates of ItemFactors from impressions. A policy selects items only by what it
// has observed, so the rewards of other items are missing at random and need no importance weights.
#pragma once

#include <span>
#include <vector>

#include "base/index_map.h"
#include "models/two_stage/retrieval/item_index.h"

namespace tpgr {

/// The gradient of a session's log-likelihood for one impression, times the noise variance, per channel.
struct FactorGradient {
  ItemId item;
  float leverage;  ///< An approximate bound on the change of the residuals per unit of learning rate.
  std::array<float, 2> mean;
  std::array<float, 2> variance;  ///< The expected squared residual.
  std::vector<float> vectors;     ///< channel_count x dimensions.
  float impression_count = 0;     ///< Set only in a sum of gradients.
};

/// Appends one gradient per impression. `context` holds the user's other known events.
void append_factor_gradients(const ItemIndex& index, std::span<const Event> context,
                             std::span<const Event> impressions, std::vector<FactorGradient>& gradients);

/// Natural-gradient steps. An item's learning rate is the fraction of its effective count that is new.
class OnlineFactorUpdater {
 public:
  /// `index` must outlive this, and have an effective count for every item.
  OnlineFactorUpdater(ItemIndex& index, size_t training_user_count, Random random);

  void apply_gradients(std::span<const std::vector<FactorGradient>> shards);

 private:
  std::vector<float> make_initial_vectors(ItemId item) const;
  void update_item(const FactorGradient& sum, std::span<float> vectors) const;

  ItemIndex& index_;
  float training_user_count_;
  Random random_;
  DenseMatrix precision_;  // The inverse of the regularized prior covariance.
  // Float copies of the updated items' vectors, because the steps are too small for bfloat16.
  IndexMap updated_items_;
  std::vector<std::vector<float>> vectors_;
};

}  // namespace tpgr
