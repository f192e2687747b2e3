#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/gradients.cpp"
#include <hwy/foreach_target.h>

#include "kernels/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tpgr::kernels::HWY_NAMESPACE {
namespace {

HWY_INLINE Floats tanh(Floats value) {
  return hn::MulSub(broadcast(2), sigmoid(value + value), broadcast(1));
}

HWY_INLINE float compute_mean_product(const float* left, const float* right, size_t size) {
  Floats total = broadcast(0);
  for (size_t i = 0; i < size; i += kLanes) total = hn::MulAdd(load(left + i), load(right + i), total);
  return reduce_sum(total) / size;
}

}  // namespace

float compute_policy_gradient(std::span<float> logits, size_t action, float advantage, float entropy_weight) {
  const float shift = find_max(logits);
  Floats total = broadcast(0);
  Floats weighted_logits = broadcast(0);
  for (size_t i = 0; i < logits.size(); i += kLanes) {
    const Floats weight = softmax_weight(load(&logits[i]), shift);
    total += weight;
    weighted_logits = hn::MulAdd(weight, load(&logits[i]) - broadcast(shift), weighted_logits);
  }
  const float log_total = std::log(reduce_sum(total));
  const float entropy = log_total - reduce_sum(weighted_logits) / reduce_sum(total);
  const float log_action_probability = logits[action] - shift - log_total;
  for (size_t i = 0; i < logits.size(); i += kLanes) {
    const Floats log_probability = load(&logits[i]) - broadcast(shift) - broadcast(log_total);
    const Floats coefficient =
        hn::MulAdd(broadcast(entropy_weight), log_probability + broadcast(entropy), broadcast(advantage));
    store(softmax_weight(log_probability, 0) * coefficient, &logits[i]);
  }
  logits[action] -= advantage;
  return -advantage * log_action_probability - entropy_weight * entropy;
}

void relu_backward(std::span<const float> output, float* gradient) {
  for (size_t i = 0; i < output.size(); i += kLanes) {
    store(hn::IfThenElseZero(load(&output[i]) > broadcast(0), load(gradient + i)), gradient + i);
  }
}

void apply_adam(const AdamStep& step, std::span<const float> gradient, float* first_moment,
                float* second_moment, float* parameters) {
  for (size_t i = 0; i < gradient.size(); i += kLanes) {
    const Floats value = load(parameters + i);
    // g includes the gradient of the L2 penalty.
    const Floats g = hn::MulAdd(broadcast(step.l2), value, load(&gradient[i]));
    const Floats mean = hn::MulAdd(broadcast(AdamStep::kBeta1), load(first_moment + i) - g, g);
    const Floats square = hn::MulAdd(broadcast(AdamStep::kBeta2), load(second_moment + i) - g * g, g * g);
    store(mean, first_moment + i);
    store(square, second_moment + i);
    store(value * broadcast(1 - step.weight_decay) -
              broadcast(step.learning_rate) * mean / (hn::Sqrt(square) + broadcast(AdamStep::kEpsilon)),
          parameters + i);
  }
}

void sru_forward(std::span<const float> x, float* gates, const float* previous_cell, float* cell,
                 float* output) {
  const size_t width = x.size();
  for (size_t i = width; i < 3 * width; i += kLanes) store(sigmoid(load(gates + i)), gates + i);
  for (size_t i = 0; i < width; i += kLanes) {
    const Floats candidate = load(gates + i);
    const Floats new_cell =
        hn::MulAdd(load(gates + width + i), load(previous_cell + i) - candidate, candidate);
    store(new_cell, cell + i);
    store(hn::MulAdd(load(gates + 2 * width + i), tanh(new_cell) - load(&x[i]), load(&x[i])), output + i);
  }
}

void sru_backward(std::span<const float> x, float* gates, const float* previous_cell, const float* cell,
                  const float* output_gradient, float* cell_gradient, float* highway_gradient) {
  const size_t width = x.size();
  const Floats one = broadcast(1);
  for (size_t i = 0; i < width; i += kLanes) {
    const Floats candidate = load(gates + i);
    const Floats forget = load(gates + width + i);
    const Floats reset = load(gates + 2 * width + i);
    const Floats cell_tanh = tanh(load(cell + i));
    const Floats d_output = load(output_gradient + i);
    const Floats d_cell = load(cell_gradient + i) + d_output * reset * (one - cell_tanh * cell_tanh);
    store(d_cell * (one - forget), gates + i);
    store(d_cell * (load(previous_cell + i) - candidate) * forget * (one - forget), gates + width + i);
    store(d_output * (cell_tanh - load(&x[i])) * reset * (one - reset), gates + 2 * width + i);
    store(d_cell * forget, cell_gradient + i);
    store(d_output * (one - reset), highway_gradient + i);
  }
}

void normalize_rows(const Matrix& x, float* inverse_norms) {
  for (size_t row = 0; row < x.rows; ++row) {
    float* const values = x.row(row).data();
    const float factor = inverse_norms[row] =
        1 / std::sqrt(compute_mean_product(values, values, x.cols) + 1e-6F);
    for (size_t i = 0; i < x.cols; i += kLanes) store(load(values + i) * broadcast(factor), values + i);
  }
}

void normalize_rows_backward(const ConstMatrix& normalized, const float* inverse_norms,
                             const Matrix& gradients) {
  for (size_t row = 0; row < gradients.rows; ++row) {
    const float* const values = normalized.row(row).data();
    float* const gradient = gradients.row(row).data();
    const Floats projection = broadcast(compute_mean_product(values, gradient, gradients.cols));
    const Floats factor = broadcast(inverse_norms[row]);
    for (size_t i = 0; i < gradients.cols; i += kLanes)
      store(hn::NegMulAdd(load(values + i), projection, load(gradient + i)) * factor, gradient + i);
  }
}

}  // namespace tpgr::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tpgr::kernels {

TPGR_EXPORT_KERNEL(float, compute_policy_gradient,
                   (std::span<float> logits, size_t action, float advantage, float entropy_weight), logits,
                   action, advantage, entropy_weight)
TPGR_EXPORT_KERNEL(void, relu_backward, (std::span<const float> output, float* gradient), output, gradient)
TPGR_EXPORT_KERNEL(void, apply_adam,
                   (const AdamStep& step, std::span<const float> gradient, float* first_moment,
                    float* second_moment, float* parameters),
                   step, gradient, first_moment, second_moment, parameters)
TPGR_EXPORT_KERNEL(void, sru_forward,
                   (std::span<const float> x, float* gates, const float* previous_cell, float* cell,
                    float* output),
                   x, gates, previous_cell, cell, output)
TPGR_EXPORT_KERNEL(void, sru_backward,
                   (std::span<const float> x, float* gates, const float* previous_cell, const float* cell,
                    const float* output_gradient, float* cell_gradient, float* highway_gradient),
                   x, gates, previous_cell, cell, output_gradient, cell_gradient, highway_gradient)
TPGR_EXPORT_KERNEL(void, normalize_rows, (const Matrix& x, float* inverse_norms), x, inverse_norms)
TPGR_EXPORT_KERNEL(void, normalize_rows_backward,
                   (const ConstMatrix& normalized, const float* inverse_norms, const Matrix& gradients),
                   normalized, inverse_norms, gradients)

}  // namespace tpgr::kernels
#endif
