#include <gtest/gtest.h>

#include <numeric>

#include "models/tpgr/rollout.h"
#include "support/reference_page.h"
#include "support/temporary_directory.h"
#include "tpgr/simulator.h"

namespace tpgr::testing {
namespace {

/// The observation is one of four contexts, each of which rewards a different quarter of the actions.
class ContextualBandit final : public Environment {
 public:
  static constexpr size_t kActions = 40;

  Spaces spaces() const override { return {{1}, kActions}; }
  size_t copies() const override { return contexts_.size(); }
  void reset(std::optional<std::uint32_t> seed, std::span<float> observations) override {
    if (seed) random_ = Random(*seed);
    for (size_t copy = 0; copy < copies(); ++copy)
      observations[copy] = contexts_[copy] = random_.uniform_index(4);
  }
  void step(std::span<const std::int64_t> actions, std::span<float>, std::span<Step> steps) override {
    for (size_t copy = 0; copy < copies(); ++copy)
      steps[copy] = {actions[copy] / 10 == contexts_[copy] ? 1.0F : 0.0F, true};
  }

 private:
  std::array<std::int64_t, 128> contexts_{};
  Random random_{0};
};

TEST(Rollout, AdvantagesCompareOnlyEpisodesThatReachedTheStep) {
  // The rewards are (1, 4) in episode 0, (0, 2) in episode 1 and (5) in episode 2.
  const Rollout rollout{.step_indices = {{0, 0}, {1, 0}, {2, 0}, {0, 1}, {1, 1}},
                        .rewards = {1, 0, 5, 4, 2},
                        .lengths = {2, 2, 1}};
  const float scale = std::sqrt(10.0F / 5) + 0.05F;
  const std::vector<float> expected{0, -2 / scale, 2 / scale, 1 / scale, -1 / scale};
  EXPECT_THAT(rollout.compute_step_advantages(0.5F),
              ::testing::Pointwise(::testing::FloatNear(1e-6F), expected));
  EXPECT_DOUBLE_EQ(rollout.compute_mean_return(), 4);
}

TEST(TreePolicy, TrainingIsIndependentOfThreadCount) {
  const TemporaryDirectory directory;
  ContextualBandit bandit;
  for (const std::int64_t threads : {1, 2}) {
    const PolicyResult result = train_policy(bandit, {.threads = threads, .episodes = 60'000});
    EXPECT_EQ(result.validation, 1);
    result.policy.save(directory / std::to_string(threads));
  }
  EXPECT_TRUE(directory.read("1") == directory.read("2"));
  const std::vector<std::int64_t> actions =
      TreePolicy::load(directory / "1").act(std::array{0.F, 1.F, 2.F, 3.F});
  for (std::int64_t context = 0; context < 4; ++context) EXPECT_EQ(actions[context] / 10, context);
}

TEST(TreePolicy, InterruptionKeepsTheBestValidatedPolicy) {
  ContextualBandit bandit;
  Progress latest;
  const Callbacks callbacks{[&](const Progress& progress) { latest = progress; },
                            [&] { return latest.episodes > 0; }};
  const PolicyResult result = train_policy(bandit, {}, {}, callbacks);
  EXPECT_EQ(result.stopped, "interrupted");
  EXPECT_EQ(result.validation, latest.best);
  EXPECT_EQ(result.episodes, latest.episodes);
  EXPECT_THROW(train_policy(bandit, {}, {}, callbacks), Cancelled);
}

TEST(Simulator, RejectedStepChangesNoState) {
  Simulator simulator(Data::demo(), {}, 2);
  std::array<VisitStep, 2> steps;
  const auto step = [&](std::int64_t second) {
    simulator.step(std::array<std::int64_t, 2>{0, second}, Restart::kNever, steps);
  };
  EXPECT_THAT([&] { step(0); }, ThrowsInputError("reset before"));
  simulator.start(0);
  simulator.start(1);
  EXPECT_THAT([&] { step(simulator.items()); }, ThrowsInputError("there is no action 480"));
  step(1);
  EXPECT_FALSE(steps[0].repeat);
  step(2);
  EXPECT_TRUE(steps[0].repeat);
  EXPECT_FALSE(steps[1].repeat);
}

TEST(PolicyOptions, AreDocumented) {
  expect_documented<PolicyOptions>("environments.md");
}

}  // namespace
}  // namespace tpgr::testing
