#include "nn/sequence_network.h"

#include <cmath>

#include "base/scratch.h"
#include "kernels/kernels.h"

namespace tpgr {
namespace {

/// Bucket 0 is an unknown gap. Each later bucket spans a factor of about 3, up to several years.
constexpr size_t kGapBucketCount = 20;
constexpr size_t kRewardLevelCount = 5;

struct NetworkLayout {
  static constexpr size_t kWidth = SequenceNetwork::kWidth;

  SruLayer sru{kWidth, kWidth};
  Mlp mlp{std::array{kWidth, 2 * kWidth, kWidth}};
  size_t sru_offset = (kGapBucketCount + kRewardLevelCount) * kWidth;
  size_t mlp_offset = sru_offset + sru.parameter_count();
  size_t parameter_count = mlp_offset + mlp.parameter_count();
};

const NetworkLayout& get_layout() {
  static const NetworkLayout layout;
  return layout;
}

std::array<size_t, 2> get_context_offsets(SequenceNetwork::Context context) {
  return {context.gap_bucket * SequenceNetwork::kWidth,
          (kGapBucketCount + context.reward_bucket) * SequenceNetwork::kWidth};
}

void multiply_elements(const ConstMatrix& left, const ConstMatrix& right, const Matrix& product) {
  for (size_t i = 0; i < left.rows * left.cols; ++i) product.data[i] = left.data[i] * right.data[i];
}

}  // namespace

SequenceNetwork::Context SequenceNetwork::Context::make(double gap_seconds, float reward) {
  const double gap_level =
      std::isnan(gap_seconds) ? 0 : 1 + std::ceil(std::log2(std::max(gap_seconds, 0.0) + 1) / 1.5);
  return {static_cast<std::uint8_t>(std::min<double>(gap_level, kGapBucketCount - 1)),
          static_cast<std::uint8_t>(std::lround((reward + 1) / 2 * (kRewardLevelCount - 1)))};
}

SequenceNetwork::SequenceNetwork(Random random) : parameters_(get_layout().parameter_count) {
  const NetworkLayout& layout = get_layout();
  float* const sru = &parameters_[layout.sru_offset];
  layout.sru.initialize(sru, 0.4F, random.fork({0}));
  layout.mlp.initialize(&parameters_[layout.mlp_offset], 0.4F, random.fork({1}));
  const std::span<float> forget_biases = layout.sru.get_forget_biases(sru);
  // The reset gates' biases follow. They start in favor of the cell.
  std::fill_n(forget_biases.data() + kWidth, kWidth, 1.0F);
  // Each cell starts as a moving average of its input, with memories from one event to about thirty.
  for (size_t unit = 0; unit < kWidth; ++unit) {
    sru[unit * 3 * kWidth + unit] += 1.5F;
    forget_biases[unit] = std::lerp(-1.0F, 3.5F, unit / (kWidth - 1.0F));
  }
}

void SequenceNetwork::add_context(Context context, float* input) const {
  for (const size_t offset : get_context_offsets(context))
    kernels::add_scaled(parameters_.slice(offset, kWidth), 1, input);
}

void SequenceNetwork::update(State& state, Vector embedding, Context context) const {
  add_context(context, embedding.data());
  float inverse_norm = 0;
  kernels::normalize_rows({embedding.data(), 1, kWidth}, &inverse_norm);
  get_layout().sru.step(&parameters_[get_layout().sru_offset], embedding, state.cell.data(),
                        state.output.data());
}

SequenceNetwork::Vector SequenceNetwork::compute_output(const State& state) const {
  Vector input = state.output;
  Vector output;
  float inverse_norm = 0;
  kernels::normalize_rows({input.data(), 1, kWidth}, &inverse_norm);
  get_layout().mlp.forward(&parameters_[get_layout().mlp_offset], {input.data(), 1, kWidth},
                           {output.data(), 1, kWidth}, get_thread_scratch<Mlp::Scratch>());
  kernels::add_scaled(input, 1, output.data());
  kernels::normalize_rows({output.data(), 1, kWidth}, &inverse_norm);
  return output;
}

ConstMatrix SequenceNetwork::forward(const Batch& batch, Activations& activations) const {
  const NetworkLayout& layout = get_layout();
  const size_t rows = batch.embeddings.rows;
  const Matrix inputs = get_scratch_matrix(activations.inputs, rows, kWidth);
  const Matrix outputs = get_scratch_matrix(activations.outputs, rows, kWidth);
  const Matrix states = get_scratch_matrix(activations.states, rows, kWidth);
  const Matrix inverse_norms = get_scratch_matrix(activations.inverse_norms, 3, rows);

  for (size_t row = 0; row < rows; ++row) add_context(batch.contexts[row], batch.embeddings.row(row).data());
  kernels::normalize_rows(batch.embeddings, inverse_norms.row(0).data());
  multiply_elements(batch.embeddings, batch.dropout_masks, inputs);
  layout.sru.forward(&parameters_[layout.sru_offset], {inputs, batch.is_start}, outputs, activations.sru);
  kernels::normalize_rows(outputs, inverse_norms.row(1).data());
  layout.mlp.forward(&parameters_[layout.mlp_offset], outputs, states, activations.mlp);
  kernels::add_scaled({outputs.data, rows * kWidth}, 1, states.data);
  kernels::normalize_rows(states, inverse_norms.row(2).data());
  return states;
}

void SequenceNetwork::backward(const Batch& batch, const Matrix& gradients, float* gradient,
                               Activations& activations) const {
  const NetworkLayout& layout = get_layout();
  const size_t rows = gradients.rows;
  const ConstMatrix inputs{activations.inputs.data(), rows, kWidth};
  const ConstMatrix outputs{activations.outputs.data(), rows, kWidth};
  const ConstMatrix inverse_norms{activations.inverse_norms.data(), 3, rows};
  const Matrix output_gradients = get_scratch_matrix(activations.gradients, rows, kWidth);

  kernels::normalize_rows_backward({activations.states.data(), rows, kWidth}, inverse_norms.row(2).data(),
                                   gradients);
  layout.mlp.backward(&parameters_[layout.mlp_offset], outputs, gradients, gradient + layout.mlp_offset,
                      output_gradients, activations.mlp);
  kernels::add_scaled({gradients.data, rows * kWidth}, 1, output_gradients.data);
  kernels::normalize_rows_backward(outputs, inverse_norms.row(1).data(), output_gradients);
  layout.sru.backward(&parameters_[layout.sru_offset], {inputs, batch.is_start}, output_gradients,
                      gradient + layout.sru_offset, gradients, activations.sru);
  multiply_elements(gradients, batch.dropout_masks, gradients);
  kernels::normalize_rows_backward(batch.embeddings, inverse_norms.row(0).data(), gradients);
  for (size_t row = 0; row < rows; ++row) {
    for (const size_t offset : get_context_offsets(batch.contexts[row]))
      kernels::add_scaled(gradients.row(row), 1, gradient + offset);
  }
}

bool SequenceNetwork::is_valid() const {
  return empty() || parameters_.size() == get_layout().parameter_count;
}

}  // namespace tpgr
