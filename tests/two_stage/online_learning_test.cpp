#include <fmt/format.h>

#include "model/model_state.h"
#include "policy/exploration.h"
#include "support/planted.h"
#include "support/temporary_directory.h"
#include "tpgr/tpgr.h"

namespace tpgr::testing {
namespace {

/// 72 items, of which each user likes one of three groups of 12. No fixed list has a mean reward above 1/3.
class Learning : public ::testing::Test {
 protected:
  static constexpr size_t kSteps = 8;

  Model make_untrained_model(std::int64_t dimensions = 64) const {
    std::string ids;
    for (size_t item = 0; item < 72; ++item) ids += fmt::format("g{}-{}\n", item / 12, item % 12);
    return train(Data::read({}, {.scale = "1:5"}, directory.write("ids.txt", ids)),
                 {.dimensions = dimensions})
        .model;
  }

  static bool is_liked(size_t user, std::string_view item) {
    return item.starts_with(fmt::format("g{}", user % 3));
  }

  /// Writes the sessions to `log`, and returns the fraction of positive rewards. A user rates a liked item
  /// with probability 1 / rarity.
  static double simulate_sessions(const Model& model, size_t users, double explore, size_t k,
                                  std::string& log, size_t rarity = 1) {
    log = "session,decision,item,rating,propensity\n";
    Session session = model.session(users);
    Random random(users);
    double total = 0;
    for (size_t user = 0; user < users; ++user) {
      session.reset();
      for (size_t slate = 0; slate < kSteps / k; ++slate) {
        for (const Recommendation& entry : session.recommend(k, {.explore = explore})) {
          const bool liked = is_liked(user, entry.item) && random.uniform_index(rarity) == 0;
          total += liked ? 1 : 0;
          session.feedback(entry.item, liked ? std::optional(5.0) : std::nullopt);
          log += fmt::format("u{0},d{0}-{1},{2},{3},{4}\n", user, slate, entry.item, liked ? "5" : "",
                             entry.probability);
        }
      }
    }
    return total / (users * kSteps);
  }

  static double measure_reward(const Model& model) {
    std::string log;
    return simulate_sessions(model, 3, 0, 1, log);
  }

  std::filesystem::path write_log(const Model& model, size_t users, size_t k = 1, double explore = 0.3,
                                  size_t rarity = 1) const {
    std::string log;
    simulate_sessions(model, users, explore, k, log, rarity);
    return directory.write("decisions.csv", log);
  }

  Model train_planted_model(std::int64_t dimensions = 64) const {
    return train(Data::read(directory.write("log.csv", make_planted_log(60, 3, 12))),
                 {.simulator = {.steps = kSteps}, .dimensions = dimensions, .rounds = 20, .episodes = 100})
        .model;
  }

  TemporaryDirectory directory;
};

TEST_F(Learning, AnUntrainedModelSamplesUniformlyAndLearnsToPersonalize) {
  for (const size_t k : {1, 4}) {
    Model model = make_untrained_model();
    EXPECT_NEAR(model.session(1).recommend(1, {.explore = 0.05})[0].probability, 1.0 / 72, 1e-6);
    for (const size_t users : {1500, 1501}) model = update(model, {.log = write_log(model, users, k)}).model;
    EXPECT_GT(measure_reward(model), 0.7) << k;
  }
}

TEST_F(Learning, ReplacingAnUntrainedModelRequiresBeatingUniformSampling) {
  const Model learned = update(make_untrained_model(), {.log = write_log(make_untrained_model(), 500)}).model;
  const DecisionLog later = DecisionLog::read(write_log(make_untrained_model(), 400), make_untrained_model());
  EXPECT_TRUE(try_candidate(learned, make_untrained_model(), later).promote);
  EXPECT_FALSE(try_candidate(make_untrained_model(), make_untrained_model(), later).promote);
}

TEST_F(Learning, ResultIsIndependentOfThreadCountAndSerialization) {
  const Model first = update(make_untrained_model(), {.log = write_log(make_untrained_model(), 300)}).model;
  const std::filesystem::path log = write_log(first, 600);
  EXPECT_EQ(update(first, {.log = log, .threads = 1}).model.to_bytes(),
            update(Model::from_bytes(first.to_bytes()), {.log = log, .threads = 4}).model.to_bytes());
}

TEST_F(Learning, ExplorationProbabilitiesArePositiveAndExact) {
  const Model model = update(make_untrained_model(), {.log = write_log(make_untrained_model(), 500)}).model;
  const std::unique_ptr<PolicySession> session = model.state().policy->start_session();
  const SlateSampler sampler(*session, session->unseen_items(), 1, 0.5);
  constexpr size_t kDraws = 20'000;
  std::vector<double> frequencies(72);
  Random random(0);
  for (size_t draw = 0; draw < kDraws; ++draw) frequencies[sampler.sample_item(random)] += 1.0 / kDraws;
  double total = 0;
  for (ItemId item = 0; item < frequencies.size(); ++item) {
    const double probability = sampler.compute_probability(item);
    EXPECT_GT(probability, 0);
    EXPECT_NEAR(frequencies[item], probability, 5 * std::sqrt(probability / kDraws));
    total += probability;
  }
  EXPECT_NEAR(total, 1, 1e-4);
}

TEST_F(Learning, DecisionsAreLearnedOnceAndSurviveCatalogEdits) {
  const std::filesystem::path log = write_log(make_untrained_model(), 2000);
  const UpdateResult learned = update(make_untrained_model(), {.log = log});
  EXPECT_EQ(learned.log.value_or(LogCounts()).used, 2000 * kSteps);
  const Model edited = update(learned.model, {.add = directory.write("add.txt", "new\n"),
                                              .remove = directory.write("gone.txt", "g5-0\n")})
                           .model;
  EXPECT_EQ(measure_reward(edited), measure_reward(learned.model));
  EXPECT_THAT([&] { update(edited, {.log = log}); }, ThrowsInputError("learned from these already"));
  EXPECT_GT(measure_reward(update(edited, {.log = write_log(edited, 1000)}).model), 0.7);
}

TEST_F(Learning, FeedbackOnAnItemWithoutDataKeepsScoresFinite) {
  Session session =
      update(train_planted_model(), {.add = directory.write("add.txt", "new\n")}).model.session();
  session.feedback("g1-0", 5);
  session.feedback("new", {});
  const std::vector<Recommendation> best = session.recommend(1);
  ASSERT_EQ(best.size(), 1);
  EXPECT_TRUE(std::isfinite(best[0].score));
  EXPECT_TRUE(is_liked(1, best[0].item));
}

TEST_F(Learning, ALowResponseRateDoesNotPenalizeShownItems) {
  const Model model = train_planted_model();
  const Model learned = update(model, {.log = write_log(model, 2000, 1, 0.3, 10)}).model;
  EXPECT_GE(measure_reward(learned), measure_reward(model) - 0.1);
}

TEST_F(Learning, RejectsUnusableLogsAndUpdatesThatDiscardLearning) {
  const Model model = train_planted_model();
  EXPECT_THAT([&] { update(model, {.log = write_log(model, 10, 1, 0)}); },
              ThrowsInputError("no exploration"));
  const std::filesystem::path log = write_log(model, 100);
  const Model learned = update(model, {.log = log}).model;
  EXPECT_THAT([&] { update(learned, {.data = directory / "log.csv"}); },
              ThrowsInputError("no decision log is given"));
  const std::filesystem::path new_rows = directory.write("new.csv", "user,item,rating\nnewcomer,dud,5\n");
  EXPECT_EQ(update(learned, {.data = new_rows, .log = log}).log.value_or(LogCounts()).used, 100 * kSteps);
  EXPECT_THAT([&] { update(make_untrained_model(), {.data = directory / "log.csv"}); },
              ThrowsInputError("trained on a log"));
  EXPECT_THAT([] { Data::read({}); }, ThrowsInputError("`items`"));
}
TEST_F(Learning, OtherDimensionsSurviveSavingAndEveryKindOfUpdate) {
  for (const std::int64_t dimensions : {16, 48, 256}) {
    const auto check_model = [&](const Model& model) {
      model.save(directory / fmt::format("{}.tpgr", dimensions));
      const Model loaded = Model::load(directory / fmt::format("{}.tpgr", dimensions));
      EXPECT_EQ(loaded.info().options.dimensions, dimensions);
      EXPECT_EQ(loaded.state().get_updatable_policy().index.factors.dimensions(), dimensions);
      EXPECT_EQ(measure_reward(loaded), measure_reward(model));
      EXPECT_GT(measure_reward(loaded), 0.6) << dimensions;
      return loaded;
    };
    Model model = check_model(train_planted_model(dimensions));
    model = check_model(update(model, {.add = directory.write("add.txt", "new\n")}).model);
    model =
        check_model(update(model, {.data = directory.write("new.csv", "user,item,rating\nv,new,5\n")}).model);
    check_model(update(model, {.log = write_log(model, 100)}).model);
  }
  const Model untrained = make_untrained_model(32);
  EXPECT_GT(measure_reward(update(untrained, {.log = write_log(untrained, 2000)}).model), 0.6);
}

TEST_F(Learning, RejectsUnsupportedDimensions) {
  EXPECT_THAT([&] { train_planted_model(40); }, ThrowsInputError("multiple of 16"));
  EXPECT_THAT([&] { make_untrained_model(40); }, ThrowsInputError("multiple of 16"));
  for (const std::int64_t dimensions : {0, 272})
    EXPECT_THAT([&] { train_planted_model(dimensions); }, ThrowsInputError("from 16 to 256"));
}

}  // namespace
}  // namespace tpgr::testing
