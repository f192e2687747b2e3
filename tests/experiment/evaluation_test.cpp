#include <gmock/gmock.h>

#include <numeric>

#include "evaluation/fixed_list.h"
#include "evaluation/next_item.h"

namespace tpgr::testing {
namespace {

TEST(Simulator, RewardIncludesTheStreakBeforeEachItem) {
  CsrMatrix users{.column_count = 8};
  users.add_row(std::vector<SparseEntry>{{0, 1}, {1, 0.5}, {2, -1}, {3, -0.5}, {5, 1}, {7, 1}});
  const std::vector<ItemId> list{0, 1, 2, 3, 4, 5, 6, 7};
  const std::vector<Metric> metrics =
      compute_session_metrics(make_fixed_list_factory(list), users, {.max_steps = 6, .alpha = 0.1F});
  // The streaks are 0, 1, 2, -1, -2 and 0, and three of the user's four positives are shown.
  EXPECT_NEAR(metrics[0].by_user[0], 1.0 / 6, 1e-6);
  EXPECT_DOUBLE_EQ(metrics[1].by_user[0], 0.5);
  EXPECT_DOUBLE_EQ(metrics[2].by_user[0], 0.75);
  EXPECT_DOUBLE_EQ(metrics[3].by_user[0], 0.6);
  EXPECT_NEAR(
      compute_session_metrics(make_fixed_list_factory(list), users, {.max_steps = 3, .alpha = 0.1F})[0]
          .by_user[0],
      0.8 / 3, 1e-6);
  EXPECT_NEAR(compute_session_metrics(make_fixed_list_factory(list), users, {.max_steps = 50})[0].by_user[0],
              2.0 / 8, 1e-6);
}

TEST(Simulator, UsersChurnAtTheTopicLimitOrTheMissLimit) {
  CsrMatrix users{.column_count = 12};
  users.add_row(std::vector<SparseEntry>{{0, 1}, {1, 1}, {2, 0.5}, {3, 1}, {4, 1}, {5, 1}, {6, 1}, {7, -1}});
  const std::vector<Topic> topics{0, 0, 0, 0, 1, 2, 3, 4, 5, 6, 7, 8};
  const EpisodeRules rules{.max_steps = 100, .topics = topics, .miss_limit = 3};
  const auto compute_total_reward = [&](const std::vector<ItemId>& list) {
    return compute_session_metrics(make_fixed_list_factory(list), users, rules)[0].by_user[0];
  };
  EXPECT_EQ(compute_total_reward({0, 1, 2, 4}), 2.5)
      << "the third item of a topic is rewarded, and ends the episode";
  EXPECT_EQ(compute_total_reward({0, 1, 4, 5, 2, 6}), 4.5) << "three of the last five";
  EXPECT_EQ(compute_total_reward({0, 1, 4, 5, 6, 2, 7}), 4.5) << "three of the last six";
  EXPECT_EQ(compute_total_reward({0, 7, 8, 9, 4}), 0) << "negative feedback counts as a miss";
  EXPECT_EQ(compute_total_reward({0, 8, 9, 4, 10, 11, 5}), 3);
}

TEST(Simulator, ASlateIsChosenBeforeAnyOfItsFeedback) {
  struct SequentialAgent final : Agent {
    void reset() override { seen = 0; }
    void observe(const Event&) override { ++seen; }
    void select_items(size_t k, std::vector<ScoredItem>& best) override {
      EXPECT_EQ(seen % 3, 0);
      best.clear();
      for (ItemId item = seen; item < seen + k; ++item) best.push_back({item, 0});
    }
    ItemId seen = 0;
  };
  CsrMatrix users{.column_count = 9};
  users.add_row(std::vector<SparseEntry>{{6, 1}, {7, 1}});
  const AgentFactory make_agent = [] { return std::make_unique<SequentialAgent>(); };
  EXPECT_DOUBLE_EQ(compute_mean_reward(make_agent, users, {.max_steps = 7, .slate_size = 3}), 1.0 / 7);
}

TEST(ListMetrics, MatchAWorkedExample) {
  CsrMatrix users{.column_count = 20};
  std::vector<SparseEntry> row;
  row.reserve(8);
  for (ItemId item = 0; item < 8; ++item) row.push_back({item, 1});
  for (const float last : {1.0F, -1.0F}) {
    std::vector<SparseEntry> full_row = row;
    full_row.insert(full_row.end(), {{9, last}, {19, last}});
    users.add_row(full_row);
  }
  std::vector<ItemId> list(20);
  std::ranges::iota(list, 0);
  // The first user's list is 8, 9, 10, with held-out positives 9 and 19. The second has no positive.
  const std::vector<Metric> metrics =
      compute_list_metrics(make_fixed_list_factory(list), users, {.k = 3, .by_time = true});
  using ::testing::DoubleNear;
  EXPECT_THAT(metrics[0].by_user, ::testing::ElementsAre(0.5));
  EXPECT_THAT(metrics[1].by_user, ::testing::ElementsAre(DoubleNear(0.63093 / 1.63093, 1e-5)));
  EXPECT_THAT(metrics[2].by_user, ::testing::ElementsAre(0.15));
}

TEST(ListMetrics, DoNotDependOnTheOrderOfUsers) {
  std::vector<ItemId> list(60);
  std::ranges::iota(list, 0);
  CsrMatrix users{.column_count = 60};
  for (ItemId user = 0; user < 10; ++user) {
    std::vector<SparseEntry> row;
    for (ItemId item = user; item < 60; item += 2) row.push_back({item, 1});
    users.add_row(row);
  }
  const auto compute_ndcg = [&](const CsrMatrix& rows) {
    return compute_list_metrics(make_fixed_list_factory(list), rows, {.k = 20})[1].by_user;
  };
  const std::vector<UserId> reversed_users{9, 8, 7, 6, 5, 4, 3, 2, 1, 0};
  EXPECT_THAT(compute_ndcg(users.select_rows(reversed_users)),
              ::testing::UnorderedElementsAreArray(compute_ndcg(users)));
}

TEST(NextItemMetrics, MatchAWorkedExample) {
  // The last positive's basket has a new item, a repeat and the unknown item 9. A dislike follows it.
  const std::vector<Event> events{{0, 1, false, 10}, {1, {}, false, 10}, {8, 1, false, 15}, {3, 1, false, 20},
                                  {0, 1, true, 20},  {9, 1, false, 20},  {2, -1, false, 30}};
  const std::vector cases{TimeSplitRule().make_case(events, 8).value()};
  EXPECT_EQ(cases[0].history.size(), 2);
  EXPECT_FALSE(TimeSplitRule().make_case(std::span(events).first(2), 8)) << "no history";
  EXPECT_TRUE(TimeSplitRule{10}.make_case(events, 8).value().is_new_visitor);

  // The fixed list never repeats, so both lists are 2, 3, 4.
  const std::vector<ItemId> list{0, 1, 2, 3, 4, 5, 6, 7};
  std::vector<double> values;
  for (const auto& group : compute_next_item_metrics(make_fixed_list_factory(list), cases, 3)) {
    for (const Metric& metric : group.metrics) values.append_range(metric.by_user);
  }
  const std::vector<double> expected{0.63093 / 1.63093, 1, 0.5, 0, 0, 0, 0.63093 / 2.13093, 1, 0.5};
  EXPECT_THAT(values, ::testing::Pointwise(::testing::DoubleNear(1e-5), expected));
}

TEST(FixedList, OrdersByTotalReward) {
  CsrMatrix users{.column_count = 4};
  users.add_row(std::vector<SparseEntry>{{0, -1}, {1, 0.5}, {3, 1}});
  users.add_row(std::vector<SparseEntry>{{1, 1}});
  EXPECT_THAT(compute_fixed_list(users), ::testing::ElementsAre(1, 3, 2, 0));
}

TEST(Statistics, IntervalsUseStudentTAndDifferencesArePaired) {
  const std::vector<Metric> model{{"reward", {2, 3, 4, 5, 6}}};
  const std::vector<Metric> baseline{{"reward", {1, 2, 3, 4, 5}}};
  const Comparison result = compare_metrics(model, baseline).at(0);
  EXPECT_DOUBLE_EQ(result.model.mean, 4);
  EXPECT_NEAR(*result.model.half_width, 2.776 * std::sqrt(0.5), 1e-3);
  EXPECT_DOUBLE_EQ(result.difference.mean, 1);
  EXPECT_DOUBLE_EQ(*result.difference.half_width, 0);
  EXPECT_FALSE(estimate_mean(std::vector{1.0}).half_width);
}

}  // namespace
}  // namespace tpgr::testing
