// Behavior that every preset must have.
#include "io/read_dataset.h"
#include "model/presets.h"
#include "support/planted.h"
#include "support/temporary_directory.h"
#include "tpgr/tpgr.h"

namespace tpgr::testing {
namespace {

class Training : public ::testing::TestWithParam<std::string> {
 protected:
  Data read_data(const std::string& log) const { return Data::read(directory.write("log.csv", log)); }

  std::string save_to_bytes(const Model& model) const {
    model.save(directory / "model.tpgr");
    return directory.read("model.tpgr");
  }

  TemporaryDirectory directory;
  TrainOptions options{.preset = GetParam(),
                       .simulator = {.steps = 8},
                       .beam = GetParam() == "paper" ? 0 : 4,
                       .rounds = 30,
                       .episodes = GetParam() == "paper" ? 8000 : 1000};
};

INSTANTIATE_TEST_SUITE_P(Preset, Training, ::testing::Values("default", "paper"),
                         [](const auto& test) { return test.param; });

TEST_P(Training, SolvesATaskThatNeedsTheHistory) {
  if (GetParam() == "paper") options.episodes = 60'000;
  options.simulator.steps = 10;
  const TrainResult result = train(read_data(make_planted_log(400, 3, 12)), options);
  // Any fixed list earns about 0.3, and finding the group first leaves about 0.8.
  const Comparison& reward = result.evaluation->metrics.at(0);
  EXPECT_LT(reward.fixed_list.mean, 0.42);
  EXPECT_GT(reward.model.mean, 0.7);

  for (const std::string group : {"g0", "g1", "g2"}) {
    Session session = result.model.session();
    std::string_view item;
    for (int step = 0; step < 6; ++step) {
      item = session.recommend(1).at(0).item;
      session.feedback(item, item.starts_with(group) ? std::optional(5.0) : std::nullopt);
    }
    EXPECT_THAT(std::string(item), ::testing::StartsWith(group));
  }
}

TEST_P(Training, OneSeedGivesTheSameBytesOnOneAndTwoThreads) {
  const Data data = read_data(make_planted_log(300, 10, 30));
  options.threads = 1;
  const std::string expected = save_to_bytes(train(data, options).model);
  options.threads = 2;
  EXPECT_TRUE(save_to_bytes(train(data, options).model) == expected);
  EXPECT_TRUE(save_to_bytes(Model::load(directory / "model.tpgr")) == expected);
  options.seed = 1;
  EXPECT_FALSE(save_to_bytes(train(data, options).model) == expected);
}

TEST_P(Training, InterruptedRunResumesToTheSameBytes) {
  const Data data = read_data(make_planted_log(40, 3, 12));
  int polls = 0;
  const std::string uninterrupted =
      save_to_bytes(train(data, options, {.should_stop = [&] { return ++polls < 0; }}).model);
  for (const int stop_at : {polls * 5 / 8, polls - 4}) {
    const std::filesystem::path checkpoint = directory / fmt::format("{}.checkpoint", stop_at);
    int remaining = stop_at;
    EXPECT_EQ(train(data, options, {.should_stop = [&] { return --remaining < 0; }}, checkpoint).stopped,
              "interrupted");
    int resumed_polls = 0;
    const TrainResult resumed =
        train(data, options, {.should_stop = [&] { return ++resumed_polls < 0; }}, checkpoint);
    EXPECT_TRUE(resumed.resumed);
    EXPECT_LT(resumed_polls, polls);
    EXPECT_TRUE(save_to_bytes(resumed.model) == uninterrupted);
    EXPECT_FALSE(train(read_data(make_planted_log(12, 2, 2)), options, {}, checkpoint).resumed);
  }
}

TEST_P(Training, TimeLimitStopsTrainingAndReturnsModel) {
  options.episodes = 1'000'000'000;
  options.time_limit = 0.001;
  const TrainResult result = train(read_data(make_planted_log(40, 3, 12)), options);
  EXPECT_EQ(result.stopped, "time-limit");
  EXPECT_EQ(result.model.session().recommend(5).size(), 5U);
}

TEST_P(Training, TestUsersAffectOnlyTheFinalFit) {
  Dataset data = read_data(make_planted_log(100, 3, 12)).dataset();
  const UserSplit split = split_users(data.interactions, 0, Random(1));
  const auto compute_fingerprints = [&] {
    const Callbacks callbacks;
    Checkpoint none;
    const auto trainer =
        get_preset(GetParam()).make_trainer({data, {}, split, options, callbacks, none, Random(2)}).trainer;
    std::vector<std::uint64_t> results;
    for (const auto stage : {&Trainer::fit, &Trainer::fit_all_users}) {
      (trainer.get()->*stage)();
      ArchiveWriter archive;
      trainer->policy()->save(archive);
      results.push_back(archive.compute_fingerprint());
    }
    return results;
  };
  const auto before = compute_fingerprints();
  for (const UserId user : split.test) {
    for (size_t index = data.interactions.starts[user]; index < data.interactions.starts[user + 1]; ++index)
      data.interactions.entries[index].reward *= -1;
  }
  const auto after = compute_fingerprints();
  EXPECT_EQ(before[0], after[0]);
  EXPECT_NE(before[1], after[1]);
}

TEST_P(Training, EvaluationDistinguishesTrainingAndHeldOutUsers) {
  const Data data = read_data(make_planted_log(100, 3, 12));
  const Evaluation on_all_users = train(data, options).model.evaluate(directory / "log.csv");
  EXPECT_FALSE(on_all_users.held_out);
  EXPECT_EQ(on_all_users.users, 100U);

  options.holdout = 0.25;
  const TrainResult result = train(data, options);
  const Evaluation on_holdout = result.model.evaluate(directory / "log.csv");
  EXPECT_TRUE(on_holdout.held_out);
  EXPECT_EQ(on_holdout.users, 25U);
  EXPECT_NEAR(on_holdout.metrics[0].model.mean, result.evaluation->metrics[0].model.mean, 1e-9);
}

TEST_P(Training, TinyLogsGiveModelsThatListEveryItemOnce) {
  options.simulator.steps = 32;
  for (const auto& [log, items] :
       std::vector<std::pair<std::string, size_t>>{{"1,7\n", 1},
                                                   {"1,7,5\n2,7,1\n", 1},
                                                   {"1,7,5\n1,8,1\n1,9,3\n", 3},
                                                   {make_planted_log(12, 2, 2), 5}}) {
    Session session = train(read_data(log), options).model.session();
    for (size_t remaining = items; remaining > 0; --remaining) {
      const std::vector<Recommendation> list = session.recommend(10);
      ASSERT_EQ(list.size(), remaining) << log;
      EXPECT_TRUE(std::isfinite(list.back().score));
      session.feedback(list[0].item, std::nullopt);
    }
    EXPECT_TRUE(session.recommend(10).empty());
  }
}

TEST_P(Training, RejectsDivergenceAndBadArguments) {
  const Data data = read_data(make_planted_log(50, 3, 12));
  Session session = train(data, options).model.session();
  EXPECT_THAT([&] { session.feedback("absent", 5); }, ThrowsInputError("absent"));
  EXPECT_THROW(session.feedback("dud", NAN), InputError);
  options.learning_rate = 1e25;
  EXPECT_THAT([&] { train(data, options); }, ThrowsInputError("diverged"));
  options.alpha = NAN;
  EXPECT_THAT([&] { train(data, options); }, ThrowsInputError("alpha"));
}

// Each user traverses a cycle of items in one direction, so the next item depends on the history's order.
TEST(DefaultTraining, UsesOrderWhereTheLogHasTimes) {
  std::string log = "user,item,timestamp\n";
  Random random(1);
  for (int user = 0; user < 400; ++user) {
    const int direction = user % 2 == 0 ? 1 : -1;
    const int start = 100 + random.uniform_index(100);
    for (int step = 0; step < 15; ++step)
      log += fmt::format("{},{},{}\n", user, (start + direction * step) % 100, 1'600'000'000 + step);
  }
  const TemporaryDirectory directory;
  const Model model = train(Data::read(directory.write("log.csv", log)),
                            {.simulator = {.steps = 4}, .rounds = 150, .episodes = 1})
                          .model;
  for (const int direction : {1, -1}) {
    Session session = model.session();
    for (int step = -5; step <= 5; ++step) session.feedback(std::to_string(50 + direction * step), 1);
    for (const Recommendation& next : session.recommend(2))
      EXPECT_GT(direction * (std::stoi(std::string(next.item)) - 50), 5);
  }
}

TEST(TrainingLoop, StopsEarlyAndRestoresBestParameters) {
  Checkpoint none;
  std::vector<float> weight{0};
  Stage stage{.parameters = {weight},
              .train_step = [&](Iteration) { return ++weight[0]; },
              .validate = [&] { return -std::abs(weight[0] - 6); },
              .max_iterations = 100,
              .validation_interval = 2,
              .early_stopping_rounds = 3};
  const StageResult result = run_stage(stage, {}, none);
  EXPECT_EQ(result.stop_reason, StopReason::kConverged);
  EXPECT_EQ(result.iteration_count, 12U);
  EXPECT_EQ(weight[0], 6);

  weight[0] = 0;
  stage.train_step = [&](Iteration iteration) { return weight[0] += iteration.index < 5 ? 1 : NAN; };
  EXPECT_EQ(run_stage(stage, {}, none).stop_reason, StopReason::kDiverged);
  EXPECT_EQ(weight[0], 4);
}

}  // namespace
}  // namespace tpgr::testing
