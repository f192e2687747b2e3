// The simple recurrent unit (SRU; Lei and Zhang 2017) of both presets:
//
//   u, f, r = U x, sigmoid(Wf x + bf), sigmoid(Wr x + br)
//   cell    = f * previous_cell + (1 - f) * u
//   output  = r * tanh(cell) + (1 - r) * x
//
// The gates do not depend on the cell, so one matrix product covers every step of a batch.
#pragma once

#include "nn/mlp.h"

namespace tpgr {

/// Like Mlp, it owns no parameters. They are one dense layer from the input to [u, f, r].
class SruLayer {
 public:
  /// Per-thread buffers. `forward` stores the activations that `backward` reads.
  struct Scratch {
    Array<float> gates;
    Array<float> cells;
    Array<float> cell_gradient;
    Mlp::Scratch network;
  };
  /// Consecutive sequences, with one row per step.
  struct Batch {
    ConstMatrix inputs;  ///< steps x width(). The gates read the first `input_size()` columns.
    /// Per step, whether it starts a sequence. The first always does. Empty for a single sequence.
    std::span<const std::uint8_t> is_start;
  };

  SruLayer() = default;
  /// `width` is a multiple of kPad, and at least `input_size`.
  SruLayer(size_t input_size, size_t width) : gates_(std::array{input_size, 3 * width}) {}

  size_t input_size() const { return gates_.input_size(); }
  size_t width() const { return gates_.output_size() / 3; }
  size_t parameter_count() const { return gates_.parameter_count(); }
  void initialize(float* parameters, float gain, Random random) const {
    gates_.initialize(parameters, gain, random);
  }
  /// Returns the biases bf within `parameters`.
  std::span<float> get_forget_biases(float* parameters) const {
    return {parameters + parameter_count() - 2 * width(), width()};
  }

  /// Advances `cell` by one step.
  void step(const float* parameters, std::span<const float> input, float* cell, float* output) const;
  void forward(const float* parameters, const Batch& batch, const Matrix& outputs, Scratch& scratch) const;
  /// Backpropagation through time, accumulating into `gradient`. Writes `input_gradients` unless it is empty.
  void backward(const float* parameters, const Batch& batch, const ConstMatrix& output_gradients,
                float* gradient, const Matrix& input_gradients, Scratch& scratch) const;

  static void serialize(auto& self, auto& archive) { Mlp::serialize(self.gates_, archive); }
  bool is_valid() const {
    return gates_.is_valid() && gates_.layer_count() == 1 && gates_.output_size() % (3 * kPad) == 0;
  }

 private:
  Mlp gates_;
};

}  // namespace tpgr
