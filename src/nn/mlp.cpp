#include "nn/mlp.h"

#include <algorithm>
#include <cmath>

#include "base/scratch.h"
#include "kernels/kernels.h"

namespace tpgr {

void transpose(const ConstMatrix& source, const Matrix& result) {
  // A strip of kPad rows keeps both the reads and the writes within few cache lines.
  for (size_t first = 0; first < source.rows; first += kPad) {
    for (size_t col = 0; col < source.cols; ++col) {
      for (size_t row = first; row < first + kPad; ++row) result.row(col)[row] = source.row(row)[col];
    }
  }
}

size_t Mlp::get_layer_offset(size_t layer) const {
  size_t total = 0;
  for (size_t earlier = 0; earlier < layer; ++earlier) total += (widths_[earlier] + 1) * widths_[earlier + 1];
  return total;
}

void Mlp::initialize(float* parameters, float output_gain, Random random) const {
  for (size_t layer = 0; layer < layer_count(); ++layer) {
    const float bound = std::sqrt(6.0F / widths_[layer]) * (layer + 1 == layer_count() ? output_gain : 1);
    parameters = std::generate_n(parameters, widths_[layer] * widths_[layer + 1],
                                 [&] { return bound * random.uniform_signed(); });
    parameters = std::fill_n(parameters, widths_[layer + 1], 0.0F);
  }
}

void Mlp::forward(const float* parameters, const ConstMatrix& input, const Matrix& output,
                  Scratch& scratch) const {
  if (scratch.outputs.size() < layer_count()) scratch.outputs.resize(layer_count());
  ConstMatrix x = input;
  for (size_t layer = 0; layer < layer_count(); ++layer) {
    const bool is_hidden = layer + 1 < layer_count();
    const Matrix y =
        is_hidden ? get_scratch_matrix(scratch.outputs[layer], x.rows, widths_[layer + 1]) : output;
    const float* bias = parameters + x.cols * y.cols;
    kernels::affine(x, parameters, bias, is_hidden, y);
    parameters = bias + y.cols;
    x = y;
  }
}

void Mlp::backward(const float* parameters, const ConstMatrix& input, const ConstMatrix& output_gradient,
                   float* gradient, const Matrix& input_gradient, Scratch& scratch) const {
  if (scratch.gradients.size() < layer_count()) scratch.gradients.resize(layer_count());
  ConstMatrix dy = output_gradient;
  for (size_t layer = layer_count(); layer-- > 0;) {
    const size_t first = get_layer_offset(layer);
    const ConstMatrix x =
        layer == 0 ? input : ConstMatrix{scratch.outputs[layer - 1].data(), dy.rows, widths_[layer]};
    kernels::add_outer_products(x, dy, gradient + first);
    kernels::add_rows(dy, gradient + first + x.cols * dy.cols);

    const Matrix dx =
        layer == 0 ? input_gradient : get_scratch_matrix(scratch.gradients[layer], x.rows, x.cols);
    if (dx.data == nullptr) return;
    const Matrix transposed = get_scratch_matrix(scratch.transposed, dy.cols, x.cols);
    transpose({parameters + first, x.cols, dy.cols}, transposed);
    kernels::affine(dy, transposed.data, nullptr, false, dx);
    if (layer > 0) kernels::relu_backward({x.data, x.rows * x.cols}, dx.data);
    dy = dx;
  }
}

bool Mlp::is_valid() const {
  constexpr size_t kMaxWidth = 1 << 20;
  constexpr size_t kMaxLayerCount = 64;
  return widths_.size() >= 2 && layer_count() <= kMaxLayerCount && input_size() <= kMaxWidth &&
         std::all_of(widths_.begin() + 1, widths_.end(),
                     [](size_t width) { return width > 0 && width <= kMaxWidth && width % kPad == 0; });
}

}  // namespace tpgr
