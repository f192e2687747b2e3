#include <gmock/gmock.h>

#include <numeric>

#include "base/parallel.h"
#include "evaluation/metrics.h"
#include "models/baselines/neural/td_trainer.h"
#include "support/reference.h"
#include "support/samples.h"
#include "tpgr/error.h"

namespace tpgr::neural {
namespace {

namespace reference = testing::reference;
using reference::Vector;

DenseMatrix make_random_matrix(size_t rows, size_t cols, Random& random) {
  return DenseMatrix({testing::make_random_values(rows * cols, random).data(), rows, cols});
}

void randomize_parameters(Network& network, Random& random) {
  for (float& value : network.parameters) value = 0.3F * random.uniform_signed();
}

Vector compute_outputs(const Network& network, const Vector& parameters, std::span<const float> state) {
  return reference::forward_mlp(network.mlp.widths(), parameters.data(), reference::as_doubles(state));
}

Vector compute_proto_action(const Actor& actor, const Vector& parameters, std::span<const float> state) {
  Vector point = compute_outputs(actor.network, parameters, state);
  const double length = std::sqrt(std::inner_product(point.begin(), point.end(), point.begin(), 0.0));
  for (double& value : point) value *= actor.radius / length;
  return point;
}

double compute_dot(std::span<const float> left, const Vector& right) {
  return std::inner_product(left.begin(), left.end(), right.begin(), 0.0);
}

TEST(NeuralGradients, CriticMatchesFiniteDifferences) {
  constexpr size_t kWidth = 8;
  Random random(1);
  const DenseMatrix states = make_random_matrix(3, 2, random);
  const std::vector<ItemId> items{2, 0, 2};
  const std::vector<float> targets{1, -3, 0.5F};
  Critic critic(states.cols(), make_random_matrix(3, kWidth, random), random);
  randomize_parameters(critic.network, random);

  Vector parameters = reference::as_doubles(critic.network.parameters);
  Vector actions = reference::as_doubles(critic.actions.values());
  const auto loss = [&] {
    double total = 0;
    for (size_t row = 0; row < items.size(); ++row) {
      const Vector output = compute_outputs(critic.network, parameters, states.row(row));
      double q = output[kWidth];
      for (size_t axis = 0; axis < kWidth; ++axis) q += output[axis] * actions[items[row] * kWidth + axis];
      total += std::pow(q - targets[row], 2) / 2 / items.size();
    }
    return total;
  };

  Critic::Gradient gradient;
  Workspace workspace;
  critic.compute_loss(states.view(), items, targets, gradient,
                      workspace);  // The next call must overwrite this gradient.
  EXPECT_NEAR(critic.compute_loss(states.view(), items, targets, gradient, workspace), loss(), 1e-4);
  reference::expect_gradient(gradient.network, parameters, loss);
  DenseMatrix by_item(3, kWidth);
  for (size_t row = 0; const ItemId item : gradient.items.keys())
    std::ranges::copy(gradient.actions.slice(row++ * kWidth, kWidth), by_item.row(item).begin());
  reference::expect_gradient(by_item.values(), actions, loss);
}

TEST(NeuralGradients, ActorMatchesFiniteDifferences) {
  Random random(2);
  const DenseMatrix states = make_random_matrix(3, 2, random);
  const DenseMatrix state_embeddings = make_random_matrix(3, 8, random);
  Actor actor(states.cols(), make_random_matrix(5, 8, random), random);
  randomize_parameters(actor.network, random);

  Vector parameters = reference::as_doubles(actor.network.parameters);
  const auto loss = [&] {
    double total = 0;
    for (size_t row = 0; row < states.rows(); ++row)
      total -=
          compute_dot(state_embeddings.row(row), compute_proto_action(actor, parameters, states.row(row))) /
          states.rows();
    return total;
  };
  Array<float> gradient;
  Workspace workspace;
  EXPECT_NEAR(actor.compute_loss(states.view(), state_embeddings.view(), gradient, workspace), loss(), 1e-3);
  reference::expect_gradient(gradient, parameters, loss);
}

TEST(NeuralChoice, MatchesASortOfTheCatalog) {
  constexpr size_t kItems = 45;
  constexpr size_t kSlateSize = 3;
  Random random(3);
  for (const AgentConfig config :
       {AgentConfig{}, AgentConfig{.has_actor = true}, AgentConfig{.has_actor = true, .neighbor_count = 1},
        AgentConfig{.has_actor = true, .neighbor_count = 9}}) {
    const DenseMatrix actions = make_random_matrix(kItems, 32, random);
    Recommender recommender(config, actions, {}, random);
    StateEncoder encoder = recommender.make_state_encoder();
    std::vector<ItemId> expected;
    for (ItemId item = 0; item < kItems; ++item)
      random.uniform_index(4) == 0 ? encoder.observe({item, random.uniform_signed()})
                                   : expected.push_back(item);
    std::vector<ScoredItem> slate;
    const auto state =
        recommender.select_items(std::array<const StateEncoder*, 1>{&encoder}, kSlateSize, {&slate, 1})
            .row(0);

    const auto keep_top = [&](size_t count, const auto& score) {
      std::ranges::sort(expected, std::greater(), score);
      expected.resize(count);
    };
    const Network& critic = recommender.critic().network;
    Vector query = compute_outputs(critic, reference::as_doubles(critic.parameters), state);
    if (const auto& actor = recommender.actor()) {
      const Vector point =
          compute_proto_action(*actor, reference::as_doubles(actor->network.parameters), state);
      if (config.neighbor_count == 0) query = point;
      keep_top(config.neighbor_count == 0 ? expected.size() : std::max(config.neighbor_count, kSlateSize),
               [&](ItemId item) {
                 return -std::inner_product(point.begin(), point.end(), actions.row(item).begin(), 0.0,
                                            std::plus(),
                                            [](double a, double b) { return (a - b) * (a - b); });
               });
    }
    keep_top(kSlateSize, [&](ItemId item) { return compute_dot(actions.row(item), query); });
    std::vector<ItemId> chosen(slate.size());
    std::ranges::transform(slate, chosen.begin(), &ScoredItem::item);
    EXPECT_EQ(chosen, expected) << config.has_actor << " " << config.neighbor_count;
  }
}

/// Returns one user who likes every item, so that every step has reward 1.
CsrMatrix make_all_positive_users(size_t items) {
  CsrMatrix users{.column_count = items};
  std::vector<SparseEntry> row;
  row.reserve(items);
  for (ItemId item = 0; item < items; ++item) row.push_back({item, 1});
  users.add_row(row);
  return users;
}

TEST(NeuralLearning, ValuesReachTheDiscountedReturn) {
  const CsrMatrix users = make_all_positive_users(3);  // The catalog is exhausted before max_steps.
  const EpisodeRules rules{.alpha = 0.5F};
  const Callbacks callbacks;
  const BaselineJob job{users, users, rules, callbacks, Random(4)};
  const AgentConfig config{.learns_actions = true, .learning_rate = 3e-3F};
  Recommender recommender(config, compute_action_vectors(users, rules, Random(4)), rules, Random(4));
  TdTrainer trainer(recommender, config, job);
  for (std::uint64_t iteration = 0; iteration < 40; ++iteration)
    trainer.run_iteration({iteration, 1 - iteration / 40.0}, Random(iteration));

  StateEncoder encoder = recommender.make_state_encoder();
  std::vector<ScoredItem> best;
  Workspace workspace;
  for (const double value : {1 + 0.6 * (1.5 + 0.6 * 2), 1.5 + 0.6 * 2, 2.0}) {
    const ConstMatrix state =
        recommender.select_items(std::array<const StateEncoder*, 1>{&encoder}, 1, {&best, 1});
    const Critic& critic = recommender.critic();
    EXPECT_NEAR(critic.compute_q_value(critic.network.forward(state, workspace).row(0), best.at(0).item),
                value, 0.02);
    encoder.observe({best[0].item, 1});
  }
}

TEST(NeuralLearning, AlternatesTopicsToAvoidChurn) {
  const CsrMatrix users = make_all_positive_users(32);
  std::vector<Topic> topics(users.column_count);
  for (ItemId item = 0; item < topics.size(); ++item) topics[item] = item / 8;
  // All items have the same immediate reward, and two consecutive items of one topic cause churn.
  const EpisodeRules rules{.max_steps = 8, .topics = topics, .topic_window = 2, .topic_limit = 2};
  const Callbacks callbacks;
  const BaselineJob job{users, users, rules, callbacks, Random(5), 0.03};
  for (const Baseline& method : make_neural_baselines())
    EXPECT_EQ(compute_mean_reward(method.fit(job, method.hyperparameter.grid[2]), users, rules), 8)
        << method.name;
}

TEST(NeuralLearning, ScoresDoNotDependOnTheThreadCount) {
  const CsrMatrix users = testing::make_random_interactions(40, 50, 0.3F, Random(6));
  const CsrMatrix no_users{.column_count = users.column_count};
  const EpisodeRules rules{.max_steps = 6};
  const Callbacks callbacks;
  const BaselineJob job{users, no_users, rules, callbacks, Random(6), 0.003};
  for (const Baseline& method : make_neural_baselines()) {
    std::array<std::vector<float>, 2> scores;
    for (const int threads : {1, 2}) {
      std::vector<ScoredItem> list;
      run_with_threads(threads, [&] {
        method.fit(job, method.hyperparameter.grid[1])()->select_items(users.column_count, list);
      });
      for (const ScoredItem scored : list) scores[threads - 1].push_back(scored.score);
    }
    EXPECT_EQ(scores[0].size(), users.column_count);
    EXPECT_EQ(scores[0], scores[1]) << method.name;
  }
}

TEST(NeuralLearning, ReportsALearningCurveAndCanBeCancelled) {
  const CsrMatrix users = make_all_positive_users(4);
  const EpisodeRules rules;
  std::vector<std::uint64_t> episodes;
  const Callbacks callbacks{.progress =
                                [&](const Progress& progress) {
                                  if (progress.validation) episodes.push_back(progress.episodes);
                                },
                            .should_stop = [&] { return episodes.size() == 2; }};
  EXPECT_THROW(make_neural_baselines()[1].fit({users, users, rules, callbacks, Random(7), 0.01}, 1e-3),
               Cancelled);
  EXPECT_THAT(episodes, ::testing::ElementsAre(0, ::testing::Gt(0)));
}

TEST(NeuralLearning, RejectsAHugeCatalog) {
  const EpisodeRules rules;
  const Callbacks callbacks;
  for (const Baseline& method : make_neural_baselines()) {
    const auto check_feasibility = [&](size_t items) {
      const CsrMatrix users{.column_count = items};
      return method.check_feasibility({users, users, rules, callbacks, Random(8)});
    };
    EXPECT_EQ(check_feasibility(10'677), "");
    EXPECT_THAT(check_feasibility(1'000'000), ::testing::HasSubstr("1000000 items"));
  }
}

}  // namespace
}  // namespace tpgr::neural
