// The sequence model's behavior on planted logs. Each test runs in its own process, so the checks that can
// share a trained model are functions of one test.
#include <fmt/format.h>

#include <bit>
#include <set>

#include "dataset/feedback_history.h"
#include "model/model_state.h"
#include "models/two_stage/two_stage_policy.h"
#include "policy/exploration.h"
#include "support/sections.h"
#include "support/temporary_directory.h"
#include "tpgr/tpgr.h"

namespace tpgr::testing {
namespace {

constexpr std::int64_t kLogStartTime = 1'600'000'000;
constexpr std::int64_t kLogDuration = 8'640'000;
constexpr std::int64_t kLogEndTime = kLogStartTime + kLogDuration;

/// Returns 14 purchases per user, with these patterns:
/// - Order: a user follows one of five cyclic series, such as "s2-6", "s2-7".
/// - Repeats: a user buys one "staple" again and again.
/// - Trends: the "new" items replace the "old" ones, which have more purchases in total.
/// - Gaps, which only the encoder reads: an "extra" follows each purchase that came after a pause.
std::string make_purchase_log(size_t user_count) {
  Random random(1);
  std::string log = "user,item,timestamp\n";
  for (size_t user = 0; user < user_count; ++user) {
    std::int64_t time = kLogStartTime + kLogDuration * user / user_count;
    size_t series = random.uniform_index(5);
    size_t position = random.uniform_index(16);
    bool had_pause = false;
    for (size_t step = 0; step < 14; ++step) {
      const float choice = random.uniform();
      std::string item;
      if (had_pause) {
        item = fmt::format("extra-{}", random.uniform_index(4));
      } else if (step == 0 || choice < 0.1F) {
        item = fmt::format("{}-{}", 100 * user < 55 * user_count ? "old" : "new", random.uniform_index(3));
      } else if (choice < 0.4F) {
        item = fmt::format("staple-{}", user % 11);
      } else {
        if (choice > 0.95F) series = random.uniform_index(5);
        item = fmt::format("s{}-{}", series, ++position % 16);
      }
      had_pause = step > 0 && random.uniform_index(5) == 0;
      log += fmt::format("u{},{},{}\n", user, item, time += had_pause ? 3600 : 10);
    }
  }
  return log;
}

using ItemIds = std::vector<std::string>;

ItemIds list_item_ids(const std::vector<Recommendation>& list) {
  ItemIds ids;
  for (const Recommendation& entry : list) ids.emplace_back(entry.item);
  return ids;
}

/// Returns the index of the first of `ids` that starts with `prefix`, or their count if none does.
size_t find_rank(const ItemIds& ids, std::string_view prefix) {
  return std::ranges::find_if(ids, [&](const std::string& id) { return id.starts_with(prefix); }) -
         ids.begin();
}

Session start_session_after(const Model& model, const ItemIds& history) {
  Session session = model.session(1);
  for (double time = kLogEndTime; const std::string& item : history) session.feedback(item, 1, time += 10);
  return session;
}

ItemIds recommend_after(const Model& model, const ItemIds& history, const ListOptions& options = {}) {
  return list_item_ids(start_session_after(model, history).recommend(20, options));
}

const SequenceIndex& get_sequence_index(const Model& model) {
  return model.state().get_updatable_policy().index.sequence;
}

bool have_equal_encoders(const Model& left, const Model& right) {
  return std::ranges::equal(get_sequence_index(left).network.parameters(),
                            get_sequence_index(right).network.parameters());
}

class SequenceModel : public ::testing::Test {
 protected:
  static constexpr size_t kUserCount = 300;

  TrainResult train_on(const std::string& log, std::int64_t threads = 2, const Callbacks& callbacks = {},
                       const std::filesystem::path& checkpoint = {}) const {
    return train(Data::read(directory.write("log.csv", log)),
                 {.threads = threads,
                  .simulator = {.steps = 4},
                  .dimensions = 16,
                  .beam = 4,
                  .rounds = 4,
                  .episodes = 1},
                 callbacks, checkpoint);
  }

  static void check_latest_items_change_ranking(const Model& model) {
    // Both histories have the same items, and differ in which series comes last.
    const auto compute_score_difference = [&](const ItemIds& history) {
      const std::vector<Recommendation> list = start_session_after(model, history).recommend(5);
      const ItemIds ids = list_item_ids(list);
      const auto get_score = [&](std::string_view id) {
        return list[std::min(find_rank(ids, id), list.size() - 1)].score;
      };
      return get_score("s3-10") - get_score("s0-5");
    };
    EXPECT_GT(compute_score_difference(
                  {"new-0", "s0-1", "s0-2", "staple-3", "s0-3", "s0-4", "s3-7", "staple-3", "s3-8", "s3-9"}),
              compute_score_difference(
                  {"new-0", "s3-7", "staple-3", "s3-8", "s3-9", "s0-1", "s0-2", "staple-3", "s0-3", "s0-4"}) +
                  1);
    const ItemIds ids = recommend_after(model, {"s2-6", "s2-7", "s2-8"});
    EXPECT_LT(find_rank(ids, "s2-9"), std::min<size_t>(find_rank(ids, "s2-5"), 3));
  }

  static void check_trends_and_repeats(const Model& model) {
    const ItemIds ids = recommend_after(model, {});
    EXPECT_LT(find_rank(ids, "new-"), std::min<size_t>(find_rank(ids, "old-"), 5));
    const ItemIds history{"new-0", "staple-3", "s1-1", "staple-3", "staple-3", "s1-2", "staple-3", "s1-3"};
    EXPECT_LT(find_rank(recommend_after(model, history, {.repeats = true}), "staple-3"), 3);
    EXPECT_THAT(recommend_after(model, history), ::testing::Not(::testing::Contains("staple-3")));
  }

  static void check_skips_lower_a_repeat(const Model& model) {
    for (const size_t k : {1, 3}) {
      Session session = start_session_after(model, {"staple-3", "s1-1", "staple-3", "s1-2", "staple-3"});
      for (size_t count = 0; count < 20; ++count) session.feedback("staple-3", std::nullopt);
      EXPECT_THAT(list_item_ids(session.recommend(k, {.repeats = true})),
                  ::testing::Not(::testing::Contains("staple-3")));
    }
  }

  static void check_a_like_after_a_skip_counts_once(const Model& model) {
    const std::unique_ptr<PolicySession> session = model.state().policy->start_session();
    const ItemId item = model.state().catalog.ids.find("staple-3");
    FeedbackHistory history(model.state().scale);
    history.add(item, NAN, false, kLogEndTime);
    history.add(item, 1, false, kLogEndTime + 10);
    for (const FeedbackHistory::Row& row : history.get_rows())
      session->observe(row.to_event(model.state().scale));
    const TwoStagePolicy& policy = model.state().get_updatable_policy();
    const ScoredSlot candidate{policy.tree().item_slot(item), 0};
    const Matrix features =
        dynamic_cast<const TwoStageSession&>(*session).extract_features({&candidate, 1}, kSequencePhase);
    const std::span<const FeatureColumn> columns = policy.pipeline.get_columns(kSequencePhase);
    EXPECT_EQ(features.data[std::ranges::find(columns, "own_count", &FeatureColumn::name) - columns.begin()],
              1);
  }

  static void check_filters_and_probabilities(const Model& model) {
    const size_t item_count = model.info().items;
    Session session = start_session_after(model, {"s1-1", "s1-2"});
    const ItemIds all_ids = list_item_ids(session.recommend(1000));
    EXPECT_EQ(std::set(all_ids.begin(), all_ids.end()).size(), item_count - 2);
    EXPECT_EQ(session.recommend(1000, {.repeats = true}).size(), item_count);
    const Filter filter = model.filter({.only = ItemIds{"old-1", "s4-9", "s1-2", "staple-0"}});
    EXPECT_THAT(list_item_ids(session.recommend(10, {.filter = &filter})),
                ::testing::UnorderedElementsAre("old-1", "s4-9", "staple-0"));

    const std::unique_ptr<PolicySession> policy_session = model.state().policy->start_session();
    policy_session->observe({.item = 0, .reward = 1});
    const SlateSampler sampler(*policy_session, policy_session->unseen_items(), 5, 0.5);
    double total = 0;
    for (ItemId item = 1; item < item_count; ++item) {
      EXPECT_GT(sampler.compute_probability(item), 0);
      total += sampler.compute_probability(item);
    }
    EXPECT_NEAR(total, 1, 1e-4);
  }

  static void check_any_times_give_finite_scores(const Model& model) {
    const std::vector<std::optional<double>> times{
        std::nullopt, 0, -1, 1e300, -1e300, 1e-300, 4e9, kLogStartTime, kLogEndTime, kLogEndTime + 1};
    const ItemIds ids = list_item_ids(model.session().recommend(1000));
    for (size_t seed = 0; seed < 100; ++seed) {
      Random random(seed);
      const auto sample_time = [&] { return times[random.uniform_index(times.size())]; };
      Session session = model.session(seed);
      for (size_t step = 0; step < 8; ++step) {
        session.feedback(ids[random.uniform_index(1 + seed % ids.size())],
                         random.uniform_index(4) == 0 ? std::nullopt : std::optional(1.0), sample_time());
        const std::vector<Recommendation> list = session.recommend(
            1 + random.uniform_index(3),
            {.repeats = random.uniform_index(2) == 0, .explore = seed % 2 * 0.5, .time = sample_time()});
        ASSERT_FALSE(list.empty());
        for (const Recommendation& entry : list)
          ASSERT_TRUE(std::isfinite(entry.score) && entry.probability > 0) << "seed " << seed;
      }
    }
  }

  void check_saving_and_loading(const Model& model) const {
    model.save(directory / "model.tpgr");
    const Model loaded = Model::load(directory / "model.tpgr");
    EXPECT_TRUE(loaded.to_bytes() == model.to_bytes());
    EXPECT_EQ(recommend_after(loaded, {"s2-1", "s2-2"}), recommend_after(model, {"s2-1", "s2-2"}));
  }

  static void check_damaged_sections_are_rejected(const Model& model) {
    const Sections intact(model.to_bytes());
    const auto expect_rejection = [](const Sections& file, const std::string& label) {
      EXPECT_THAT([&] { Model::from_bytes(file.to_bytes()); }, ThrowsInputError("damaged")) << label;
    };
    constexpr auto kNanBits = std::bit_cast<std::uint32_t>(NAN);
    const std::string prefix = "default.index.sequence.";
    for (const auto& [section, value] : std::vector<std::pair<std::string, std::uint32_t>>{
             {"activity.counts", kNanBits},
             {"activity.half_life", 0},
             {"activity.trending_rows", 1'000'000},
             {"transitions.edges", 1'000'000},
             {"network.parameters", kNanBits},
             {"embeddings", kNanBits},
             {"time_scale", std::bit_cast<std::uint32_t>(-1.0F)},
             {"time_scale", std::bit_cast<std::uint32_t>(HUGE_VALF)}}) {
      Sections file = intact;
      std::memcpy(file.contents.at(prefix + section).data(), &value, sizeof value);
      expect_rejection(file, section);
    }
    for (const char* section : {"activity.counts", "activity.totals", "transitions.starts",
                                "network.parameters", "embeddings", "nodes.parameters.values"}) {
      Sections file = intact;
      file.contents.at(prefix + section).clear();
      expect_rejection(file, section);
    }
    for (const char* parts : {"", "trends", "trends,repeats,transitions,sequence-tree"}) {
      Sections file = intact;
      file.contents.at("default.chooser.sequence_parts") = parts;
      expect_rejection(file, parts);
    }
  }

  void check_catalog_edits(const Model& model) const {
    const Model edited = Model::from_bytes(update(model, {.add = directory.write("add.txt", "added\n"),
                                                          .remove = directory.write("remove.txt", "s1-4\n")})
                                               .model.to_bytes());
    check_latest_items_change_ranking(edited);
    const ItemIds ids = list_item_ids(start_session_after(edited, {"s1-2", "s1-3"}).recommend(1000));
    EXPECT_THAT(ids, ::testing::Contains("added"));
    EXPECT_THAT(ids, ::testing::Not(::testing::Contains("s1-4")));
    EXPECT_LT(find_rank(recommend_after(edited, {"added", "s2-2", "s2-3"}), "s2-4"), 3);
  }

  /// `updated` has learned from recent events in which "s4-0" is by far the most frequent item.
  static void check_refreshed_model(const Model& model, const Model& updated) {
    const ItemIndex& index = updated.state().get_updatable_policy().index;
    const ItemId trending_item = index.tree.leaves()[index.sequence.activity.trending_rows[0]];
    EXPECT_EQ(updated.state().catalog.ids[trending_item], "s4-0");
    EXPECT_GT(index.sequence.latest_time, get_sequence_index(model).latest_time);
    EXPECT_LT(find_rank(recommend_after(updated, {}), "s4-0"), find_rank(recommend_after(model, {}), "s4-0"));
    EXPECT_TRUE(Model::from_bytes(updated.to_bytes()).has_item("s4-0"));
    EXPECT_TRUE(index.sequence.has_encoder());
    EXPECT_FALSE(have_equal_encoders(model, updated));
  }

  void check_update_with_data(const Model& model) const {
    SCOPED_TRACE("update with data");
    std::string log = "user,item,timestamp\n";
    for (size_t user = 0; user < 100; ++user) {
      const std::int64_t time = kLogEndTime + 100 * user;
      log += fmt::format("v{0},s4-0,{1}\nv{0},s2-{2},{3}\n", user, time, user % 16, time + 10);
    }
    check_refreshed_model(model, update(model, {.data = directory.write("new.csv", log)}).model);
  }

  void check_live_learning(const Model& model) const {
    SCOPED_TRACE("live learning");
    std::string log = "session,decision,item,reward,propensity,timestamp\n";
    for (size_t user = 0; user < 100; ++user) {
      const std::int64_t time = kLogEndTime + 100 * user;
      log += fmt::format("v{0},a{0},s4-0,1,0.1,{1}\nv{0},b{0},s2-{2},1,0.1,{3}\n", user, time, user % 16,
                         time + 10);
    }
    const Model updated = update(model, {.log = directory.write("decisions.csv", log)}).model;
    check_refreshed_model(model, updated);
    // A later log that lags behind the live traffic must still count as new.
    EXPECT_EQ(get_sequence_index(updated).latest_log_time, get_sequence_index(model).latest_log_time);
  }

  /// `expected` was trained on `log` with one thread and without interruption.
  void check_resuming_with_two_threads(const std::string& log, const Model& expected) const {
    std::string stage;
    size_t poll_count = 0;
    const Callbacks stop_in_encoder_stage{
        .progress = [&](const Progress& progress) { stage = progress.stage; },
        .should_stop =
            [&] { return (poll_count > 0 || stage.starts_with("sequence encoder")) && ++poll_count > 5; }};
    EXPECT_EQ(train_on(log, 2, stop_in_encoder_stage, directory / "checkpoint").stopped, "interrupted");
    const TrainResult resumed = train_on(log, 2, {}, directory / "checkpoint");
    EXPECT_TRUE(resumed.resumed);
    EXPECT_TRUE(resumed.model.to_bytes() == expected.to_bytes());
  }

  TemporaryDirectory directory;
};

TEST_F(SequenceModel, LearnsOrderTrendsAndRepeatsAndSupportsEveryOperation) {
  const std::string log = make_purchase_log(kUserCount);
  const Model model = train_on(log, 1).model;
  ASSERT_TRUE(get_sequence_index(model).has_transitions());
  ASSERT_TRUE(get_sequence_index(model).has_encoder());
  check_latest_items_change_ranking(model);
  check_trends_and_repeats(model);
  check_skips_lower_a_repeat(model);
  check_a_like_after_a_skip_counts_once(model);
  check_filters_and_probabilities(model);
  check_any_times_give_finite_scores(model);
  check_saving_and_loading(model);
  check_damaged_sections_are_rejected(model);
  check_catalog_edits(model);
  check_update_with_data(model);
  check_live_learning(model);
  check_resuming_with_two_threads(log, model);
}

TEST_F(SequenceModel, SkippedImpressionsLowerAnItem) {
  // Both kinds of item get equally many clicks, but a "skipped" item needs five times the impressions.
  Random random(2);
  std::string log = "user,item,click,timestamp\n";
  for (size_t user = 0; user < 300; ++user) {
    for (size_t step = 0; step < 24; ++step) {
      const bool is_skipped = random.uniform_index(6) > 0;
      log += fmt::format("u{},{}-{},{:d},{}\n", user, is_skipped ? "skipped" : "clicked",
                         random.uniform_index(30), random.uniform() < (is_skipped ? 0.16F : 0.8F),
                         kLogStartTime + 1000 * user + step);
    }
  }
  const Model model = train_on(log).model;
  ASSERT_FALSE(get_sequence_index(model).empty());
  EXPECT_FALSE(get_sequence_index(model).has_encoder());
  EXPECT_THAT(recommend_after(model, {}),
              ::testing::Contains(::testing::StartsWith("clicked")).Times(::testing::Ge(15)));
}

TEST_F(SequenceModel, ALogWithRandomTimesGivesNoSequenceParts) {
  Random random(3);
  std::string log = "user,item,timestamp\n";
  for (size_t user = 0; user < kUserCount; ++user) {
    for (size_t item = 0; item < 16; ++item) {
      if (random.uniform_index(4) > 0)
        log += fmt::format("u{},s{}-{},{}\n", user, user % 5, item,
                           kLogStartTime + random.uniform_index(kLogDuration));
    }
  }
  const Model model = train_on(log).model;
  EXPECT_TRUE(get_sequence_index(model).empty());
  EXPECT_FALSE(model.state().get_updatable_policy().ranking_stage.has_sequence_ranker());
}

}  // namespace
}  // namespace tpgr::testing
