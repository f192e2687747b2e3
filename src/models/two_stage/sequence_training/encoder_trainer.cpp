#include "models/two_stage/sequence_training/encoder_trainer.h"

#include <numeric>

#include "base/index_map.h"
#include "base/parallel.h"
#include "base/scratch.h"
#include "models/two_stage/sequence_training/token_sequences.h"
#include "nn/adam.h"
#include "nn/sparse_adagrad.h"

namespace tpgr {
namespace {

constexpr size_t kEncoderWidth = SequenceNetwork::kWidth;
/// The steps of a shard share their negative samples, which makes the logits one matrix product.
constexpr size_t kStepsPerShard = 256;
constexpr size_t kNegativeCount = 256;
constexpr size_t kMaxEncoderShards = 16;
/// A small log gets smaller batches.
constexpr size_t kMinIterationsPerEpoch = 64;
constexpr float kEncoderWeightDecay = 0.1F;
constexpr float kInitialEmbeddingScale = 0.04F;
constexpr double kEncoderWarmupIterations = 30;

struct EncoderSchedule {
  float learning_rate;
  size_t epoch_count;
  size_t max_step_count;
};

/// The gradient of one part of a mini-batch.
struct EncoderShard {
  std::vector<std::uint32_t> tokens;  ///< The steps' inputs, their targets, then the negative samples.
  Array<float> token_gradients;       ///< One row per element of `tokens`.
  Array<float> network_gradient;
  double loss = 0;
};

class EncoderTrainer {
 public:
  EncoderTrainer(SequenceIndex& index, TokenSequences sequences, EncoderSchedule schedule, Random random)
      : index_(index), sequences_(std::move(sequences)), schedule_(schedule), random_(random) {
    unpack_embeddings();
    double total = 0;
    for (const float count : sequences_.counts()) cumulative_weights_.push_back(total += std::sqrt(count));
    // The fewer events an item has, the more its embedding overfits.
    const double events_per_item =
        std::accumulate(sequences_.counts().begin(), sequences_.counts().end(), 0.0) / embeddings_.rows();
    const auto dropout =
        static_cast<float>(std::clamp(0.5 - 0.13 * std::log(events_per_item / 10), 0.1, 0.5));
    for (float& factor : dropout_masks_) factor = random.uniform() < dropout ? 0 : 1 / (1 - dropout);
  }

  StageResult run(const StageRunner& run_stage) {
    const size_t step_count =
        std::min(schedule_.epoch_count * sequences_.step_count(), schedule_.max_step_count);
    shards_.resize(std::clamp<size_t>(sequences_.step_count() / (kMinIterationsPerEpoch * kStepsPerShard), 2,
                                      kMaxEncoderShards));
    const StageResult result =
        run_stage({.parameters = {index_.network.parameters(), embeddings_.values()},
                   .optimizer_states = {network_optimizer_.state(), embedding_optimizer_.state()},
                   .train_step = [this](Iteration iteration) { return train_step(iteration); },
                   .max_iterations = ceil_div(step_count, shards_.size() * kStepsPerShard),
                   .validation_interval = 500});
    if (result.is_complete()) embedding_optimizer_.apply_pending_decay();
    for (size_t token = 0; const ItemId item : sequences_.items())
      pack_vector(embeddings_.row(token++).data(),
                  index_.packed_embeddings.slice(item * kEncoderWidth / 2, kEncoderWidth / 2));
    return result;
  }

 private:
  struct Scratch {
    std::vector<SequenceNetwork::Context> contexts;
    std::vector<std::uint8_t> is_start;
    std::vector<std::uint8_t> is_positive;
    IndexMap negatives;
    Array<float> inputs, vectors, transposed_vectors, biases, logits;
    SequenceNetwork::Activations activations;
  };

  void unpack_embeddings() {
    for (size_t token = 0; const ItemId item : sequences_.items()) {
      const std::span<float> row =
          unpack_vector(index_.embeddings().row(item), embeddings_.row(token++).data());
      if (index_.has_embedding(item)) continue;
      for (Random random = random_.fork({0, item}); float& value : row)
        value = kInitialEmbeddingScale * random.uniform_signed();
    }
  }

  double train_step(Iteration iteration) {
    const size_t iterations_per_epoch = ceil_div(sequences_.step_count(), shards_.size() * kStepsPerShard);
    sequences_.shuffle(iteration.index / iterations_per_epoch);
    const size_t first_shard = iteration.index % iterations_per_epoch * shards_.size();
    parallel_for(shards_.size(), [&](size_t shard) {
      compute_gradients(shards_[shard], (first_shard + shard) * kStepsPerShard,
                        random_.fork({1, iteration.index, shard}));
    });

    const double rate_factor =
        std::min(1.0, (iteration.index + 1.0) / kEncoderWarmupIterations) * iteration.remaining_fraction;
    network_optimizer_.begin_step(iteration.index, rate_factor);
    embedding_optimizer_.begin_step(iteration.index, rate_factor);
    constexpr size_t kPartitionCount = 8;
    parallel_for(kPartitionCount, [&](size_t partition) {
      update_network(partition, kPartitionCount);
      update_embeddings(partition, kPartitionCount);
    });
    double loss = 0;
    for (const EncoderShard& shard : shards_) loss += shard.loss;
    return loss;
  }

  void compute_gradients(EncoderShard& shard, size_t first_step, Random random) const {
    auto& scratch = get_thread_scratch<Scratch>();
    const Matrix inputs = get_scratch_matrix(scratch.inputs, kStepsPerShard, kEncoderWidth);
    shard.tokens.resize(2 * kStepsPerShard);
    scratch.contexts.clear();
    scratch.is_start.clear();
    scratch.is_positive.clear();
    sequences_.visit_steps(first_step, kStepsPerShard, [&](Token input, Token target, bool is_start) {
      const size_t step = scratch.contexts.size();
      std::ranges::copy(embeddings_.row(input.id), inputs.row(step).begin());
      shard.tokens[step] = input.id;
      shard.tokens[kStepsPerShard + step] = target.id;
      scratch.contexts.push_back(input.context);
      scratch.is_start.push_back(static_cast<std::uint8_t>(is_start));
      scratch.is_positive.push_back(static_cast<std::uint8_t>(target.is_positive));
    });
    const float* const masks =
        &dropout_masks_[random.uniform_index(dropout_masks_.size() - inputs.rows * inputs.cols)];
    const SequenceNetwork::Batch batch{
        inputs, scratch.contexts, scratch.is_start, {masks, inputs.rows, inputs.cols}};

    const ConstMatrix states = index_.network.forward(batch, scratch.activations);
    sample_negatives(scratch, random);
    shard.tokens.append_range(scratch.negatives.keys());
    const Matrix gradients =
        get_scratch_matrix(shard.token_gradients, 2 * kStepsPerShard + kNegativeCount, kEncoderWidth);
    shard.loss =
        compute_softmax_loss(states, std::span(shard.tokens).subspan(kStepsPerShard), gradients, scratch);
    shard.network_gradient.resize(0);
    shard.network_gradient.resize(index_.network.parameters().size());
    index_.network.backward(batch, gradients.slice(0, kStepsPerShard), shard.network_gradient.data(),
                            scratch.activations);
  }

  /// Samples tokens by the square root of their counts. A distinct token's bias is its log-Q correction.
  void sample_negatives(Scratch& scratch, Random& random) const {
    const std::span<float> biases = get_scratch_matrix(scratch.biases, 1, kNegativeCount).row(0);
    std::ranges::fill(biases, 0.0F);
    scratch.negatives.clear();
    const double interval = cumulative_weights_.back() / kNegativeCount;
    for (size_t sample = 0; sample < kNegativeCount; ++sample) {
      // Stratified sampling has less variance than independent samples.
      const size_t token = std::min<size_t>(
          std::ranges::upper_bound(cumulative_weights_, (sample + random.uniform()) * interval) -
              cumulative_weights_.begin(),
          cumulative_weights_.size() - 1);
      biases[scratch.negatives.insert(token)] +=
          static_cast<float>(interval / std::sqrt(sequences_.counts()[token]));
    }
    for (float& bias : biases) bias = bias > 0 ? std::log(bias) : kernels::kMaskedLogit;
  }

  /// `targets` has one token per state. Writes the gradients of the states, the targets and the negatives.
  double compute_softmax_loss(const ConstMatrix& states, std::span<const std::uint32_t> targets,
                              const Matrix& gradients, Scratch& scratch) const {
    const Matrix vectors = get_scratch_matrix(scratch.vectors, kNegativeCount, kEncoderWidth);
    const Matrix transposed = get_scratch_matrix(scratch.transposed_vectors, kEncoderWidth, kNegativeCount);
    for (size_t index = 0; index < kNegativeCount; ++index) {
      const std::span<const float> vector =
          embeddings_.row(scratch.negatives.keys()[std::min(index, scratch.negatives.size() - 1)]);
      std::ranges::copy(vector, vectors.row(index).begin());
    }
    transpose(vectors, transposed);
    // A row of logits holds those of the negatives, then the target's, then padding.
    const Matrix logits = get_scratch_matrix(scratch.logits, states.rows, kNegativeCount + kPad);
    const Matrix negative_logits{logits.data, logits.rows, kNegativeCount, logits.stride};
    kernels::affine(states, transposed.data, scratch.biases.data(), false, negative_logits);
    double loss = 0;
    for (size_t step = 0; step < states.rows; ++step) {
      const std::span<float> row = logits.row(step);
      std::ranges::fill(row.last(kPad), kernels::kMaskedLogit);
      row[kNegativeCount] = kernels::dot(states.row(step), embeddings_.row(targets[step]).data());
      if (const std::uint32_t index = scratch.negatives.find(targets[step]); index != kNone)
        row[index] = kernels::kMaskedLogit;
      kernels::softmax(row);
      loss -= std::log(row[kNegativeCount]--);
      if (scratch.is_positive[step] == 0) std::ranges::fill(row, 0.0F);
    }

    const Matrix output_gradients = gradients.slice(states.rows, states.rows + kNegativeCount);
    std::fill_n(output_gradients.data, output_gradients.rows * kEncoderWidth, 0.0F);
    kernels::affine(negative_logits, vectors.data, nullptr, false, gradients.slice(0, states.rows));
    kernels::add_outer_products(negative_logits, states, output_gradients.row(states.rows).data());
    for (size_t step = 0; step < states.rows; ++step) {
      const float factor = logits.row(step)[kNegativeCount];
      kernels::add_scaled(embeddings_.row(targets[step]), factor, gradients.row(step).data());
      kernels::add_scaled(states.row(step), factor, output_gradients.row(step).data());
    }
    return loss;
  }

  void update_network(size_t partition, size_t partition_count) {
    const size_t size = index_.network.parameters().size();
    const size_t block_size = pad_size(ceil_div(size, partition_count));
    const size_t first = partition * block_size;
    const std::span<float> total =
        shards_[0].network_gradient.slice(first, std::min(block_size, size - first));
    for (const EncoderShard& shard : std::span(shards_).subspan(1))
      kernels::add_scaled(shard.network_gradient.slice(first, total.size()), 1, total.data());
    network_optimizer_.update(first, total);
  }

  /// Sums the gradients of each of the partition's tokens into its first one, and applies them.
  void update_embeddings(size_t partition, size_t partition_count) {
    thread_local IndexMap tokens;
    thread_local std::vector<std::span<float>> totals;
    tokens.clear();
    totals.clear();
    for (EncoderShard& shard : shards_) {
      for (size_t row = 0; row < shard.tokens.size(); ++row) {
        if (shard.tokens[row] % partition_count != partition) continue;
        const std::span<float> gradient = shard.token_gradients.slice(row * kEncoderWidth, kEncoderWidth);
        const std::uint32_t index = tokens.insert(shard.tokens[row]);
        index == totals.size() ? totals.push_back(gradient)
                               : kernels::add_scaled(gradient, 1, totals[index].data());
      }
    }
    for (size_t index = 0; index < totals.size(); ++index)
      embedding_optimizer_.update(tokens.keys()[index], totals[index]);
  }

  SequenceIndex& index_;
  TokenSequences sequences_;
  EncoderSchedule schedule_;
  Random random_;
  DenseMatrix embeddings_{sequences_.items().size(), kEncoderWidth};
  Adam network_optimizer_{index_.network.parameters(),
                          {.learning_rate = schedule_.learning_rate, .weight_decay = kEncoderWeightDecay}};
  SparseAdagrad embedding_optimizer_{embeddings_.view(), schedule_.learning_rate, kEncoderWeightDecay};
  std::vector<double> cumulative_weights_;
  // A shard takes its masks from a random offset, which is much faster than sampling them.
  std::vector<float> dropout_masks_ = std::vector<float>(4 * kStepsPerShard * kEncoderWidth);
  std::vector<EncoderShard> shards_;
};

/// The rest of training takes longer in a large catalog, where the encoder also covers less of it.
size_t get_step_budget(const SequenceIndex& index) {
  constexpr size_t kMaxStepCount = 10'000'000;
  return std::clamp(kMaxStepCount * 2 * TokenSequences::kMaxVocabularySize / index.rows(),
                    2 * kMaxStepCount / 5, kMaxStepCount);
}

StageResult run_encoder_training(SequenceIndex& index, TokenSequences sequences, EncoderSchedule schedule,
                                 Random random, const StageRunner& run) {
  if (sequences.step_count() == 0) return {};
  return EncoderTrainer(index, std::move(sequences), schedule, random).run(run);
}

}  // namespace

StageResult train_encoder(SequenceIndex& index, const EventLog& events, Random random,
                          const StageRunner& run) {
  index.network = SequenceNetwork(random.fork({0}));
  index.packed_embeddings = Array<std::uint32_t>(index.rows() * kEncoderWidth / 2);
  const EncoderSchedule schedule{
      .learning_rate = 0.008F, .epoch_count = 12, .max_step_count = get_step_budget(index)};
  return run_encoder_training(index, {index, events, {}, random.fork({1})}, schedule, random.fork({2}), run);
}

StageResult continue_encoder(SequenceIndex& index, const EventLog& events, NewEvents new_events,
                             Random random, const StageRunner& run) {
  const EncoderSchedule schedule{
      .learning_rate = 0.003F, .epoch_count = 3, .max_step_count = get_step_budget(index) / 6};
  return run_encoder_training(index, {index, events, new_events, random.fork({1})}, schedule,
                              random.fork({2}), run);
}

}  // namespace tpgr
