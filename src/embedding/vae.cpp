#include "embedding/vae.h"

#include <cmath>
#include <numbers>
#include <ranges>

#include "base/parallel.h"
#include "embedding/count_sketch.h"
#include "embedding/factorization.h"
#include "nn/adam.h"
#include "nn/training_loop.h"
#include "tpgr/error.h"

namespace tpgr {
namespace {

constexpr size_t kVaeBatchSize = 256;
constexpr size_t kVaeIterations = 300;
constexpr float kVaeLearningRate = 0.005F;
constexpr float kOuterLayerInitScale = 0.05F;

/// The Box-Muller transform.
float sample_standard_normal(Random& random) {
  const float radius = std::sqrt(-2 * std::log(1 - random.uniform()));
  return radius * std::cos(std::numbers::pi_v<float> * random.uniform_signed());
}

std::vector<ItemId> make_item_range(size_t begin, size_t end) {
  return std::ranges::to<std::vector<ItemId>>(std::views::iota(begin, end));
}

/// Scales to a mean squared row norm of 1. A single factor preserves the larger norms of popular items.
void scale_to_unit_rows(CsrMatrix& columns) {
  double squares = 1e-12;
  for (const SparseEntry entry : columns.entries) squares += entry.reward * entry.reward;
  const auto scale = static_cast<float>(std::sqrt(columns.row_count() / squares));
  for (SparseEntry& entry : columns.entries) entry.reward *= scale;
}

}  // namespace

Vae::Vae(const CsrMatrix& columns, Random random)
    : columns_(columns), parameters_(output_offset_ + encoder_offset_) {
  for (float& value : parameters_) value = kOuterLayerInitScale * random.uniform_signed();
  encoder_.initialize(&parameters_[encoder_offset_], 1, random.fork({0}));
  decoder_.initialize(&parameters_[decoder_offset_], 1, random.fork({1}));
}

DenseMatrix Vae::project(std::span<const ItemId> items, size_t offset) const {
  DenseMatrix sums(items.size(), kHiddenSize);
  parallel_blocks(items.size(), 64, [&](size_t begin, size_t end) {
    for (size_t row = begin; row < end; ++row) {
      kernels::sum_sparse_rows(columns_.row(items[row]), false,
                               {&parameters_[offset], columns_.column_count, kHiddenSize},
                               sums.row(row).data());
    }
  });
  return sums;
}

void Vae::add_outer_products(std::span<const ItemId> items, const DenseMatrix& values, float scale,
                             float* layer) const {
  for (size_t row = 0; row < items.size(); ++row) {
    for (const SparseEntry entry : columns_.row(items[row]))
      kernels::add_scaled(values.row(row), scale * entry.reward, layer + entry.index * kHiddenSize);
  }
}

double Vae::compute_output_loss(std::span<const ItemId> batch, DenseMatrix& hidden, float* gradient) const {
  const ConstMatrix output_weights{&parameters_[output_offset_], columns_.column_count, kHiddenSize};
  const auto target_scale = static_cast<float>(std::sqrt(output_weights.rows));
  const auto float_gram = [](const ConstMatrix& matrix) {
    return std::ranges::to<std::vector<float>>(compute_gram_matrix(matrix));
  };

  const std::vector<float> hidden_gram = float_gram(hidden.view());
  parallel_blocks(output_weights.rows, 1024, [&](size_t begin, size_t end) {
    kernels::affine(output_weights.slice(begin, end - begin), hidden_gram.data(), nullptr, false,
                    {gradient + begin * kHiddenSize, end - begin, kHiddenSize});
  });
  add_outer_products(batch, hidden, -target_scale, gradient);

  const DenseMatrix targets = project(batch, output_offset_);
  DenseMatrix input_gradients(batch.size(), kHiddenSize);
  kernels::affine(hidden.view(), float_gram(output_weights).data(), nullptr, false, input_gradients.view());
  kernels::add_scaled(targets.values(), -target_scale, input_gradients.values().data());
  double loss = 0;
  for (size_t row = 0; row < batch.size(); ++row) {
    loss += kernels::dot(hidden.row(row), input_gradients.row(row).data()) -
            target_scale * kernels::dot(hidden.row(row), targets.row(row).data());
  }
  hidden = std::move(input_gradients);
  return loss / 2;
}

double Vae::compute_loss(std::span<const ItemId> batch, const ConstMatrix& noise,
                         std::span<float> gradient) const {
  std::ranges::fill(gradient, 0.0F);
  Mlp::Scratch encoding;
  Mlp::Scratch decoding;
  const DenseMatrix input = project(batch, 0);
  DenseMatrix posterior(batch.size(), 2 * kLatentSize);
  encoder_.forward(&parameters_[encoder_offset_], input.view(), posterior.view(), encoding);

  double total = 0;
  DenseMatrix latent(batch.size(), kLatentSize);
  for (size_t row = 0; row < batch.size(); ++row) {
    for (size_t axis = 0; axis < kLatentSize; ++axis) {
      const float mean = posterior.row(row)[axis];
      float& cell = posterior.row(row)[kLatentSize + axis];
      const float log_stddev = std::min(cell, 0.0F) - std::log1p(std::exp(-std::abs(cell)));
      const float stddev = cell = std::exp(log_stddev);
      latent.row(row)[axis] = mean + stddev * noise.row(row)[axis];
      total += (mean * mean + stddev * stddev - 1) / 2 - log_stddev;
    }
  }
  DenseMatrix hidden(batch.size(), kHiddenSize);
  decoder_.forward(&parameters_[decoder_offset_], latent.view(), hidden.view(), decoding);
  total += compute_output_loss(batch, hidden, &gradient[output_offset_]);

  DenseMatrix input_gradients(batch.size(), kLatentSize);
  decoder_.backward(&parameters_[decoder_offset_], latent.view(), hidden.view(), &gradient[decoder_offset_],
                    input_gradients.view(), decoding);
  for (size_t row = 0; row < batch.size(); ++row) {  // Overwrites `posterior` with its gradient.
    for (size_t axis = 0; axis < kLatentSize; ++axis) {
      const float latent_gradient = input_gradients.row(row)[axis];
      float& stddev = posterior.row(row)[kLatentSize + axis];
      posterior.row(row)[axis] += latent_gradient;
      stddev = (stddev * (latent_gradient * noise.row(row)[axis] + stddev) - 1) * (1 - stddev);
    }
  }
  encoder_.backward(&parameters_[encoder_offset_], input.view(), posterior.view(), &gradient[encoder_offset_],
                    hidden.view(), encoding);
  add_outer_products(batch, hidden, 1, gradient.data());
  const float scale = 1.0F / batch.size();
  for (float& value : gradient) value *= scale;
  return total * scale;
}

DenseMatrix Vae::compute_latent_means() const {
  DenseMatrix means(columns_.row_count(), kLatentSize);
  parallel_blocks(means.rows(), kVaeBatchSize, [&](size_t begin, size_t end) {
    Mlp::Scratch scratch;
    DenseMatrix posterior(end - begin, 2 * kLatentSize);
    encoder_.forward(&parameters_[encoder_offset_], project(make_item_range(begin, end), 0).view(),
                     posterior.view(), scratch);
    for (size_t item = begin; item < end; ++item)
      std::ranges::copy(posterior.row(item - begin).first(kLatentSize), means.row(item).begin());
  });
  return means;
}

DenseMatrix train_vae_embeddings(const CsrMatrix& by_item, double max_seconds, const Callbacks& callbacks,
                                 Random random) {
  CsrMatrix columns = compute_count_sketch(by_item, make_item_range(0, by_item.row_count()));
  scale_to_unit_rows(columns);
  Vae vae(columns, random.fork({0}));
  Adam optimizer(vae.parameters(), {kVaeLearningRate});
  Array<float> gradient(vae.parameters().size());
  std::vector<ItemId> batch(std::min(kVaeBatchSize, columns.row_count()));
  DenseMatrix noise(batch.size(), Vae::kLatentSize);

  const auto train_step = [&](Iteration iteration) {
    Random batch_random = random.fork({1, iteration.index});
    for (ItemId& item : batch) item = batch_random.uniform_index(columns.row_count());
    for (float& value : noise.values()) value = sample_standard_normal(batch_random);
    const double loss = vae.compute_loss(batch, noise.view(), gradient);
    optimizer.begin_step(iteration.index, iteration.remaining_fraction);
    parallel_blocks(gradient.size(), 1 << 16, [&](size_t begin, size_t end) {
      optimizer.update(begin, gradient.slice(begin, end - begin));
    });
    return loss;
  };
  const Stage stage{.parameters = {vae.parameters()},
                    .train_step = train_step,
                    .max_iterations = kVaeIterations,
                    .max_seconds = max_seconds,
                    .validation_interval = 50};
  Checkpoint no_checkpoint;
  if (run_stage(stage, {.should_stop = callbacks.should_stop}, no_checkpoint).stop_reason ==
      StopReason::kInterrupted)
    throw Cancelled();
  return vae.compute_latent_means();
}

}  // namespace tpgr
