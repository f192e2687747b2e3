#include <fmt/format.h>

#include "decision_log/readers/read_state.h"
#include "decision_log/sessions.h"
#include "decision_log/steps.h"
#include "model/model_state.h"
#include "models/two_stage/online/off_policy_gradient.h"
#include "support/replica.h"
#include "support/temporary_directory.h"
#include "tpgr/tpgr.h"

namespace tpgr::testing {
namespace {

/// Three countries with 8 items each. Item `c1-5` belongs to country `c1`, whose users prefer it.
class LoggedContext : public ::testing::Test {
 protected:
  static constexpr size_t kCountryCount = 3;
  static constexpr double kExplore = 0.6;

  static std::string get_country(size_t user) { return fmt::format("c{}", user % kCountryCount); }
  static double get_like_probability(std::string_view country, std::string_view item) {
    return item.starts_with(country) ? 0.8 : 0.1;
  }

  Model train_country_model(const std::string& context_columns) const {
    Random random(1);
    std::string rows = "user,item,rating,country\n";
    for (size_t user = 0; user < 240; ++user) {
      for (size_t index = 0; index < 8 * kCountryCount; ++index) {
        const std::string item = fmt::format("{}-{}", get_country(index), index / kCountryCount);
        const bool is_local = item.starts_with(get_country(user));
        if (random.uniform() < (is_local ? 0.6 : 0.1))
          rows += fmt::format("u{},{},{},{}\n", user, item, is_local ? 5 : 1, get_country(user));
      }
    }
    const Data data = Data::read(directory.write("ratings.csv", rows), {.context_columns = context_columns});
    return train(data, {.simulator = {.steps = 4}, .dimensions = 16, .beam = 2, .rounds = 2, .episodes = 16})
        .model;
  }

  /// Returns `model` with a nearly flat first list, so that exploration reaches other countries' items.
  Model make_logging_model() const {
    const auto policy = std::make_shared<TwoStagePolicy>(model.state().get_updatable_policy());
    policy->context.first_ranker_weight = policy->context.first_popularity_weight = 0;
    policy->context.keys[0].weights[0] = 0.02F;
    const auto state = std::make_shared<ModelState>(model.state());
    state->set_policy(policy);
    return Model(state);
  }

  /// Sends `slate_count` requests per user to a service, rates every item, and returns the state directory.
  std::string serve_users(const Model& served, const Request& request, size_t user_count, size_t slate_count,
                          std::uint64_t seed) const {
    const std::string state = directory / fmt::format("state{}", seed);
    served.save(state + ".tpgr");
    const server::ModelHolder models(state + ".tpgr");
    const std::unique_ptr<Journal> journal = open_sqlite_journal(state, std::chrono::hours(1));
    Replica replica(*journal, models, 1 << 30, kExplore, seed);
    Random random(seed);
    for (size_t slate_index = 0; slate_index < slate_count; ++slate_index) {
      std::vector<server::BatchCall> calls;
      for (size_t user = 0; user < user_count; ++user) {
        server::RecommendRequest call{request, fmt::format("u{}", user)};
        // A session's later requests have no context, then another country, then an unseen value.
        if (slate_index != 1)
          call.context["country"] = slate_index == 3 ? "=1+\"é\"" : get_country(user + slate_index);
        calls.emplace_back(call);
      }
      const server::BatchResponses slates = replica.send(&server::Service::run_batch, calls);
      std::vector<server::BatchCall> feedback;
      for (size_t user = 0; user < user_count; ++user) {
        const auto& slate = std::get<server::RecommendResponse>(slates[user]);
        for (const Recommendation& entry : slate.items) {
          const bool is_liked = random.uniform() < get_like_probability(get_country(user), entry.item);
          feedback.emplace_back(
              server::FeedbackRequest{slate.decision, {std::string(entry.item), is_liked ? 5 : 1}});
        }
      }
      replica.send(&server::Service::run_batch, feedback);
    }
    return state;
  }

  /// One item per country is eligible, so that a small log has enough impressions of each.
  static Request make_first_request() { return {.k = 1, .filter = {.only = {{"c0-0", "c1-0", "c2-0"}}}}; }

  /// Returns the largest relative difference between a replayed and a logged probability.
  static double compute_replay_error(const Model& target, const DecisionLog& log) {
    const ModelState& state = target.state();
    const LogReplay replay({*state.policy, state.catalog, state.scale}, log.logged(), {});
    EXPECT_GT(replay.counts().used, 0);
    const auto session = state.policy->start_session();
    double max_error = 0;
    for (size_t index = 0; index < log.logged().session_count(); ++index) {
      for_each_step(
          replay, index, *session, kExplore, [&](auto&, const SlateSampler* sampler, const LoggedStep& step) {
            max_error =
                std::max(max_error, std::abs(sampler->compute_probability(step.item) / step.probability - 1));
          });
    }
    return max_error;
  }

  DecisionLog read_without_contexts(const std::string& state) const {
    auto table = std::make_shared<DecisionTable>(
        build_decision_table(read_state(state, {.wait = 0}), model.state().scale, {}));
    for (LoggedDecision& decision : table->decisions) decision.context_index = kNone;
    return DecisionLog(table);
  }

  /// Returns the exact mean reward of the greedy first item. Ratings of 5 and 1 have rewards of 1 and -1.
  static double compute_true_reward(const Model& target, bool uses_context) {
    double total = 0;
    for (size_t user = 0; user < kCountryCount; ++user) {
      Request request = make_first_request();
      if (uses_context) request.context["country"] = get_country(user);
      total += 2 * get_like_probability(get_country(user), target.session().recommend(request)[0].item) - 1;
    }
    return total / kCountryCount;
  }

  TemporaryDirectory directory;
  const Model model = train_country_model("country");
};

TEST_F(LoggedContext, ReplayedProbabilitiesEqualTheLoggedOnes) {
  const std::string state = serve_users(model, {.k = 2}, 15, 4, 1);
  EXPECT_LT(compute_replay_error(model, DecisionLog::read(state, model, {.wait = 0})), 1e-6);
  save_log(state, {.wait = 0}, directory / "export.csv");
  EXPECT_LT(compute_replay_error(model, DecisionLog::read(directory / "export.csv", model)), 1e-6);
  EXPECT_GT(compute_replay_error(model, read_without_contexts(state)), 0.5);
}

TEST_F(LoggedContext, IntervalsCoverTheTrueRewardOnlyIfTheContextIsReplayed) {
  constexpr size_t kLogCount = 20;
  const double true_reward = compute_true_reward(model, true);
  ASSERT_NEAR(true_reward, 0.6, 1e-9);  // Every country gets one of its own items.
  const auto covers = [&](const OffPolicyEstimates::Row& row) {
    return std::abs(row.reward.mean - true_reward) <= row.reward.half_width.value();
  };
  size_t covered_count = 0;
  for (size_t seed = 0; seed < kLogCount; ++seed) {
    const std::string state = serve_users(make_logging_model(), make_first_request(), 600, 1, seed);
    const auto estimates = evaluate_on_log(model, DecisionLog::read(state, model, {.wait = 0})).estimates;
    ASSERT_EQ(estimates.rows.size(), 3) << estimates.refusal;
    covered_count += std::ranges::count_if(estimates.rows, covers);
    // Without the contexts, the model shows one item to every country, and earns less than 0.
    const auto biased = evaluate_on_log(model, read_without_contexts(state)).estimates;
    ASSERT_EQ(biased.rows.size(), 3) << biased.refusal;
    EXPECT_TRUE(std::ranges::none_of(biased.rows, covers));
  }
  // Exact 95% intervals miss in more than 4 of 20 logs with a probability of 0.003.
  EXPECT_GE(covered_count, 3 * (kLogCount - 4));
}

TEST_F(LoggedContext, ThePromotionTestReplaysModelsWithDifferentKeys) {
  const Model without_keys = train_country_model("");
  const DecisionLog log = DecisionLog::read(
      serve_users(make_logging_model(), make_first_request(), 450, 1, 1), without_keys, {.wait = 0});
  const Verdict verdict = try_candidate(model, without_keys, log);
  ASSERT_TRUE(verdict.promote) << verdict.reason;
  EXPECT_NEAR(verdict.gain->mean, compute_true_reward(model, true) - compute_true_reward(without_keys, false),
              verdict.gain->half_width.value());
  EXPECT_TRUE(try_candidate(without_keys, model, log).worse);
}

TEST_F(LoggedContext, ATableGivesContextsInColumnsNamedLikeTheKeys) {
  std::string rows;
  Session session = model.session(1);
  for (size_t user = 0; user < 12; ++user) {
    const std::string country = user % 4 == 0 ? "" : get_country(user);
    for (const Recommendation& entry :
         session.recommend({.k = 2, .explore = kExplore, .context = {{"country", country}}}))
      rows += fmt::format("d{},{},{},5,{}\n", user, entry.item, entry.probability, country);
  }
  const auto read_table = [&](const std::string& column_name, const ReadOptions& options = {}) {
    const std::string header = "decision,item,propensity,rating," + column_name + "\n";
    return DecisionLog::read(directory.write("table.csv", header + rows), model, {}, options);
  };
  EXPECT_LT(compute_replay_error(model, read_table("Country")), 1e-6);
  EXPECT_THAT(read_table("region").logged().notes,
              ::testing::Contains(::testing::EndsWith("missing: country")));

  // The name would otherwise select the session column.
  const DecisionLog log = read_table("user_region", {.context_columns = "user_region"});
  EXPECT_EQ(log.logged().session_count(), 12);
  EXPECT_EQ(log.logged().contexts[0], R"({"context":{"user_region":"c1"}})");
  EXPECT_THAT([&] { read_table("region", {.context_columns = "device"}); },
              ThrowsInputError("no column \"device\""));
}

TEST_F(LoggedContext, ThePolicyGradientDifferentiatesTheServedScores) {
  const ModelState& state = model.state();
  TwoStagePolicy policy = state.get_updatable_policy();
  // These weights keep the softmax from saturating, and give the ranker's score a factor other than 1.
  policy.context.first_ranker_weight = 0.3F;
  policy.context.first_popularity_weight = 0;
  policy.context.keys[0].weights[0] = 0.2F;
  const auto path = directory.write("table.csv", "item,propensity,rating,country\nc1-0,0.25,5,c1\n");
  const DecisionLog log = DecisionLog::read(path, model);
  const LogReplay replay({policy, state.catalog, state.scale}, log.logged(), {});
  TwoStageSession session(policy);
  RankerOptimizer optimizer(policy.ranking_stage, 1, {});
  accumulate_off_policy_gradients(
      replay, 0, SessionEvents(replay, 0), policy, session,
      {log.logged(), state.learned_logs, state.catalog, state.scale, 0, {}, {.discount = 0}, {}, Random(0)},
      optimizer, 0);

  // The doubly robust estimate of the reward of the softmax over the scores that serving uses.
  const auto compute_objective = [&] {
    std::vector<ScoredSlot> candidates;
    session.score_candidates(session.unseen_items(), 1, candidates);
    double reward = 0;
    double normalizer = 0;
    for (const auto [slot, score] : candidates) {
      const ItemId item = policy.tree().child(slot);
      const double predicted = session.predict_reward(item);
      reward +=
          std::exp(score) * (predicted + (state.catalog.ids[item] == "c1-0" ? (1 - predicted) / 0.25 : 0));
      normalizer += std::exp(score);
    }
    return reward / normalizer;
  };
  const std::span<const float> gradient = optimizer.gradient(0, session.get_phase(1));
  const auto index =
      std::ranges::max_element(gradient, {}, [](float value) { return std::abs(value); }) - gradient.begin();
  ASSERT_GT(std::abs(gradient[index]), 1e-3);
  constexpr float kStep = 0.01F;
  float& parameter = policy.ranking_stage.rankers[session.get_phase(1)].parameters()[index];
  parameter -= kStep;
  const double lower_objective = compute_objective();
  parameter += 2 * kStep;
  EXPECT_NEAR(gradient[index], (lower_objective - compute_objective()) / (2 * kStep),
              0.02 * std::abs(gradient[index]));
}

}  // namespace
}  // namespace tpgr::testing
