// The default model's sequence encoder. An event costs O(1), whatever the length of the history:
//
//   x     = dropout(norm(item embedding + context embeddings))
//   y     = norm(SRU(x))
//   state = norm(y + MLP(y))
//
// `norm` is RMS normalization. The logit of the next item is state . its embedding.
#pragma once

#include "nn/sru_layer.h"

namespace tpgr {

/// Owns every parameter but the item embeddings, which are sparse.
class SequenceNetwork {
 public:
  static constexpr size_t kWidth = 64;
  using Vector = std::array<float, kWidth>;

  /// What is known about an event besides its item: two indices of context embeddings.
  struct Context {
    std::uint8_t gap_bucket = 0;
    std::uint8_t reward_bucket = 0;

    /// `gap_seconds` is the time since the previous event, or NaN if that is unknown.
    static Context make(double gap_seconds, float reward);
  };
  /// One user's recurrent state.
  struct State {
    Vector cell{};
    Vector output{};
  };
  /// Consecutive sequences, with one row per event.
  struct Batch {
    Matrix embeddings;  ///< Overwritten by `forward`.
    std::span<const Context> contexts;
    std::span<const std::uint8_t> is_start;
    ConstMatrix dropout_masks;  ///< The factors of x.
  };
  /// What `forward` records for `backward`.
  struct Activations {
    Array<float> inputs, outputs, states, inverse_norms, gradients;
    SruLayer::Scratch sru;
    Mlp::Scratch mlp;
  };

  SequenceNetwork() = default;
  explicit SequenceNetwork(Random random);

  bool empty() const { return parameters_.empty(); }
  auto& parameters(this auto& self) { return self.parameters_; }

  void update(State& state, Vector embedding, Context context) const;
  Vector compute_output(const State& state) const;

  /// Returns the state after each event.
  ConstMatrix forward(const Batch& batch, Activations& activations) const;
  /// Adds to `gradient`, and replaces `gradients`, those of the states, by those of the item embeddings.
  void backward(const Batch& batch, const Matrix& gradients, float* gradient, Activations& activations) const;

  static void serialize(auto& self, auto& archive) { archive("parameters", self.parameters_); }
  bool is_valid() const;

 private:
  void add_context(Context context, float* input) const;

  Array<float> parameters_;  // The context embeddings, the SRU, then the MLP.
};

}  // namespace tpgr
