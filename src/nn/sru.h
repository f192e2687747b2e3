#pragma once

#include <span>

#include "base/dense_matrix.h"
#include "base/feedback_counts.h"
#include "nn/sru_layer.h"

namespace tpgr {

/// The paper's state encoder. An SruLayer reads [item embedding, one-hot reward bucket] at
/// each step. Its output is concatenated with the counts of positives and negatives, in total and in a row.
class Sru {
 public:
  static constexpr size_t kRewardBucketCount = 10;
  static constexpr size_t kCountFeatureCount = 4;

  /// One user's state.
  struct State {
    Array<float> values;  ///< The input of the node policies: SRU output, counts, padding.
    Array<float> cell;
    FeedbackCounts feedback_counts;
  };

  Sru() = default;
  Sru(DenseMatrix embeddings, Random random);

  size_t width() const { return pad_size(input_size() + kCountFeatureCount); }
  const DenseMatrix& embeddings() const { return embeddings_; }
  auto& parameters(this auto& self) { return self.parameters_; }

  void reset(State& state) const;
  void update(State& state, const Event& event) const;
  /// Backpropagation through time, accumulating into `gradient`. Row t of `state_gradients` is the gradient
  /// of the state after event t.
  void backward(std::span<const Event> events, const Matrix& state_gradients, float* gradient) const;

  static void serialize(auto& self, auto& archive) {
    archive("embeddings", self.embeddings_);
    archive("gates", self.layer_);
    archive("parameters", self.parameters_);
  }
  bool is_valid() const;

 private:
  size_t input_size() const { return embeddings_.cols() + kRewardBucketCount; }
  void encode(const Event& event, std::span<float> x) const;

  DenseMatrix embeddings_;  // From matrix factorization; not trained.
  SruLayer layer_;
  Array<float> parameters_;
};

}  // namespace tpgr
