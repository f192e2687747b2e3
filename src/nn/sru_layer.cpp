#include "nn/sru_layer.h"

#include "base/scratch.h"
#include "kernels/kernels.h"

namespace tpgr {
namespace {

/// Row 0 of the cells is zero, and row t + 1 is the cell after step t.
size_t get_previous_cell_row(const SruLayer::Batch& batch, size_t step) {
  return !batch.is_start.empty() && batch.is_start[step] != 0 ? 0 : step;
}

}  // namespace

void SruLayer::step(const float* parameters, std::span<const float> input, float* cell, float* output) const {
  auto& scratch = get_thread_scratch<Scratch>();
  const Matrix gates = get_scratch_matrix(scratch.gates, 1, 3 * width());
  gates_.forward(parameters, {input.data(), 1, input_size()}, gates, scratch.network);
  kernels::sru_forward(input, gates.data, cell, cell, output);
}

void SruLayer::forward(const float* parameters, const Batch& batch, const Matrix& outputs,
                       Scratch& scratch) const {
  const ConstMatrix& x = batch.inputs;
  const Matrix gates = get_scratch_matrix(scratch.gates, x.rows, 3 * width());
  const Matrix cells = get_scratch_matrix(scratch.cells, x.rows + 1, width());
  gates_.forward(parameters, {x.data, x.rows, input_size(), x.stride}, gates, scratch.network);
  std::ranges::fill(cells.row(0), 0.0F);
  for (size_t step = 0; step < x.rows; ++step) {
    kernels::sru_forward(x.row(step), gates.row(step).data(),
                         cells.row(get_previous_cell_row(batch, step)).data(), cells.row(step + 1).data(),
                         outputs.row(step).data());
  }
}

void SruLayer::backward(const float* parameters, const Batch& batch, const ConstMatrix& output_gradients,
                        float* gradient, const Matrix& input_gradients, Scratch& scratch) const {
  const ConstMatrix& x = batch.inputs;
  const Matrix gates{scratch.gates.data(), x.rows, 3 * width()};
  const Matrix cells{scratch.cells.data(), x.rows + 1, width()};
  const std::span<float> cell_gradient = get_scratch_matrix(scratch.cell_gradient, 1, width()).row(0);
  std::ranges::fill(cell_gradient, 0.0F);
  for (size_t step = x.rows; step-- > 0;) {
    const size_t previous_row = get_previous_cell_row(batch, step);
    // The cell of this step has no further use, so its row receives the gradient of the highway term.
    kernels::sru_backward(x.row(step), gates.row(step).data(), cells.row(previous_row).data(),
                          cells.row(step + 1).data(), output_gradients.row(step).data(), cell_gradient.data(),
                          cells.row(step + 1).data());
    if (previous_row == 0) std::ranges::fill(cell_gradient, 0.0F);
  }
  gates_.backward(parameters, {x.data, x.rows, input_size(), x.stride}, gates, gradient, input_gradients,
                  scratch.network);
  if (input_gradients.data != nullptr)
    kernels::add_scaled({cells.row(1).data(), x.rows * width()}, 1, input_gradients.data);
}

}  // namespace tpgr
