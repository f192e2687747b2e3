#include "models/tpgr/paper_reinforce.h"

#include <gmock/gmock.h>

#include <set>

#include "support/reference.h"
#include "support/samples.h"
#include "tree/advantages.h"

namespace tpgr::testing {
namespace {

using reference::Vector;

/// A reference implementation of the paper's loss, computed from the recorded events.
struct PaperLoss {
  static constexpr size_t kInputs = 18;
  static constexpr size_t kWidth = 24;

  const PaperPolicy& policy;
  const ReinforceSettings& settings;
  std::span<const Event> events;
  std::span<const float> advantages;
  Vector sru = reference::as_doubles(policy.sru.parameters());
  Vector nodes = reference::as_doubles(policy.nodes.parameters.values());

  bool has_unseen(NodeId node, size_t position, const std::set<ItemId>& seen) const {
    const std::uint32_t child = policy.tree().children(node)[position];
    if (child == kNone) return false;
    if (policy.tree().is_leaf_bucket(node)) return !seen.contains(child);
    for (size_t below = 0; below < policy.tree().fanout(); ++below) {
      if (has_unseen(child, below, seen)) return true;
    }
    return false;
  }

  double compute_decision_loss(size_t decision, const Vector& state, const std::set<ItemId>& seen) const {
    const Tree& tree = policy.tree();
    double loss = 0;
    for (SlotId slot = tree.item_slot(events[decision].item); slot != kNone;
         slot = tree.node_slot(tree.get_parent_node(slot))) {
      const NodeId node = tree.get_parent_node(slot);
      const Vector probabilities =
          reference::softmax(reference::forward_mlp(policy.nodes.shape.widths(),
                                                    &nodes[node * policy.nodes.parameters.cols()], state),
                             [&](size_t position) { return has_unseen(node, position, seen); });
      loss -= advantages[decision] * std::log(probabilities[tree.get_child_index(slot)]) +
              settings.entropy_weight * reference::entropy(probabilities);
    }
    return loss;
  }

  void step(const Event& event, Vector& cell, std::array<double, 4>& counts, Vector& state) const {
    const double reward = event.reward.value_or(0);
    Vector x = reference::as_doubles(policy.sru.embeddings().row(event.item));
    x.resize(kInputs);
    x[8 + std::array{0, 2, 4, 7, 9}[std::lround(2 * reward + 2)]] = 1;
    const Vector gates = reference::forward_mlp(std::array{kInputs, 3 * kWidth}, sru.data(), x);
    for (size_t i = 0; i < kInputs; ++i) {
      const double forget = reference::sigmoid(gates[kWidth + i]);
      const double reset = reference::sigmoid(gates[2 * kWidth + i]);
      cell[i] = forget * cell[i] + (1 - forget) * gates[i];
      state[i] = reset * std::tanh(cell[i]) + (1 - reset) * x[i];
    }
    counts = {counts[0] + (reward > 0 ? 1 : 0), counts[1] + (reward < 0 ? 1 : 0),
              reward > 0 ? counts[2] + 1 : 0, reward < 0 ? counts[3] + 1 : 0};
    for (size_t i = 0; i < 4; ++i) state[kInputs + i] = 4 * counts[i] / (counts[i] + 8);
  }

  double operator()() const {
    double loss = 0;
    for (size_t first = 0; first < events.size(); first += settings.rules.max_steps) {
      Vector state(kWidth);
      Vector cell(kWidth);
      std::array<double, 4> counts{};
      std::set<ItemId> seen;
      for (size_t decision = first; decision < first + settings.rules.max_steps; ++decision) {
        loss += compute_decision_loss(decision, state, seen);
        seen.insert(events[decision].item);
        step(events[decision], cell, counts, state);
      }
    }
    return loss / settings.episodes_per_iteration();
  }
};

// Four steps over four items mask whole subtrees, so this also tests the masks.
TEST(PaperReinforce, GradientOfEveryParameterMatchesFiniteDifferences) {
  PaperPolicy policy = make_random_paper_policy(4, 2, Random(1));
  const ReinforceSettings settings{.rules = {.max_steps = 4, .alpha = 0.1F},
                                   .users_per_iteration = 2,
                                   .episodes_per_user = 2,
                                   .entropy_weight = 0.2F};
  PaperReinforce trainer(policy, settings);
  ASSERT_TRUE(trainer.sample_episodes(make_random_interactions(3, 4, 0.8F, Random(2)), Random(3)));

  DenseMatrix node_gradient(policy.tree().node_count(), policy.nodes.parameters.cols());
  const DecisionBatch batch = trainer.batch();
  DenseMatrix state_gradients(batch.paths.size(), policy.sru.width());
  Reinforce reinforce(policy.tree(), policy.nodes, settings.entropy_weight, {settings.learning_rate});
  const double loss = reinforce.compute_gradients(
      batch, state_gradients.view(), [&](NodeId node, std::span<const float> gradient) {
        std::ranges::copy(gradient, node_gradient.row(node).begin());
      });
  const std::vector<float> sru_gradient = trainer.backpropagate_sru(state_gradients.view());

  PaperLoss expected{policy, settings, trainer.events(), batch.advantages};
  EXPECT_NEAR(loss, expected(), 1e-4);
  reference::expect_gradient(node_gradient.values(), expected.nodes, std::cref(expected));
  reference::expect_gradient(sru_gradient, expected.sru, std::cref(expected));
}

TEST(NodeGradients, SumsTheShardsOfOneNode) {
  const NodePolicies policies(2, Mlp(std::array<size_t, 2>{8, 8}), Random(1));
  const std::vector<float> state(8, 2);
  std::vector<NodeGradients::Sample> samples(3000, {1, 0});
  samples[17].node = 0;
  const auto sum_of_logits = [](size_t, std::span<float> logits) {
    std::ranges::fill(logits, 1.0F);
    return 1.0F;
  };
  const auto expect_counts = [](NodeId node, std::span<const float> gradient) {
    EXPECT_EQ(gradient.front(), node == 0 ? 2 : 2 * 2999);
    EXPECT_EQ(gradient.back(), node == 0 ? 1 : 2999);
  };
  EXPECT_EQ(
      NodeGradients().compute(policies, samples, {state.data(), 1, 8}, sum_of_logits, {}, expect_counts),
      3000);
}

TEST(Returns, AreDiscountedCenteredAndNormalized) {
  std::vector<float> rewards{1, 0, 1, 0, 1, -1};
  compute_advantages({rewards.data(), 2, 3}, 0.5F);
  normalize_advantages(rewards);
  // The returns are (1.25, 0.5, 1) and (0.25, 0.5, -1).
  const float unit = 1 / (std::sqrt(2.5F / 6) + 0.05F);
  EXPECT_THAT(rewards, ::testing::Pointwise(::testing::FloatNear(1e-6),
                                            {unit / 2, 0.0F, unit, -unit / 2, 0.0F, -unit}));
}

}  // namespace
}  // namespace tpgr::testing
