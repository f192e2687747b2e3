#include "models/two_stage/ranking/ranker.h"

#include <algorithm>
#include <cmath>

#include "base/scratch.h"
#include "kernels/kernels.h"

namespace tpgr {
namespace {

/// Keeps values up to 32 on the first linear segment of the signed logarithm.
constexpr float kLinearScale = 1.0F / 32;

double compute_column_mean(const ConstMatrix& matrix, size_t column, auto projection) {
  double total = 0;
  for (size_t row = 0; row < matrix.rows; ++row) total += projection(matrix.row(row)[column]);
  return total / std::max<size_t>(matrix.rows, 1);
}

constexpr size_t kRankerHiddenSize = kernels::kScorerHiddenSize;
constexpr float kBaseScoreWeight = 0.6F;
/// A filter can leave candidates that are far less popular than the scaler's sample, where the MLP may
/// extrapolate to any score. Each standard deviation beyond kMaxRarity costs kRarityPenalty.
constexpr float kMaxRarity = 4;
constexpr float kRarityPenalty = 2;
/// In log-popularity. Where all items are about equally popular, a new one must not count as an outlier.
constexpr float kMinPopularityStddev = 0.5F;

}  // namespace

FeatureScaler::FeatureScaler(size_t column_count) : parameters_(kParameterCount, column_count) {
  std::ranges::fill(parameters_.row(kScale), 1.0F);
  std::ranges::fill(parameters_.row(kGain), 1.0F);
}

void FeatureScaler::fit(std::vector<float> sample, std::span<const FeatureColumn> columns) {
  const Matrix rows{sample.data(), sample.size() / columns.size(), columns.size()};
  const auto is_linear = [&](size_t column) { return columns[column].transform == FeatureColumn::kLinear; };
  *this = FeatureScaler(columns.size());
  for (size_t column = 0; column < columns.size(); ++column) {
    // The scale is the inverse of the mean magnitude of the nonzero values.
    const double magnitude = compute_column_mean(rows, column, [](float value) { return std::abs(value); });
    const double density = compute_column_mean(rows, column, [](float value) { return value != 0; });
    parameters_.row(kScale)[column] =
        is_linear(column) || magnitude < 1e-12 ? kLinearScale : density / magnitude;
  }
  transform(rows);
  for (size_t column = 0; column < columns.size(); ++column) {
    const double mean = compute_column_mean(rows, column, std::identity());
    const double stddev =
        std::sqrt(compute_column_mean(rows, column, [&](float value) { return std::pow(value - mean, 2); }));
    // A feature that barely varied in the sample must not dominate when it does vary.
    const double min_stddev = is_linear(column) ? kLinearScale / 10.0 : 0.1;
    const double gain = stddev < 1e-6 ? 0 : 1 / std::max(stddev, min_stddev);
    parameters_.row(kGain)[column] = gain;
    parameters_.row(kShift)[column] = -mean * gain;
  }
}

void FeatureScaler::transform(const Matrix& features) const {
  kernels::apply_signed_log(features, parameters_.row(kScale).data(), parameters_.row(kGain).data(),
                            parameters_.row(kShift).data());
}

void FeatureScaler::enable_column(size_t column) {
  float& gain = parameters_.row(kGain)[column];
  if (gain == 0) gain = 10;
}

Ranker::Ranker(size_t input_size, Random random)
    : scaler_(input_size),
      network_(std::array{input_size, kRankerHiddenSize, kPad}),
      parameters_(network_.parameter_count()) {
  network_.initialize(parameters_.data(), 0, random);
}

void Ranker::scale_output_layer(float factor) {
  for (float& weight : std::span(parameters_).last((kRankerHiddenSize + 1) * kPad)) weight *= factor;
}

void Ranker::set_linear_term(size_t unit, size_t column, float weight) {
  for (size_t input = 0; input <= input_size(); ++input)
    parameters_[input * kRankerHiddenSize + unit] = static_cast<float>(input == column);
  parameters_[(input_size() + 1) * kRankerHiddenSize + unit * kPad] = weight;
}

void Ranker::compute_scores(const ConstMatrix& inputs, std::span<float> scores) const {
  kernels::score_rows(inputs, parameters_.data(), scores.data());
  add_base_scores(inputs, scores);
}

void Ranker::forward(const ConstMatrix& inputs, std::span<float> scores, Activations& activations) const {
  activations.inputs = inputs;
  const Matrix outputs = get_scratch_matrix(activations.outputs, inputs.rows, kPad);
  network_.forward(parameters_.data(), inputs, outputs, activations.hidden);
  for (size_t row = 0; row < inputs.rows; ++row) scores[row] = outputs.row(row)[0];
  add_base_scores(inputs, scores);
}

void Ranker::add_base_scores(const ConstMatrix& inputs, std::span<float> scores) const {
  const float input_to_rarity =
      -1 / std::max(kMinPopularityStddev * scaler_.get_slope(kLogPopularityColumn), 1.0F);
  for (size_t row = 0; row < inputs.rows; ++row) {
    const std::span<const float> input = inputs.row(row);
    const float base_score = input[kPredictedRewardColumn] + input[kPositiveSimilarityColumn];
    const float excess_rarity = std::max(input_to_rarity * input[kLogPopularityColumn] - kMaxRarity, 0.0F);
    scores[row] = scores[row] + kBaseScoreWeight * base_score - kRarityPenalty * excess_rarity;
  }
}

void Ranker::backward(Activations& activations, std::span<const float> score_gradients,
                      std::span<float> gradient) const {
  const Matrix output_gradients = get_scratch_matrix(activations.outputs, activations.inputs.rows, kPad);
  std::fill_n(output_gradients.data, output_gradients.rows * kPad, 0.0F);
  for (size_t row = 0; row < output_gradients.rows; ++row)
    output_gradients.row(row)[0] = score_gradients[row];
  network_.backward(parameters_.data(), activations.inputs, output_gradients, gradient.data(), {},
                    activations.hidden);
}

bool Ranker::is_valid() const {
  return scaler_.column_count() == input_size() && input_size() <= kernels::kMaxScorerInputSize &&
         network_.layer_count() == 2 && network_.output_size() == kPad &&
         parameters_.size() == (input_size() + 1) * kRankerHiddenSize + (kRankerHiddenSize + 1) * kPad &&
         parameters_.size() == network_.parameter_count();
}

}  // namespace tpgr
