#pragma once

#include <span>

#include "base/dense_matrix.h"
#include "models/two_stage/ranking/feature_extractor.h"
#include "nn/mlp.h"

namespace tpgr {

/// Maps each raw feature x to signed_log(x * scale) * gain + shift, which has mean 0 and variance 1 on the
/// fitted sample. See kernels::apply_signed_log.
class FeatureScaler {
 public:
  FeatureScaler() = default;
  explicit FeatureScaler(size_t column_count);

  size_t column_count() const { return parameters_.cols(); }
  /// `sample` holds rows of columns.size() raw features. A constant column gets a gain of 0.
  void fit(std::vector<float> sample, std::span<const FeatureColumn> columns);
  void transform(const Matrix& features) const;

  void disable_column(size_t column) { parameters_.row(kGain)[column] = parameters_.row(kShift)[column] = 0; }
  /// Gives the column a default gain if it was constant in the sample.
  void enable_column(size_t column);
  /// Returns the derivative of the column's output near x = 0.
  float get_slope(size_t column) const {
    return parameters_.row(kScale)[column] * parameters_.row(kGain)[column];
  }

  static void serialize(auto& self, auto& archive) { DenseMatrix::serialize(self.parameters_, archive); }
  bool is_valid() const { return parameters_.is_valid() && parameters_.rows() == kParameterCount; }

 private:
  enum Parameter : std::uint8_t { kScale, kGain, kShift, kParameterCount };

  DenseMatrix parameters_;  // kParameterCount x column_count.
};

/// The second stage: scores each candidate by an MLP with one hidden layer, plus a fixed base score (a skip
/// connection) that already ranks well when training data is scarce.
class Ranker {
 public:
  /// The policy's logits are the scores times this. The softmax of the raw scores estimates each candidate's
  /// fraction of the positives, and sampling from it would be far too random.
  static constexpr float kInverseTemperature = 4;

  /// What `forward` records for `backward`. Reusing one avoids allocation.
  struct Activations {
    ConstMatrix inputs;  ///< A view, whose values must stay unchanged until `backward`.
    Array<float> outputs;
    Mlp::Scratch hidden;
  };

  Ranker() = default;
  /// `input_size` must be a multiple of kPad.
  Ranker(size_t input_size, Random random);

  size_t input_size() const { return network_.input_size(); }
  auto& scaler(this auto& self) { return self.scaler_; }
  auto& parameters(this auto& self) { return self.parameters_; }
  /// Multiplies the MLP's term of the score by `factor`.
  void scale_output_layer(float factor);

  /// Dedicates the hidden unit `unit` to adding weight * max(the input in `column`, 0) to the score.
  void set_linear_term(size_t unit, size_t column, float weight);

  /// Writes one score per row of `inputs`, which are features after `scaler().transform`.
  void compute_scores(const ConstMatrix& inputs, std::span<float> scores) const;
  /// Like `compute_scores`, but slower, because it records `activations`.
  void forward(const ConstMatrix& inputs, std::span<float> scores, Activations& activations) const;
  /// Adds to `gradient`, which has the size of `parameters()`.
  void backward(Activations& activations, std::span<const float> score_gradients,
                std::span<float> gradient) const;

  static void serialize(auto& self, auto& archive) {
    archive("scaling", self.scaler_);
    archive("shape", self.network_);
    archive("parameters", self.parameters_);
  }
  bool is_valid() const;

 private:
  void add_base_scores(const ConstMatrix& inputs, std::span<float> scores) const;

  FeatureScaler scaler_;
  Mlp network_;  // Its output is padded to kPad columns, of which the first is used.
  Array<float> parameters_;
};

}  // namespace tpgr
