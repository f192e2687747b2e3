// Checks the classic baselines' scores against reference formulas in double precision.
#include <gmock/gmock.h>

#include <Eigen/LU>
#include <numeric>

#include "evaluation/fixed_list.h"
#include "models/baselines/baseline.h"
#include "models/baselines/classic.h"
#include "models/baselines/gaussian.h"
#include "support/samples.h"
#include "tpgr/error.h"

namespace tpgr::testing {
namespace {

using Eigen::MatrixXd;
using Eigen::VectorXd;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

/// `items` has one one-hot row per event.
struct FeedbackMatrix {
  MatrixXd items;
  VectorXd rewards;

  VectorXd compute_positives() const {
    return items.transpose() * (rewards.array() > 0).cast<double>().matrix();
  }
};

/// Sends random feedback in batches of `batch_sizes`, and checks every unseen item's score after each batch.
void expect_scores(const AgentFactory& make_agent, size_t items, std::initializer_list<size_t> batch_sizes,
                   const std::function<VectorXd(const FeedbackMatrix&)>& formula) {
  Random random(items);
  std::vector<ItemId> order(items);
  std::ranges::iota(order, 0);
  random.shuffle(order);
  FeedbackMatrix all{MatrixXd::Zero(items, items), VectorXd::Zero(items)};
  const std::unique_ptr<Agent> agent = make_agent();
  agent->reset();
  size_t step = 0;
  for (const size_t batch_size : batch_sizes) {
    for (const size_t end = step + batch_size; step < end; ++step) {
      const Event event{order[step], step % 4 == 3 ? Reward() : random.uniform_signed()};
      agent->observe(event);
      agent->observe({event.item, 1});  // Repeated feedback is ignored.
      all.items(step, event.item) = 1;
      all.rewards[step] = event.reward.value_or(0);
    }
    const VectorXd expected = formula({all.items.topRows(step), all.rewards.head(step)});
    std::vector<ScoredItem> best;
    agent->select_items(items, best);
    ASSERT_EQ(best.size(), items - step);
    for (const ScoredItem scored : best)
      ASSERT_NEAR(scored.score, expected[scored.item], 2e-4) << "after " << step;
  }
}

MatrixXd make_dense_positives(const CsrMatrix& users) {
  return (to_eigen(users).array() > 0).cast<double>();
}

MatrixXd invert_with_ridge(MatrixXd matrix, double ridge) {
  matrix.diagonal().array() += ridge;
  return matrix.inverse();
}

std::vector<ItemId> get_top_items(const AgentFactory& make_agent, const std::vector<Event>& history,
                                  size_t k) {
  const std::unique_ptr<Agent> agent = make_agent();
  agent->reset();
  for (const Event& event : history) agent->observe(event);
  std::vector<ScoredItem> best;
  agent->select_items(k, best);
  std::vector<ItemId> items(best.size());
  std::ranges::transform(best, items.begin(), &ScoredItem::item);
  return items;
}

Baseline find_classic_baseline(std::string_view name) {
  const std::vector<Baseline> all = make_classic_baselines();
  return all.at(std::ranges::find(all, name, &Baseline::name) - all.begin());
}

TEST(Gaussian, ScoresAreThePosteriorMeanForAnyCacheSize) {
  const CsrMatrix users = make_random_interactions(60, 45, 0.4F, Random(1));
  const MatrixXd rewards = to_eigen(users);
  const VectorXd prior = rewards.transpose() * VectorXd::Constant(60, 1.0 / 60);
  const MatrixXd covariance = rewards.transpose() * rewards / 60 - prior * prior.transpose();
  for (const GaussianLimits limits : {GaussianLimits{}, {.cache_bytes = 1000, .max_session_rows = 3}}) {
    expect_scores(
        make_gaussian_factory(users, 0.01F, limits), 45, {1, 1, 7, 20}, [&](const FeedbackMatrix& seen) {
          const MatrixXd cross_covariance = covariance * seen.items.transpose();
          return VectorXd(prior + cross_covariance * invert_with_ridge(seen.items * cross_covariance, 0.01) *
                                      (seen.rewards - seen.items * prior));
        });
  }
}

TEST(Gaussian, FollowsTheFixedListBeyondMaxScoredItems) {
  const CsrMatrix users = make_random_interactions(30, 9, 0.5F, Random(2));
  const Array<ItemId> list = compute_fixed_list(users);
  EXPECT_THAT(get_top_items(make_gaussian_factory(users, 0.01F, {.max_scored_items = 3}),
                            {{list[4], 1}, {list[0], 1}, {list[2], 1}}, 4),
              ElementsAre(list[1], list[3], list[5], list[6]));
}

TEST(Ease, ScoresMatchTheClosedFormWithManyOrFewUsers) {
  // 200 items make three tiles of the inverse, the last one partly filled.
  for (const auto& [count, items] : {std::pair(100, 200), std::pair(12, 70)}) {
    const CsrMatrix users = make_random_interactions(count, items, 0.3F, Random(count));
    const MatrixXd positives = make_dense_positives(users);
    const MatrixXd inverse = invert_with_ridge(positives.transpose() * positives, 5);
    expect_scores(make_ease_factory(users, 5, {}), items, {6, 60}, [&](const FeedbackMatrix& seen) {
      return VectorXd(-(inverse * seen.compute_positives()).cwiseQuotient(inverse.diagonal()));
    });
  }
}

TEST(Ease, ThrowsWhenCancelled) {
  EXPECT_THROW(make_ease_factory(make_random_interactions(9, 9, 0.5F, Random(3)), 1,
                                 {.should_stop = [] { return true; }}),
               Cancelled);
}

TEST(ItemKnn, ScoresAreSumsOfShrunkCosines) {
  const CsrMatrix users = make_random_interactions(40, 30, 0.4F, Random(4));
  MatrixXd unit = make_dense_positives(users);
  for (auto column : unit.colwise()) column /= std::sqrt(column.sum() + 10);
  expect_scores(make_item_knn_factory(users, 10), 30, {4, 12}, [&](const FeedbackMatrix& seen) {
    return VectorXd(unit.transpose() * unit * seen.compute_positives());
  });
}

TEST(ItemToItem, FollowsTheFixedListUntilTheFirstPositive) {
  const CsrMatrix users = make_random_interactions(40, 30, 0.4F, Random(5));
  const Array<ItemId> list = compute_fixed_list(users);
  for (const AgentFactory& make_agent : {make_item_knn_factory(users, 10), make_ease_factory(users, 100, {})})
    EXPECT_THAT(get_top_items(make_agent, {{list[0], -1}, {list[2], {}}}, 3),
                ElementsAre(list[1], list[3], list[4]));
}

TEST(LinUcb, ScoresAreARidgeRegressionPlusItsUncertainty) {
  constexpr size_t kItems = 330;  // Two panels.
  constexpr size_t kFeatures = 8;
  const CsrMatrix users = make_random_interactions(25, kItems, 0.4F, Random(6));
  const DenseMatrix factors = compute_item_factors(users, kFeatures, Random(7));
  const MatrixXd features =
      Eigen::MatrixXf::Map(factors.values().data(), kFeatures, kItems).transpose().cast<double>() / 5;
  const MatrixXd rewards = to_eigen(users);
  const VectorXd means = rewards.colwise().mean();
  const VectorXd residual_variances =
      rewards.colwise().squaredNorm().transpose() / 25 - features.rowwise().squaredNorm();
  const VectorXd noises = 2 * residual_variances.cwiseMax(kMinBanditNoise);
  for (const float exploration : {0.0F, 0.7F}) {
    const AgentFactory make_agent = make_linear_bandit_factory(users, {kFeatures, 2, exploration}, Random(7));
    expect_scores(make_agent, kItems, {1, kFeatures, kFeatures + 1, 2}, [&](const FeedbackMatrix& seen) {
      const MatrixXd shown = seen.items * features;
      const MatrixXd weighted = shown.transpose() * (seen.items * noises).cwiseInverse().asDiagonal();
      const MatrixXd feature_covariance = features * invert_with_ridge(weighted * shown, 1);
      const VectorXd variances = feature_covariance.cwiseProduct(features).rowwise().sum();
      return VectorXd(means + feature_covariance * weighted * (seen.rewards - seen.items * means) +
                      exploration * variances.cwiseSqrt());
    });
  }
}

TEST(Popularity, OrdersByMeanRatingAndDampingShrinksRareItems) {
  CsrMatrix users{.column_count = 3};
  users.add_row(std::vector<SparseEntry>{{0, -1}, {1, 0.5}, {2, 1}});
  for (int user = 0; user < 4; ++user) users.add_row(std::vector<SparseEntry>{{1, 0.5}});
  const auto list = [&](double damping) {
    return get_top_items(find_classic_baseline("popularity").fit({users, users, {}, {}, Random(1)}, damping),
                         {}, 3);
  };
  EXPECT_THAT(list(0), ElementsAre(2, 1, 0));
  EXPECT_THAT(list(10), ElementsAre(1, 2, 0));
}

TEST(TopicConstraint, SkipsItemsAtTheTopicLimitUnlessNoOtherIsLeft) {
  std::vector<ItemId> list(200);
  std::ranges::iota(list, 0);
  std::vector<Topic> topics(list.size());
  topics[150] = topics[151] = 1;
  const AgentFactory make_agent = make_topic_constrained_factory(
      make_fixed_list_factory(list), {.topics = topics, .topic_window = 3, .topic_limit = 3});
  EXPECT_THAT(get_top_items(make_agent, {{0, 1}}, 8), ElementsAre(1, 150, 2, 3, 151, 4, 5, 6));
  EXPECT_THAT(get_top_items(make_agent, {{0, 1}, {1, 1}}, 1), ElementsAre(150));
}

TEST(FeasibilityCheck, ReturnsTheReason) {
  const CsrMatrix huge{.column_count = 1'000'000};
  const auto check_feasibility = [&](std::string_view name) {
    return find_classic_baseline(name).check_feasibility({huge, huge, {}, {}, Random(1)});
  };
  EXPECT_THAT(check_feasibility("ease"), HasSubstr("1000000 items would take 4000.0 GB"));
  EXPECT_THAT(check_feasibility("gaussian-told"), HasSubstr("requires simulator=\"tiring\""));
}

}  // namespace
}  // namespace tpgr::testing
