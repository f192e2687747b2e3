#include "models/two_stage/sequence_training/sequence_nodes.h"

#include "models/two_stage/sequence/sru_encoder.h"

namespace tpgr {
namespace {

constexpr size_t kNodeHistoryLength = 24;
constexpr size_t kNodeTargetCount = 48;
constexpr size_t kNodeValidationBeamWidth = 12;

void observe_entries(const ItemIndex& index, std::span<const SparseEntry> entries, SruEncoder& encoder) {
  for (const auto [item, reward] : entries) encoder.observe_event({index.get_item_row(item), reward});
}

/// Encodes a random prefix of the history `row`, and returns the entries that follow it.
std::span<const SparseEntry> encode_random_prefix(const ItemIndex& index, std::span<const SparseEntry> row,
                                                  SruEncoder& encoder, Random& random) {
  const size_t end = std::min(1 + random.uniform_index(row.size()), row.size());
  encoder.reset();
  observe_entries(index, row.first(end).last(std::min(end, kNodeHistoryLength)), encoder);
  return row.subspan(end);
}

}  // namespace

void initialize_sequence_nodes(ItemIndex& index) {
  index.sequence.node_policies = make_centroid_policies(
      index.tree, SequenceNetwork::kWidth, 0.7F,
      [&](size_t row, float* vector) { unpack_vector(index.sequence.embeddings().row(row), vector); });
}

void distill_sequence_nodes(ItemIndex& index, const CsrMatrix& users, const Callbacks& callbacks,
                            Random random) {
  const auto sample_states = [&](size_t, const Matrix& states, std::span<std::vector<ScoredSlot>> targets,
                                 Random user_random) {
    const Eligibility all_items(index.tree);
    SruEncoder encoder(index.sequence);
    for (size_t state = 0; state < states.rows; ++state) {
      encode_random_prefix(index, users.row(user_random.uniform_index(users.row_count())), encoder,
                           user_random);
      std::ranges::copy(encoder.get_output(), states.row(state).begin());
      std::vector<ScoredSlot>& best = targets[state];
      beam_search(SequenceQuery(index, states.row(state)), all_items, Distillation::kTeacherBeamWidth,
                  kNodeTargetCount, best);
      user_random.shuffle(best);
      best.resize(std::min(best.size(), 2 * Distillation::kTargetsPerState));
    }
  };
  const Distillation distillation{
      .sample_states = sample_states,
      .users_per_iteration = 64,
      .iteration_count = std::min({size_t{200}, index.tree.node_count() / 2, users.row_count()}),
      .learning_rate = 0.02F};
  distillation.run(index.tree, index.sequence.node_policies, callbacks, random);
}

NodeRewards simulate_node_rewards(const ItemIndex& index, const CsrMatrix& users, Random random) {
  constexpr size_t kMaxStateCount = 8192;
  constexpr size_t kRewardedEventCount = 4;
  NodeRewards result;
  SruEncoder encoder(index.sequence);
  const size_t state_count = std::min(kMaxStateCount, users.entries.size() / 8);
  for (size_t state = 0; state < state_count; ++state) {
    const std::span<const SparseEntry> row = users.row(state * users.row_count() / state_count);
    const std::span<const SparseEntry> future = encode_random_prefix(index, row, encoder, random);
    if (future.empty() || !encoder.has_input()) continue;
    result.states.append(encoder.get_output());
    // Every item's reward is known, so the gradient needs no sampled actions.
    for (const auto [item, reward] : future.first(std::min(future.size(), kRewardedEventCount)))
      result.add_reward(index.tree.item_slot(item), reward);
  }
  return result;
}

void reinforce_sequence_nodes(ItemIndex& index, const NodeRewards& data, const Callbacks& callbacks,
                              Random random) {
  constexpr size_t kBatchSize = 256;
  constexpr size_t kMinValidationCount = 100;
  constexpr float kMaxImportanceWeight = 10;
  const ConstMatrix states{data.states.data(), data.state_count(), SequenceNetwork::kWidth};
  // The states of one user are adjacent, so this split keeps users apart.
  const auto first_validation =
      std::ranges::lower_bound(data.rewards, states.rows * 4 / 5, {}, &WeightedLeaf::state_row);
  const std::span training(data.rewards.begin(), first_validation);
  const std::span validation(first_validation, data.rewards.end());
  if (index.tree.depth() == 1 || std::min(training.size(), validation.size()) < kMinValidationCount) return;

  const Eligibility all_items(index.tree);
  NodePolicies& policies = index.sequence.node_policies;
  NodePolicyOptimizer optimizer(index.tree, policies, 0.002F);
  const auto train_step = [&](Iteration iteration) {
    Random batch_random = random.fork({iteration.index});
    std::vector<WeightedLeaf> batch(kBatchSize);
    for (WeightedLeaf& sample : batch) {
      sample = training[batch_random.uniform_index(training.size())];
      const double probability = compute_path_probability(SequenceQuery(index, states.row(sample.state_row)),
                                                          all_items, index.tree.child(sample.leaf));
      sample.weight = std::clamp(static_cast<float>(probability * sample.weight), -kMaxImportanceWeight,
                                 kMaxImportanceWeight);
    }
    return optimizer.train_step(iteration, states, batch);
  };
  const auto compute_retrieved_reward = [&] {
    std::vector<ScoredSlot> leaves;
    double total = 0;
    for (std::uint32_t state_row = kNone; const WeightedLeaf& sample : validation) {
      if (std::exchange(state_row, sample.state_row) != sample.state_row)
        beam_search(SequenceQuery(index, states.row(state_row)), all_items, kNodeValidationBeamWidth,
                    kNodeTargetCount, leaves);
      if (std::ranges::contains(leaves, sample.leaf, &ScoredSlot::slot)) total += sample.weight;
    }
    return total;
  };
  run_inner_stage({.parameters = {policies.parameters.values()},
                   .train_step = train_step,
                   .validate = compute_retrieved_reward,
                   .max_iterations = 60,
                   .validation_interval = 20,
                   .min_relative_improvement = 0.005},
                  callbacks);
}

}  // namespace tpgr
