#include <gmock/gmock.h>

#include <map>

#include "log_simulator.h"
#include "model/model_state.h"
#include "support/samples.h"

namespace tpgr::testing {
namespace {

using ::testing::HasSubstr;

struct StepArrays {
  std::vector<double> rewards, weights, predicted, expected;
  std::vector<std::int64_t> sessions;

  void add(double reward, double weight, std::int64_t session, double predicted_reward = 0,
           double expected_reward = 0) {
    rewards.push_back(reward);
    weights.push_back(weight);
    predicted.push_back(predicted_reward);
    expected.push_back(expected_reward);
    sessions.push_back(session);
  }
  OffPolicyEstimates compute_estimates() const {
    return estimate_off_policy({rewards, weights, predicted, expected, sessions});
  }
};

bool covers(const Estimate& estimate, double truth) {
  return std::abs(estimate.mean - truth) <= estimate.half_width.value();
}

TEST(Estimators, MatchAManualCalculation) {
  StepArrays steps;
  for (int pair = 0; pair < 100; ++pair) {
    steps.add(1, 1.5, pair, 0.6, 0.5);
    steps.add(-1, 0.3, pair, 0.2, 0.1);
  }
  const OffPolicyEstimates actual = steps.compute_estimates();
  ASSERT_EQ(actual.rows.size(), 3);
  EXPECT_NEAR(actual.rows[0].reward.mean, 0.6, 1e-12);
  EXPECT_NEAR(actual.rows[1].reward.mean, 1.2 / 1.8, 1e-12);
  EXPECT_NEAR(actual.rows[2].reward.mean, 0.3 + (1.5 * 0.4 - 0.3 * 1.2) / 2, 1e-12);
  EXPECT_NEAR(actual.effective_sample_size, 100 * 1.8 * 1.8 / 2.34, 1e-9);
  // All sessions are identical, so the only variance is from the missing weight of 20. t(99) is 1.98422.
  EXPECT_NEAR(actual.rows[0].reward.half_width.value(), 1.98422 * 20 / 200, 1e-5);
}

TEST(Estimators, DuplicateStepsInASessionDoNotNarrowTheInterval) {
  StepArrays once, tenfold;
  Random random(1);
  for (int session = 0; session < 200; ++session) {
    const double reward = random.uniform_signed();
    once.add(reward, 1, session);
    for (int copy = 0; copy < 10; ++copy) tenfold.add(reward, 1, session);
  }
  EXPECT_NEAR(*tenfold.compute_estimates().logged->half_width, *once.compute_estimates().logged->half_width,
              1e-9);
}

TEST(Estimators, ReturnNoEstimateWithoutSupport) {
  const auto get_refusal = [](int count, int sessions, double weight, double first_weight) {
    StepArrays steps;
    for (int step = 0; step < count; ++step) steps.add(1, step == 0 ? first_weight : weight, step % sessions);
    const OffPolicyEstimates actual = steps.compute_estimates();
    EXPECT_TRUE(actual.rows.empty() && !actual.logged);
    return actual.refusal;
  };
  EXPECT_THAT(get_refusal(0, 1, 1, 1), HasSubstr("no impression"));
  EXPECT_THAT(get_refusal(500, 29, 1, 1), HasSubstr("29 sessions"));
  EXPECT_THAT(get_refusal(500, 500, 0.5, 250), HasSubstr("effective sample size"));
  EXPECT_THAT(get_refusal(500, 500, 1, HUGE_VAL), HasSubstr("effective sample size"));
  EXPECT_THAT(get_refusal(500, 500, 0.7, 1), HasSubstr("items that the log lacks"));
  EXPECT_THAT(get_refusal(500, 500, 2, 1), HasSubstr("the logged probabilities may be wrong"));
}

TEST(Estimators, RejectInvalidArrays) {
  for (const auto& [reward, weight, session] : {std::tuple(NAN, 1, 0), {1.0F, -1, 0}, {1.0F, 1, 1}}) {
    StepArrays steps;
    steps.add(reward, weight, session);
    EXPECT_THROW(steps.compute_estimates(), InputError);
  }
  EXPECT_THROW((StepArrays{.rewards = {1}}.compute_estimates()), InputError);
}

/// 10% of the target's actions have the highest reward and a propensity of 5e-5, so most samples lack them.
TEST(Estimators, IntervalsAccountForUnsampledLargeWeights) {
  std::array<int, 3> covered{};
  int estimate_count = 0;
  for (int run = 0; run < 100; ++run) {
    Random random = Random(2).fork({static_cast<std::uint64_t>(run)});
    StepArrays steps;
    for (int step = 0; step < 2000; ++step) {
      const bool rare = random.uniform() < 5e-5;
      steps.add(random.uniform() < (rare ? 0.9 : 0.3) ? 1 : 0, rare ? 0.1 / 5e-5 : 0.9, step, 0.3, 0.3);
    }
    const OffPolicyEstimates actual = steps.compute_estimates();
    estimate_count += static_cast<int>(actual.refusal.empty());
    for (size_t row = 0; row < actual.rows.size(); ++row)
      covered[row] += covers(actual.rows[row].reward, 0.36);
  }
  EXPECT_GE(estimate_count, 80);
  EXPECT_THAT(covered, ::testing::Each(::testing::Ge(0.9 * estimate_count)));
}

TEST(LogEstimates, IntervalsCoverTheTruthForABetterAndAWorsePolicy) {
  const LogSimulator simulator;
  constexpr double kExplore = 0.1;
  const double better = simulator.compute_true_reward(simulator.good_model, kExplore);
  const double worse = simulator.compute_true_reward(simulator.bad_model, 0);
  const char* const runs_variable = std::getenv("TPGR_RUNS");
  // Logs differ between compilers and processors. With only 100 runs, one of six exact 95% intervals would
  // cover less than 90% with a probability of about 0.05.
  const std::uint64_t runs = runs_variable == nullptr ? 300 : std::stoul(runs_variable);
  std::map<std::string, int> covered;
  double logged = 0;
  double mean_width = 0;
  for (std::uint64_t run = 0; run < runs; ++run) {
    const DecisionLog log(simulator.generate_log(700, Random(3).fork({run})));
    const auto count = [&](const std::string& policy, const OffPolicyEstimates& actual, double truth) {
      ASSERT_EQ(actual.refusal, "");
      logged += actual.logged->mean / (2 * runs);
      for (const auto& row : actual.rows) {
        covered[policy + row.estimator] += covers(row.reward, truth);
        mean_width += *row.reward.half_width / (6 * runs);
      }
    };
    count("better ", evaluate_on_log(simulator.good_model, log, kExplore).estimates, better);
    count("worse ", evaluate_on_log(simulator.bad_model, log).estimates, worse);
  }
  fmt::print("truth: better {:.3f}, logged {:.3f}, worse {:.3f}; mean interval ± {:.3f}\n", better, logged,
             worse, mean_width);
  EXPECT_GT(better, logged + 0.05);
  EXPECT_LT(worse, logged - 0.05);
  EXPECT_LT(mean_width, better - worse);
  EXPECT_EQ(covered.size(), 6);
  for (const auto& [name, hits] : covered) {
    fmt::print("{}: {} of {}\n", name, hits, runs);
    EXPECT_GE(10 * hits, 9 * runs) << name;
  }
}

TEST(LogEstimates, WorkForAPaperModelOnAnyNumberOfThreads) {
  const LogSimulator simulator;
  const Model paper =
      LogSimulator::train_model(LogSimulator::format_true_ratings(),
                                {.preset = "paper", .simulator = {.steps = 4}, .rounds = 2, .episodes = 16});
  const DecisionLog log(simulator.generate_log(2000, Random(4)));
  const LogEvaluation actual = evaluate_on_log(paper, log, 0.3, 1);
  EXPECT_EQ(as_json(actual), as_json(evaluate_on_log(paper, log, 0.3, 2)));
  ASSERT_EQ(actual.estimates.rows.size(), 3);
  EXPECT_NEAR(actual.estimates.rows[2].reward.mean, simulator.compute_true_reward(paper, 0.3), 0.08);
}

TEST(LogEstimates, CountBadInputAndKeepUnknownItemsInTheMean) {
  const LogSimulator simulator;
  const std::shared_ptr<DecisionTable> log = simulator.generate_log(700, Random(5));
  log->impressions[0].probability = NAN;
  log->impressions[1].probability = 1;
  log->impressions[2].item = log->items.intern("gone");
  log->decisions[3].finalized_at = HUGE_VAL;
  const LogEvaluation actual = evaluate_on_log(simulator.good_model, DecisionLog(log));
  EXPECT_EQ(actual.counts.used, 2795);
  EXPECT_EQ(actual.estimates.steps, 2796);
  EXPECT_EQ(actual.notes.size(), 4);

  for (LoggedImpression& shown : log->impressions) shown.probability = 1;
  EXPECT_THAT(as_text(evaluate_on_log(simulator.good_model, DecisionLog(log))),
              HasSubstr("No estimate: the log has no exploration"));
}

Model with_learned_span(const Model& model, double until) {
  auto parts = std::make_shared<ModelState>(model.state());
  parts->learned_logs.spans.push_back(
      {.first = 0,
       .last = until,
       .sketch = {1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1}});  // Below every fingerprint.
  return Model(parts);
}

TEST(LogEstimates, SkipLearnedDecisionsUnlessThereAreNoOthers) {
  const LogSimulator simulator;
  const DecisionLog log(simulator.generate_log(700, Random(6)));
  const LogEvaluation rest = evaluate_on_log(with_learned_span(simulator.good_model, 200), log);
  EXPECT_TRUE(rest.held_out);
  EXPECT_EQ(rest.estimates.sessions, 500);
  const LogEvaluation all = evaluate_on_log(with_learned_span(simulator.good_model, 700), log);
  EXPECT_FALSE(all.held_out);
  EXPECT_EQ(all.estimates.sessions, 700);

  const Verdict verdict =
      try_candidate(simulator.good_model, with_learned_span(simulator.bad_model, 700), log);
  EXPECT_FALSE(verdict.promote || verdict.gain);
}

TEST(PromotionTest, PromotesABetterOrEqualCandidateAndNoWorseOne) {
  const LogSimulator simulator;
  for (std::uint64_t run = 0; run < 3; ++run) {
    const DecisionLog log(simulator.generate_log(1000, Random(7).fork({run})));
    EXPECT_TRUE(try_candidate(simulator.good_model, simulator.bad_model, log).promote);
    EXPECT_TRUE(try_candidate(simulator.good_model, simulator.good_model, log).promote);
    const Verdict worse = try_candidate(simulator.bad_model, simulator.good_model, log, 1);
    EXPECT_TRUE(worse.worse && !worse.promote) << worse.reason;
    EXPECT_EQ(as_json(worse), as_json(try_candidate(simulator.bad_model, simulator.good_model, log, 2)));
  }
  const Verdict early = try_candidate(simulator.good_model, simulator.bad_model,
                                      DecisionLog(simulator.generate_log(20, Random(8))));
  EXPECT_FALSE(early.promote || early.worse || early.gain);
}

TEST(PromotionTest, EstimatesTheTrueGainFromASubsampledLog) {
  const LogSimulator simulator;
  const double truth = simulator.compute_true_reward(simulator.good_model, 0) -
                       simulator.compute_true_reward(simulator.bad_model, 0);
  const DecisionLog log(simulator.generate_log(12'000, Random(10)));
  const Verdict verdict = try_candidate(simulator.good_model, simulator.bad_model, log);
  ASSERT_TRUE(verdict.gain);
  EXPECT_NEAR(verdict.gain->mean, truth, 1.5 * verdict.gain->half_width.value());
  EXPECT_LT(verdict.gain->half_width.value(), 0.15 * truth);
  EXPECT_EQ(as_json(verdict), as_json(try_candidate(simulator.good_model, simulator.bad_model, log, 1)));
}

/// Two untrained paper models, which predict no rewards. Only one's greedy item has a high reward.
TEST(PromotionTest, NeedsNoRewardModelOnAUniformLog) {
  constexpr std::uint32_t kItems = 2000;
  ModelState parts{.scale = LogSimulator::train_model(LogSimulator::format_true_ratings()).state().scale};
  parts.catalog.ids.intern_integers(kItems);
  const auto make_untrained_model = [&](std::uint64_t seed) {
    parts.policy = std::make_shared<PaperPolicy>(make_random_paper_policy(kItems, 2, Random(seed)));
    return Model(std::make_shared<ModelState>(parts));
  };
  const Model right = make_untrained_model(1);
  const Model wrong = make_untrained_model(2);
  const ItemId good = parts.catalog.ids.find(right.session().recommend(1)[0].item);
  const auto make_uniform_log = [&](size_t steps) {
    auto log = std::make_shared<DecisionTable>();
    Random random(9);
    log->items.intern_integers(kItems);
    for (size_t step = 0; step < steps; ++step) {
      const std::uint32_t item = random.uniform_index(kItems);
      log->decisions.push_back({.first_impression = step, .impression_count = 1});
      log->impressions.push_back(
          {item, random.uniform() < (item == good ? 0.8 : 0.05) ? 5 : kNoValue, 1.0 / kItems});
      log->session_offsets.push_back(step + 1);
    }
    return DecisionLog(log);
  };
  EXPECT_FALSE(try_candidate(wrong, right, make_uniform_log(300)).promote);
  const DecisionLog log = make_uniform_log(40'000);
  EXPECT_TRUE(try_candidate(right, wrong, log).promote);
  EXPECT_TRUE(try_candidate(wrong, right, log).worse);
}

}  // namespace
}  // namespace tpgr::testing
