// SIMD kernels, with one run-time dispatch per call. Unless stated otherwise, the length of every span and
// output row is a multiple of kPad. No alignment is required.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "base/matrix.h"
#include "base/packed_vector.h"

namespace tpgr::kernels {

// Instruction sets

/// Returns the instruction sets that are compiled in and supported by this CPU, best first.
std::vector<std::string> list_instruction_sets();
/// For tests and benchmarks; not thread-safe. An empty name restores the best.
void use_instruction_set(const std::string& name);

// Matrix and vector products

/// y = x weights + bias, then max(y, 0) if `relu`. weights: x.cols x y.cols. x.cols need not be padded, and
/// bias may be null.
void affine(const ConstMatrix& x, const float* weights, const float* bias, bool relu, const Matrix& y);
/// sum += transpose(x) y. sum: x.cols x y.cols.
void add_outer_products(const ConstMatrix& x, const ConstMatrix& y, float* sum);
/// sum += every row of y.
void add_rows(const ConstMatrix& y, float* sum);
/// sum += scale * values.
void add_scaled(std::span<const float> values, float scale, float* sum);
/// sum = the sparse row `entries` times `dense`. If `unweighted`, every entry counts as 1.
void sum_sparse_rows(std::span<const SparseEntry> entries, bool unweighted, const ConstMatrix& dense,
                     float* sum);
float dot(std::span<const float> left, const float* right);
/// out[i * out_stride] = query . vectors.row(rows[i]). The query has 2 * vectors.cols floats.
void dot_packed(const PackedMatrix& vectors, std::span<const std::uint32_t> rows, const float* query,
                float* out, size_t out_stride);
/// out[i] = query . vectors.row(i) + offset_weight * offsets[i], for each set bit i of `mask`.
void dot_packed_masked(const PackedMatrix& vectors, std::uint64_t mask, const float* query,
                       const float* offsets, float offset_weight, float* out);

inline constexpr size_t kScorerHiddenSize = 32;
inline constexpr size_t kMaxScorerInputSize = 256;
/// scores[i] = the first output for x.row(i) of an Mlp with the widths {x.cols, kScorerHiddenSize, kPad}. A
/// column that is equal in all rows, such as a feature of the user, is multiplied only once.
void score_rows(const ConstMatrix& x, const float* parameters, float* scores);

// Softmax, sampling and top-k selection

/// The logit of a masked slot. Its probability is exactly 0, and every other probability is positive.
inline constexpr float kMaskedLogit = -1e30F;

void softmax(std::span<float> logits);
/// Replaces logits by log-probabilities plus `offset`. Masked logits stay masked.
void log_softmax(std::span<float> logits, float offset);
/// Inverse transform sampling: returns the first index at which the cumulative sum exceeds `uniform`. The
/// result always has a positive probability, or is kNone.
std::uint32_t sample_index(std::span<const float> probabilities, float uniform);
/// Writes the indices of up to k highest unmasked scores, unordered, and returns their count. Ties go to the
/// lower index.
size_t select_top_k(std::span<const float> scores, size_t k, std::uint32_t* indices);
/// x = sign(x) L(1 + |x| scale) gain + shift, with scale, gain and shift per column. L is the piecewise
/// linear approximation of log2 through the points (2^n, n), at a tenth of the cost of a logarithm.
void apply_signed_log(const Matrix& x, const float* scale, const float* gain, const float* shift);

// Gradients and optimization

/// Returns the loss -advantage log p[action] - entropy_weight H(p), and replaces `logits` by its gradient.
float compute_policy_gradient(std::span<float> logits, size_t action, float advantage, float entropy_weight);
/// Zeroes the gradient wherever the output of the ReLU was 0.
void relu_backward(std::span<const float> output, float* gradient);

struct AdamStep {
  float learning_rate;  ///< Includes the bias correction.
  float l2;
  float weight_decay = 0;  ///< The fraction removed from each parameter, as in AdamW.
  static constexpr float kBeta1 = 0.9F;
  static constexpr float kBeta2 = 0.999F;
  static constexpr float kEpsilon = 1e-8F;
};
void apply_adam(const AdamStep& step, std::span<const float> gradient, float* first_moment,
                float* second_moment, float* parameters);

/// One SRU step. `gates` is [U x, Wf x + bf, Wr x + br] on entry and [U x, f, r] on return, each part as wide
/// as x. `cell` may alias `previous_cell`.
void sru_forward(std::span<const float> x, float* gates, const float* previous_cell, float* cell,
                 float* output);
/// Replaces the `gates` from `sru_forward` by the gradient of their pre-activations, and propagates
/// `cell_gradient` one step back. `highway_gradient`, which may alias `cell`, receives the gradient of x
/// through the output's highway term.
void sru_backward(std::span<const float> x, float* gates, const float* previous_cell, const float* cell,
                  const float* output_gradient, float* cell_gradient, float* highway_gradient);

/// Scales each row to a root mean square of 1, and writes its factor to `inverse_norms`.
void normalize_rows(const Matrix& x, float* inverse_norms);
/// Replaces `gradients`, those of the `normalized` rows, by those of the rows before `normalize_rows`.
void normalize_rows_backward(const ConstMatrix& normalized, const float* inverse_norms,
                             const Matrix& gradients);

}  // namespace tpgr::kernels
