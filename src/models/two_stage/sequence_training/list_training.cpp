#include "models/two_stage/sequence_training/list_training.h"

#include <numeric>

#include "base/parallel.h"
#include "base/scratch.h"
#include "models/two_stage/ranking/losses.h"
#include "nn/adam.h"

namespace tpgr {
namespace {

constexpr size_t kListShardCount = 8;
constexpr size_t kListsPerShard = 16;
constexpr size_t kExtraListIterations = 400;

/// Runs a ranker on one list at a time.
struct ListScorer {
  Array<float> features;
  Ranker::Activations activations;
  std::vector<float> scores;  ///< Padded.
  std::vector<float> targets;

  void compute_scores(const Ranker& ranker, const LabeledList& list) {
    const Matrix inputs = list.unpack_features(ranker.input_size(), features);
    ranker.scaler().transform(inputs);
    scores.assign(pad_size(list.size()), kernels::kMaskedLogit);
    ranker.forward(inputs, scores, activations);
    // Dividing by the square root is a compromise between weighting queries and positives equally.
    const float weight = list.weight / std::sqrt(static_cast<float>(std::ranges::count(list.is_positive, 1)));
    targets.clear();
    for (const std::uint8_t is_positive : list.is_positive) targets.push_back(weight * is_positive);
  }
};

void fit_scaler(FeatureScaler& scaler, std::span<const FeatureColumn> columns,
                std::span<const LabeledList> lists) {
  constexpr size_t kSampledListCount = 1000;
  std::vector<float> sample;
  Array<float> buffer;
  for (size_t index = 0; index < lists.size(); index += lists.size() / kSampledListCount + 1) {
    const Matrix features = lists[index].unpack_features(columns.size(), buffer);
    for (size_t row = 0; row < features.rows; ++row) sample.append_range(features.row(row));
  }
  scaler.fit(std::move(sample), columns);
  for (size_t column = 0; column < columns.size(); ++column) {
    if (columns[column].name.empty()) scaler.disable_column(column);
  }
}

}  // namespace

StageResult train_on_lists(Ranker& ranker, std::span<const FeatureColumn> columns,
                           std::span<const LabeledList> lists, Random random, const StageRunner& run) {
  constexpr size_t kEpochCount = 8;
  ranker = Ranker(columns.size(), random.fork({0}));
  fit_scaler(ranker.scaler(), columns, lists);
  std::vector<const LabeledList*> training;
  for (const LabeledList& list : lists) {
    if (!list.is_validation) training.push_back(&list);
  }
  Adam optimizer(ranker.parameters(), {.learning_rate = 0.01F, .weight_decay = 0.5F});
  DenseMatrix gradients(kListShardCount, ranker.parameters().size());
  const auto train_step = [&](Iteration iteration) {
    std::array<double, kListShardCount> losses{};
    parallel_for(kListShardCount, [&](size_t shard) {
      auto& scorer = get_thread_scratch<ListScorer>();
      Random shard_random = random.fork({1, iteration.index, shard});
      std::ranges::fill(gradients.row(shard), 0.0F);
      for (size_t count = 0; count < kListsPerShard; ++count) {
        scorer.compute_scores(ranker, *training[shard_random.uniform_index(training.size())]);
        losses[shard] += compute_listwise_loss(scorer.scores, scorer.targets);
        ranker.backward(scorer.activations, scorer.scores, gradients.row(shard));
      }
    });
    kernels::add_rows(gradients.view().slice(1, kListShardCount - 1), gradients.row(0).data());
    optimizer.begin_step(iteration.index,
                         std::min(1.0, (iteration.index + 1) / 20.0) * iteration.remaining_fraction);
    optimizer.update(0, gradients.row(0));
    return std::accumulate(losses.begin(), losses.end(), 0.0);
  };
  return run({.parameters = {ranker.parameters()},
              .optimizer_states = {optimizer.state()},
              .train_step = train_step,
              .max_iterations = std::min(kExtraListIterations, training.size() / 4) +
                                kEpochCount * training.size() / (kListShardCount * kListsPerShard),
              .validation_interval = 1000});
}

ListScores validate_on_lists(const Ranker& ranker, std::span<const LabeledList> lists) {
  ListScores result;
  ListScorer scorer;
  for (const LabeledList& list : lists) {
    if (!list.is_validation) continue;
    scorer.compute_scores(ranker, list);
    for (size_t row = 0; row < list.size(); ++row) {
      if (scorer.targets[row] == 0) continue;
      const auto rank =
          std::ranges::count_if(scorer.scores, [&](float score) { return score >= scorer.scores[row]; });
      result.dcg += scorer.targets[row] / std::log2(rank + 1);
    }
    result.loss += compute_listwise_loss(scorer.scores, scorer.targets);
  }
  return result;
}

}  // namespace tpgr
