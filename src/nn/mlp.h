#pragma once

#include <span>
#include <vector>

#include "base/array.h"
#include "base/matrix.h"
#include "base/random.h"

namespace tpgr {

/// `source.rows` must be a multiple of kPad.
void transpose(const ConstMatrix& source, const Matrix& result);

/// The architecture of a multilayer perceptron with ReLU activations. It owns no parameters, so all tree
/// nodes share one. A layer's parameters are its weights (inputs x outputs), then its biases.
class Mlp {
 public:
  /// Per-thread buffers. `forward` stores the activations that `backward` reads.
  struct Scratch {
    std::vector<Array<float>> outputs;
    std::vector<Array<float>> gradients;
    Array<float> transposed;
  };

  Mlp() = default;
  /// `widths` is the input size, then each layer's size. Layer sizes are multiples of kPad.
  explicit Mlp(std::span<const size_t> widths) : widths_(widths) {}

  size_t layer_count() const { return widths_.size() - 1; }
  size_t input_size() const { return widths_[0]; }
  size_t output_size() const { return widths_.back(); }
  std::span<const size_t> widths() const { return widths_; }
  size_t parameter_count() const { return get_layer_offset(layer_count()); }

  /// He initialization, with the last layer scaled by `output_gain`.
  void initialize(float* parameters, float output_gain, Random random) const;

  void forward(const float* parameters, const ConstMatrix& input, const Matrix& output,
               Scratch& scratch) const;
  /// Accumulates into `gradient`. Writes `input_gradient` unless it is empty; that needs a padded input.
  void backward(const float* parameters, const ConstMatrix& input, const ConstMatrix& output_gradient,
                float* gradient, const Matrix& input_gradient, Scratch& scratch) const;

  static void serialize(auto& self, auto& archive) { archive("widths", self.widths_); }
  bool is_valid() const;

 private:
  size_t get_layer_offset(size_t layer) const;

  Array<size_t> widths_;
};

}  // namespace tpgr
