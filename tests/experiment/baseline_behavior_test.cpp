// Behavior required of every baseline of `tpgr compare`.
#include <gmock/gmock.h>

#include <cmath>
#include <map>
#include <numeric>
#include <set>

#include "base/parallel.h"
#include "evaluation/fixed_list.h"
#include "evaluation/metrics.h"
#include "evaluation/test_users.h"
#include "models/baselines/baseline.h"

namespace tpgr {

std::ostream& operator<<(std::ostream& out, const Baseline& baseline) {
  return out << baseline.name;
}

namespace testing {
namespace {

constexpr size_t kGroupCount = 3;
constexpr size_t kItemsPerGroup = 16;
/// The last two items are one that every user dislikes and one that has no ratings.
constexpr size_t kPlantedItemCount = kGroupCount * kItemsPerGroup + 2;

/// User u likes 90% of the items i with i % kGroupCount == u % kGroupCount.
CsrMatrix make_planted_groups(size_t users, Random random) {
  CsrMatrix log{.column_count = kPlantedItemCount};
  for (size_t user = 0; user < users; ++user) {
    std::vector<SparseEntry> row{{kPlantedItemCount - 2, -1}};
    for (ItemId item = user % kGroupCount; item < kGroupCount * kItemsPerGroup; item += kGroupCount) {
      if (random.uniform_index(10) > 0) row.push_back({item, 1});
    }
    log.add_row(row);
  }
  return log;
}

std::vector<ItemId> choose_items(Agent& agent, size_t k) {
  std::vector<ScoredItem> best{{0, 0}};
  agent.select_items(k, best);
  EXPECT_TRUE(std::ranges::is_sorted(best, std::greater(), &ScoredItem::score));
  std::vector<ItemId> items;
  for (const ScoredItem scored : best) {
    EXPECT_TRUE(std::isfinite(scored.score));
    items.push_back(scored.item);
  }
  return items;
}

class EveryBaseline : public ::testing::TestWithParam<Baseline> {
 protected:
  EveryBaseline() {
    // A baseline that requires churn gets one topic per item, so the topic limit is never reached.
    std::ranges::iota(topics, 0);
    if (!check_feasibility().empty()) rules.topics = topics;
  }

  BaselineJob make_job(double effort) const {
    return {training, validation, rules, callbacks, Random(5), effort, &events, find_active_users(training)};
  }
  std::string check_feasibility() const { return GetParam().check_feasibility(make_job(1)); }
  AgentFactory fit(double effort = kMinimalEffort) const {
    const std::vector<double>& grid = GetParam().hyperparameter.grid;
    return GetParam().fit(make_job(effort), grid.empty() ? 0 : grid[1]);
  }
  bool is_one_of(const std::set<std::string_view>& names) const { return names.contains(GetParam().name); }

  /// kLearningEffort is for tests that check recommendation quality.
  static constexpr double kMinimalEffort = 0.002;
  static constexpr double kLearningEffort = 0.025;

  CsrMatrix training = make_planted_groups(120, Random(1));
  EventLog events{training, Array<double>(training.entries.size())};
  CsrMatrix validation = make_planted_groups(30, Random(2));
  CsrMatrix test_users = make_planted_groups(90, Random(3));
  std::vector<Topic> topics = std::vector<Topic>(kPlantedItemCount);
  EpisodeRules rules{.max_steps = 10};
  Callbacks callbacks;
};

TEST_P(EveryBaseline, AcceptsSmallDataAndHasDistinctGridValues) {
  EXPECT_EQ(check_feasibility(), "");
  const auto& [name, grid] = GetParam().hyperparameter;
  // Every tuned baseline gets the same number of distinct values, so that the comparison is fair.
  EXPECT_EQ(grid.size(), name.empty() ? 0 : 3);
  EXPECT_EQ(std::set(grid.begin(), grid.end()).size(), grid.size());
}

TEST_P(EveryBaseline, FillsSlatesWithUnseenItemsUntilNoneIsLeft) {
  const std::unique_ptr<Agent> agent = fit()();  // Outlives its factory.
  for (std::uint64_t seed = 0; seed < 4; ++seed) {
    Random random(seed);
    agent->reset();
    std::set<ItemId> seen;
    while (seen.size() < kPlantedItemCount) {
      const size_t k = random.uniform_index(2) == 0 ? random.uniform_index(4)
                                                    : random.uniform_index(2 * kPlantedItemCount);
      const std::vector<ItemId> slate = choose_items(*agent, k);
      ASSERT_EQ(slate.size(), std::min(k, kPlantedItemCount - seen.size()));
      std::set<ItemId> taken = seen;
      for (const ItemId item : slate)
        ASSERT_TRUE(item < kPlantedItemCount && taken.insert(item).second) << item;
      // Also observes items that were not recommended, including repeats.
      const ItemId item =
          slate.empty() || random.uniform_index(2) == 0 ? random.uniform_index(kPlantedItemCount) : slate[0];
      agent->observe({item, random.uniform_index(3) == 0 ? Reward() : random.uniform_signed()});
      seen.insert(item);
    }
    EXPECT_THAT(choose_items(*agent, 3), ::testing::IsEmpty());
  }
}

TEST_P(EveryBaseline, ResetClearsALongHistory) {
  const AgentFactory make_agent = fit();
  const std::unique_ptr<Agent> used = make_agent();
  used->reset();
  for (ItemId row = 0; row < 2000; ++row) used->observe({row % 40, row % kGroupCount == 0 ? 1 : -1});
  EXPECT_THAT(choose_items(*used, 20),
              ::testing::AllOf(::testing::SizeIs(10), ::testing::Each(::testing::Ge(40))));

  const auto restart_and_choose = [](Agent& agent) {
    agent.reset();
    agent.observe({1, 1});
    return choose_items(agent, kPlantedItemCount);
  };
  const std::vector<ItemId> fresh = restart_and_choose(*make_agent());
  if (is_one_of({"random"})) {
    EXPECT_THAT(restart_and_choose(*used), ::testing::UnorderedElementsAreArray(fresh));
  } else {
    EXPECT_EQ(restart_and_choose(*used), fresh);
  }
}

TEST_P(EveryBaseline, GivesTheSameResultOnAnyNumberOfThreads) {
  std::map<int, std::vector<double>> rewards;
  for (const int threads : {1, 4})
    run_with_threads(
        threads, [&] { rewards[threads] = compute_session_metrics(fit(), test_users, rules)[0].by_user; });
  EXPECT_EQ(rewards[1], rewards[4]);
}

TEST_P(EveryBaseline, BeatsTheFixedListIfItAdapts) {
  const EpisodeRules no_churn_rules{.max_steps = rules.max_steps};
  const double reward = compute_mean_reward(fit(kLearningEffort), test_users, no_churn_rules);
  const double fixed =
      compute_mean_reward(make_fixed_list_factory(compute_fixed_list(training)), test_users, no_churn_rules);
  if (is_one_of({"random", "fixed-list", "popularity", "recent-popularity", "buy-again"})) {
    EXPECT_NEAR(reward, 0.9 / kGroupCount, 0.08);
  } else {
    EXPECT_GT(reward, 1.5 * fixed);
  }
}

std::string get_test_name(const ::testing::TestParamInfo<Baseline>& info) {
  std::string name(info.param.name);
  std::ranges::replace(name, '-', '_');
  return name;
}

INSTANTIATE_TEST_SUITE_P(Classic, EveryBaseline, ::testing::ValuesIn(make_classic_baselines()),
                         get_test_name);
INSTANTIATE_TEST_SUITE_P(NextItem, EveryBaseline, ::testing::ValuesIn(make_next_item_baselines()),
                         get_test_name);
INSTANTIATE_TEST_SUITE_P(Neural, EveryBaseline, ::testing::ValuesIn(make_neural_baselines()), get_test_name);

}  // namespace
}  // namespace testing
}  // namespace tpgr
