#include "kernels/kernels.h"

#include <gmock/gmock.h>

#include <numeric>

#include "kernels/scanning.h"
#include "support/reference.h"
#include "support/samples.h"

namespace tpgr::testing {
namespace {

using kernels::kMaskedLogit;
using ::testing::FloatNear;
using ::testing::Pointwise;

class Kernels : public ::testing::TestWithParam<std::string> {
 protected:
  void SetUp() override { kernels::use_instruction_set(GetParam()); }
  void TearDown() override { kernels::use_instruction_set(""); }

  /// About a third are masked, but never the last.
  std::vector<float> make_logits(size_t count) {
    std::vector<float> values = make_random_values(count, random, 5);
    for (size_t i = 0; i + 1 < count; ++i)
      values[i] = random.uniform_index(3) == 0 ? kMaskedLogit : values[i];
    return values;
  }

  Random random{1};
};

INSTANTIATE_TEST_SUITE_P(Each, Kernels, ::testing::ValuesIn(kernels::list_instruction_sets()),
                         [](const auto& test) { return test.param; });

TEST_P(Kernels, FindsSeparatorsQuotesAndWhitespace) {
  std::vector<char> text(256);
  for (size_t index = 0; index < text.size(); ++index) text[index] = static_cast<char>(index * 37);
  std::vector<std::uint64_t> bitmap(text.size() / 64, UINT64_MAX);
  kernels::find_delimiters(text, ';', bitmap.data());
  for (size_t index = 0; index < text.size(); ++index) {
    const auto byte = static_cast<unsigned char>(text[index]);
    EXPECT_EQ((bitmap[index / 64] >> index % 64 & 1) == 1, byte <= ' ' || byte == ';' || byte == '"')
        << index;
  }
}

TEST_P(Kernels, RowScoresMatchScalarLoopsWithAndWithoutConstantColumns) {
  constexpr size_t kInputSize = 24;
  constexpr size_t kHiddenSize = kernels::kScorerHiddenSize;
  const std::vector<float> parameters =
      make_random_values((kInputSize + 1) * kHiddenSize + (kHiddenSize + 1) * kPad, random, 1);
  const float* const output_layer = &parameters[(kInputSize + 1) * kHiddenSize];
  for (const size_t row_count : {0, 1, 2, 3, 4, 11}) {
    std::vector<float> inputs = make_random_values(row_count * kInputSize, random, 1);
    for (size_t index = 0; index < inputs.size(); index += 3) inputs[index] = inputs[index % kInputSize];
    std::vector<float> scores(row_count);
    kernels::score_rows({inputs.data(), row_count, kInputSize}, parameters.data(), scores.data());
    for (size_t row = 0; row < row_count; ++row) {
      double expected = output_layer[kHiddenSize * kPad];
      for (size_t unit = 0; unit < kHiddenSize; ++unit) {
        double sum = parameters[kInputSize * kHiddenSize + unit];
        for (size_t col = 0; col < kInputSize; ++col)
          sum += inputs[row * kInputSize + col] * parameters[col * kHiddenSize + unit];
        expected += std::max(sum, 0.0) * output_layer[unit * kPad];
      }
      EXPECT_NEAR(scores[row], expected, 1e-4) << row_count << " rows";
    }
  }
}

TEST_P(Kernels, ProductsMatchScalarLoopsAtEveryTileShape) {
  for (const size_t rows : {1, 2, 3, 6, 15}) {
    for (size_t cols = 8; cols <= 168; cols += 8) {
      const size_t depth = 1 + random.uniform_index(20);
      const bool relu = random.uniform_index(2) == 0;
      const std::vector<float> x = make_random_values(rows * (depth + 3), random);
      const std::vector<float> weights = make_random_values(depth * cols, random);
      const std::vector<float> bias = make_random_values(cols, random);
      const ConstMatrix input{x.data(), rows, depth, depth + 3};

      std::vector<float> expected(rows * cols);
      std::vector<float> expected_outer = weights;
      std::vector<float> expected_sum = bias;
      for (size_t cell = 0; cell < expected.size(); ++cell) {
        const size_t row = cell / cols;
        const size_t col = cell % cols;
        expected[cell] = bias[col];
        for (size_t k = 0; k < depth; ++k) expected[cell] += input.row(row)[k] * weights[k * cols + col];
        if (relu) expected[cell] = std::max(expected[cell], 0.0F);
        for (size_t k = 0; k < depth; ++k)
          expected_outer[k * cols + col] += input.row(row)[k] * expected[cell];
        expected_sum[col] += expected[cell];
      }

      std::vector<float> y(rows * cols);
      std::vector<float> outer = weights;
      std::vector<float> sum = bias;
      const Matrix output{y.data(), rows, cols};
      kernels::affine(input, weights.data(), bias.data(), relu, output);
      kernels::add_outer_products(input, output, outer.data());
      kernels::add_rows(output, sum.data());
      ASSERT_THAT(y, Pointwise(FloatNear(1e-4), expected));
      ASSERT_THAT(outer, Pointwise(FloatNear(1e-4), expected_outer));
      ASSERT_THAT(sum, Pointwise(FloatNear(1e-4), expected_sum));
    }
  }
}

TEST_P(Kernels, ElementwiseOperationsMatchScalarLoops) {
  const std::vector<float> values = make_random_values(24, random);
  const std::vector<float> start = make_random_values(24, random);
  std::vector<float> sum = start;
  std::vector<float> gradient = start;
  kernels::add_scaled(values, 3, sum.data());
  kernels::relu_backward(values, gradient.data());
  for (size_t i = 0; i < values.size(); ++i) {
    EXPECT_NEAR(sum[i], start[i] + 3 * values[i], 1e-6);
    EXPECT_EQ(gradient[i], values[i] > 0 ? start[i] : 0);
  }
}

TEST_P(Kernels, SparseAndPackedProductsMatchScalarLoops) {
  const std::vector<float> values = make_random_values(3 * kDefaultDimensions, random);
  const std::vector<float> query = make_random_values(kDefaultDimensions, random);
  const ConstMatrix rows{values.data(), 3, kDefaultDimensions};
  const std::vector<SparseEntry> entries{{2, 0.5}, {0, -2}};
  std::vector<float> weighted(kDefaultDimensions, 9);
  std::vector<float> unweighted(kDefaultDimensions, 9);
  kernels::sum_sparse_rows(entries, false, rows, weighted.data());
  kernels::sum_sparse_rows(entries, true, rows, unweighted.data());
  for (size_t i = 0; i < kDefaultDimensions; ++i) {
    EXPECT_NEAR(weighted[i], 0.5 * rows.row(2)[i] - 2 * rows.row(0)[i], 1e-6);
    EXPECT_NEAR(unweighted[i], rows.row(2)[i] + rows.row(0)[i], 1e-6);
  }

  for (const size_t dimensions : {size_t{16}, size_t{48}, kDefaultDimensions}) {
    // Every second packed vector is unused, as in a model with two channels.
    std::vector<std::uint32_t> words(3 * dimensions);
    const PackedMatrix packed{words.data(), 3, dimensions / 2, dimensions};
    for (size_t row = 0; row < 3; ++row)
      pack_vector(rows.row(row).data(), std::span(words).subspan(row * dimensions, dimensions / 2));
    const std::vector<std::uint32_t> order{2, 0, 1, 1, 2, 0, 0, 2, 1, 0, 2};
    std::vector<float> products(2 * order.size());
    kernels::dot_packed(packed, order, query.data(), products.data(), 2);
    for (size_t index = 0; index < order.size(); ++index) {
      const std::span<const float> row = rows.row(order[index]).first(dimensions);
      const double expected = std::inner_product(row.begin(), row.end(), query.begin(), 0.0);
      EXPECT_NEAR(kernels::dot(row, query.data()), expected, 1e-5);
      EXPECT_NEAR(products[2 * index], expected, 0.02);
    }

    const std::array<float, 3> offsets{1, 2, 3};
    std::array<float, 3> masked{9, 9, 9};
    kernels::dot_packed_masked(packed, 0b101, query.data(), offsets.data(), 0.5F, masked.data());
    EXPECT_NEAR(masked[0], products[2] + 0.5, 1e-5);
    EXPECT_EQ(masked[1], 9);
    EXPECT_NEAR(masked[2], products[0] + 1.5, 1e-5);
  }
}

TEST_P(Kernels, SignedLogMatchesPiecewiseLinearLog2) {
  const std::vector<float> input = make_random_values(32, random, 100);
  const std::vector<float> scale(16, 0.5F);
  const std::vector<float> gain(16, 2);
  const std::vector<float> shift = make_random_values(16, random);
  std::vector<float> output = input;
  kernels::apply_signed_log({output.data(), 2, 16}, scale.data(), gain.data(), shift.data());
  for (size_t i = 0; i < input.size(); ++i) {
    const double size = 1 + std::abs(input[i]) / 2.0;
    const double exponent = std::floor(std::log2(size));
    EXPECT_NEAR(output[i],
                2 * std::copysign(exponent + size / std::exp2(exponent) - 1, input[i]) + shift[i % 16], 1e-5);
  }
}

TEST_P(Kernels, SoftmaxMatchesTheDefinitionAndSamplingInvertsTheCdf) {
  for (const size_t count : {8, 24, 104}) {
    const std::vector<float> input = make_logits(count);
    const auto expected =
        reference::softmax(reference::as_doubles(input), [&](size_t i) { return input[i] != kMaskedLogit; });
    std::vector<float> probabilities = input;
    std::vector<float> logs = input;
    kernels::softmax(probabilities);
    kernels::log_softmax(logs, -2);
    double cumulative = 0;
    for (size_t i = 0; i < count; cumulative += expected[i++]) {
      EXPECT_NEAR(probabilities[i], expected[i], 1e-5 * expected[i]);
      EXPECT_NEAR(logs[i], expected[i] > 0 ? std::log(expected[i]) - 2 : kMaskedLogit, 1e-4);
      if (expected[i] > 1e-5) {
        EXPECT_EQ(kernels::sample_index(probabilities, cumulative + expected[i] / 2), i);
      }
    }
  }
}

TEST_P(Kernels, ExtremeLogitsGiveValidProbabilities) {
  std::vector<float> values{kMaskedLogit, 1e6F,         -1e6F,        kMaskedLogit,
                            kMaskedLogit, kMaskedLogit, kMaskedLogit, kMaskedLogit};
  kernels::softmax(values);
  EXPECT_EQ(values[1], 1);
  EXPECT_GT(values[2], 0);
  EXPECT_EQ(kernels::sample_index(values, 0), 1U);
  EXPECT_EQ(kernels::sample_index(values, 2), 2U);
  EXPECT_EQ(kernels::sample_index(std::vector<float>(8, NAN), 0.5F), kNone);
}

TEST_P(Kernels, TopKMatchesStableSort) {
  for (int trial = 0; trial < 300; ++trial) {
    std::vector<float> scores = make_logits(8 * (1 + random.uniform_index(trial % 3 == 0 ? 500 : 20)));
    if (trial % 2 == 0)
      std::ranges::transform(scores, scores.begin(), [](float score) { return std::round(score); });
    const size_t k = trial % 5 == 0 ? 1 : random.uniform_index(std::min<size_t>(scores.size() + 5, 150));
    std::vector<std::uint32_t> expected(scores.size());
    std::ranges::iota(expected, 0);
    std::erase_if(expected, [&](size_t i) { return scores[i] == kMaskedLogit; });
    std::ranges::stable_sort(expected, std::greater(), [&](size_t i) { return scores[i]; });
    expected.resize(std::min(k, expected.size()));
    std::ranges::sort(expected);

    std::vector<std::uint32_t> actual(k);
    actual.resize(kernels::select_top_k(scores, k, actual.data()));
    std::ranges::sort(actual);
    ASSERT_EQ(actual, expected);
  }
}

TEST_P(Kernels, PolicyGradientMatchesFiniteDifferences) {
  const std::vector<float> input = make_logits(24);
  reference::Vector parameters = reference::as_doubles(input);
  const auto loss = [&] {
    const auto probabilities =
        reference::softmax(parameters, [&](size_t i) { return input[i] != kMaskedLogit; });
    return -0.7 * std::log(probabilities[23]) - 0.3 * reference::entropy(probabilities);
  };
  std::vector<float> gradient = input;
  EXPECT_NEAR(kernels::compute_policy_gradient(gradient, 23, 0.7F, 0.3F), loss(), 1e-4);
  reference::expect_gradient(gradient, parameters, loss);
}

TEST_P(Kernels, AdamMatchesTheReferenceFormula) {
  const std::vector<float> gradient = make_random_values(16, random);
  const std::vector<float> start = make_random_values(16, random);
  std::vector<float> first(16, 0.2F);
  std::vector<float> second(16, 0.1F);
  std::vector<float> parameters = start;
  kernels::apply_adam({0.01F, 0.5F, 0.1F}, gradient, first.data(), second.data(), parameters.data());
  for (size_t i = 0; i < 16; ++i) {
    const double regularized_gradient = gradient[i] + 0.5 * start[i];
    const double mean = 0.9 * 0.2 + 0.1 * regularized_gradient;
    const double square = 0.999 * 0.1 + 0.001 * regularized_gradient * regularized_gradient;
    EXPECT_NEAR(first[i], mean, 1e-6);
    EXPECT_NEAR(second[i], square, 1e-6);
    EXPECT_NEAR(parameters[i], 0.9 * start[i] - 0.01 * mean / (std::sqrt(square) + 1e-8), 1e-6);
  }
}

TEST_P(Kernels, SruStepMatchesItsEquationsAndFiniteDifferences) {
  constexpr size_t kWidth = 16;
  const std::vector<float> x = make_random_values(kWidth, random);
  const std::vector<float> output_weights = make_random_values(kWidth, random);
  const std::vector<float> cell_weights = make_random_values(kWidth, random);
  std::vector<float> values =
      make_random_values(4 * kWidth, random, 2);  // The gates, then the previous cell.
  reference::Vector inputs = reference::as_doubles(values);
  const auto loss = [&] {
    double total = 0;
    for (size_t i = 0; i < kWidth; ++i) {
      const double forget = reference::sigmoid(inputs[kWidth + i]);
      const double reset = reference::sigmoid(inputs[2 * kWidth + i]);
      const double cell = forget * inputs[3 * kWidth + i] + (1 - forget) * inputs[i];
      total += cell_weights[i] * cell + output_weights[i] * (reset * std::tanh(cell) + (1 - reset) * x[i]);
    }
    return total;
  };

  std::vector<float> cell(kWidth);
  std::vector<float> output(kWidth);
  kernels::sru_forward(x, values.data(), &values[3 * kWidth], cell.data(), output.data());
  EXPECT_NEAR(std::inner_product(cell.begin(), cell.end(), cell_weights.begin(), 0.0) +
                  std::inner_product(output.begin(), output.end(), output_weights.begin(), 0.0),
              loss(), 1e-5);
  std::vector<float> cell_gradient = cell_weights;
  kernels::sru_backward(x, values.data(), &values[3 * kWidth], cell.data(), output_weights.data(),
                        cell_gradient.data(), cell.data());
  std::ranges::copy(cell_gradient, &values[3 * kWidth]);
  reference::expect_gradient(values, inputs, loss);
  // `cell` now holds the highway gradient.
  for (size_t i = 0; i < kWidth; ++i)
    EXPECT_NEAR(cell[i], output_weights[i] * (1 - reference::sigmoid(inputs[2 * kWidth + i])), 1e-5);
}

TEST_P(Kernels, RowNormalizationMatchesItsEquationAndFiniteDifferences) {
  constexpr size_t kRowCount = 3;
  constexpr size_t kWidth = 24;
  std::vector<float> values = make_random_values(kRowCount * kWidth, random, 3);
  const std::vector<float> weights = make_random_values(values.size(), random);
  reference::Vector inputs = reference::as_doubles(values);
  const auto compute_output = [&](size_t index) {
    const double* const row = &inputs[index / kWidth * kWidth];
    return inputs[index] / std::sqrt(std::inner_product(row, row + kWidth, row, 0.0) / kWidth);
  };
  const auto compute_loss = [&] {
    double total = 0;
    for (size_t i = 0; i < inputs.size(); ++i) total += weights[i] * compute_output(i);
    return total;
  };

  std::vector<float> inverse_norms(kRowCount);
  const Matrix rows{values.data(), kRowCount, kWidth};
  kernels::normalize_rows(rows, inverse_norms.data());
  for (size_t i = 0; i < values.size(); ++i) EXPECT_NEAR(values[i], compute_output(i), 1e-5);
  std::vector<float> gradient = weights;
  kernels::normalize_rows_backward(rows, inverse_norms.data(), {gradient.data(), kRowCount, kWidth});
  reference::expect_gradient(gradient, inputs, compute_loss);

  std::ranges::fill(values, 0.0F);
  kernels::normalize_rows(rows, inverse_norms.data());
  EXPECT_THAT(values, ::testing::Each(0.0F));
}

}  // namespace
}  // namespace tpgr::testing
