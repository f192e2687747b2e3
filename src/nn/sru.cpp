#include "nn/sru.h"

#include <algorithm>
#include <array>

#include "base/scratch.h"

namespace tpgr {
namespace {

struct SruScratch {
  Array<float> inputs, outputs;
  SruLayer::Scratch layer;
};

/// Saturates at 4, so that a history of thousands of events stays within the range seen in training.
float saturate_count(int count) {
  return 4.0F * count / (count + 8.0F);
}

}  // namespace

Sru::Sru(DenseMatrix embeddings, Random random)
    : embeddings_(std::move(embeddings)),
      layer_(input_size(), width()),
      parameters_(layer_.parameter_count()) {
  layer_.initialize(parameters_.data(), 0.5F, random);
  // A forget-gate bias of 2 lets early feedback reach late steps.
  std::ranges::fill(layer_.get_forget_biases(parameters_.data()), 2.0F);
}

void Sru::encode(const Event& event, std::span<float> x) const {
  std::fill(std::ranges::copy(embeddings_.row(event.item), x.begin()).out, x.end(), 0.0F);
  const auto bucket =
      static_cast<size_t>((event.reward.value_or(0) + 1) / 2 * (kRewardBucketCount - 1) + 0.499F);
  x[embeddings_.cols() + bucket] = 1;
}

void Sru::reset(State& state) const {
  for (Array<float>* values : {&state.values, &state.cell}) {
    values->resize(width());
    std::ranges::fill(*values, 0.0F);
  }
  state.feedback_counts = {};
}

void Sru::update(State& state, const Event& event) const {
  auto& scratch = get_thread_scratch<SruScratch>();
  const std::span<float> x = get_scratch_matrix(scratch.inputs, 1, width()).row(0);
  encode(event, x);
  layer_.step(parameters_.data(), x, state.cell.data(), state.values.data());

  FeedbackCounts& counts = state.feedback_counts;
  counts.add(event.reward);
  const std::array<int, kCountFeatureCount> features{counts.positive_count, counts.negative_count,
                                                     std::max(counts.streak, 0), std::max(-counts.streak, 0)};
  std::fill(std::ranges::transform(features, &state.values[input_size()], saturate_count).out,
            state.values.end(), 0.0F);
}

void Sru::backward(std::span<const Event> events, const Matrix& state_gradients, float* gradient) const {
  auto& scratch = get_thread_scratch<SruScratch>();
  const Matrix x = get_scratch_matrix(scratch.inputs, events.size(), width());
  for (size_t step = 0; step < x.rows; ++step) {
    encode(events[step], x.row(step));
    std::ranges::fill(state_gradients.row(step).subspan(input_size()), 0.0F);  // Counts are not learned.
  }
  layer_.forward(parameters_.data(), {x}, get_scratch_matrix(scratch.outputs, x.rows, width()),
                 scratch.layer);
  layer_.backward(parameters_.data(), {x}, state_gradients, gradient, {}, scratch.layer);
}

bool Sru::is_valid() const {
  return layer_.input_size() == input_size() && layer_.width() == width() &&
         parameters_.size() == layer_.parameter_count();
}

}  // namespace tpgr
