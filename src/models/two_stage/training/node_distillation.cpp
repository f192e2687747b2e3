#include "models/two_stage/training/node_distillation.h"

#include "evaluation/simulator.h"
#include "models/two_stage/encoders/kalman_encoder.h"
#include "models/two_stage/training/node_training.h"

namespace tpgr {
namespace {

constexpr size_t kMaxDistillationIterations = 200;
constexpr float kMaxInitialNorm = 8;
constexpr size_t kMaxHistoryLength = 48;

/// Samples one state per element of `targets`, and its target leaves, for a random user who has a history or
/// else starts cold and is shown the targets.
void sample_training_states(const ItemIndex& index, const CsrMatrix& users, bool is_cold_start,
                            const Matrix& states, std::span<std::vector<ScoredSlot>> targets, Random random) {
  const std::span<const SparseEntry> row = users.row(random.uniform_index(users.row_count()));
  thread_local SimulatedUser user;
  user.set_interactions(row);
  Eligibility unseen(index.tree);
  KalmanEncoder encoder(index);
  const auto observe = [&](const Event& event) {
    if (!unseen.is_eligible(event.item)) return;
    unseen.exclude(event.item);
    EncoderInput input{index.get_item_row(event.item), event.reward};
    encoder.update(input);
  };

  const size_t history_length = is_cold_start ? 0 : std::min(row.size(), kMaxHistoryLength);
  const size_t leaf_count =
      is_cold_start ? Distillation::kTargetsPerState : 4 * Distillation::kTargetsPerState;
  for (size_t state = 0; std::vector<ScoredSlot>& best : targets) {
    for (size_t count = 0; count < ceil_div(history_length, Distillation::kStatesPerUser); ++count) {
      const SparseEntry entry = row[random.uniform_index(row.size())];
      observe({entry.index, entry.reward});
    }
    const TreeQuery query(index, encoder);
    std::ranges::copy(query.state(), states.row(state++).begin());
    beam_search(query, unseen, Distillation::kTeacherBeamWidth, leaf_count, best);
    random.shuffle(best);
    best.resize(std::min(best.size(), Distillation::kTargetsPerState));
    for (size_t rank = 0; is_cold_start && rank < best.size(); ++rank)
      observe(user.get_feedback(index.tree.child(best[rank].slot)));
  }
}

}  // namespace

void initialize_node_policies(ItemIndex& index) {
  const size_t dimensions = index.factors.dimensions();
  index.node_policies =
      make_centroid_policies(index.tree, dimensions + 1, kMaxInitialNorm, [&](size_t row, float* vector) {
        unpack_vector(index.factors.reward_vectors().row(row), vector);
        vector[dimensions] = index.factors.mean_rewards[row] / index.mean_reward_scale;
      });
}

void distill_node_policies(ItemIndex& index, const CsrMatrix& users, size_t max_iterations,
                           const Callbacks& callbacks, Random random) {
  const auto sample_states = [&](size_t user, const Matrix& states,
                                 std::span<std::vector<ScoredSlot>> targets, Random user_random) {
    sample_training_states(index, users, user % 2 == 0, states, targets, user_random);
  };
  const Distillation distillation{
      .sample_states = sample_states,
      .users_per_iteration = 32,
      .iteration_count = std::min({kMaxDistillationIterations, users.row_count(), max_iterations}),
      .learning_rate = 0.1F};
  distillation.run(index.tree, index.node_policies, callbacks, random);
}

}  // namespace tpgr
