#include <future>

#include "decision_log/replay.h"
#include "model/model_state.h"
#include "policy/user_state.h"
#include "support/planted.h"
#include "support/replica.h"
#include "support/temporary_directory.h"
#include "tpgr/tpgr.h"

namespace tpgr::testing {
namespace {

using ScoredIds = std::vector<std::pair<std::string, float>>;

ScoredIds to_scored_ids(std::span<const Recommendation> list) {
  ScoredIds scored;
  for (const Recommendation& entry : list) scored.emplace_back(entry.item, entry.score);
  return scored;
}

/// Formats each event as "item=reward@time", with the suffix "r" for a repeat.
std::string format_events(std::span<const Event> events) {
  std::string text;
  for (const Event& event : events)
    text += fmt::format("{}={}@{}{} ", event.item, event.reward.value_or(NAN), event.time,
                        event.is_repeat ? "r" : "");
  return text;
}

/// Records the events that reach `observe`.
class RecordingSession final : public PolicySession {
 public:
  using PolicySession::PolicySession;
  std::unique_ptr<PolicySession> clone() const override { return std::make_unique<RecordingSession>(*this); }
  void compute_logits(NodeId /*node*/, std::span<float> /*logits*/) const override {}
  void score_candidates(const Eligibility& /*eligible*/, size_t /*k*/,
                        std::vector<ScoredSlot>& candidates) const override {
    candidates.clear();
  }

  std::vector<Event> events;

 private:
  void reset_state() override { events.clear(); }
  void update_state(const Event& event) override { events.push_back(event); }
  void observe_repeat(const Event& event) override { events.push_back(event); }
};

class RecordingPolicy final : public Policy {
 public:
  explicit RecordingPolicy(const Tree& tree) : tree_(tree) {}
  const Tree& tree() const override { return tree_; }
  std::unique_ptr<PolicySession> start_session() const override {
    return std::make_unique<RecordingSession>(tree_);
  }
  void save(ArchiveWriter& /*archive*/) const override {}

 private:
  const Tree& tree_;
};

std::string format_recording(const PolicySession& session) {
  return fmt::format("{}for {}", format_events(dynamic_cast<const RecordingSession&>(session).events),
                     session.request_time());
}

class RepeatedFeedback : public ::testing::TestWithParam<const char*> {
 protected:
  static constexpr size_t kListLength = 5;

  Model train_model() const {
    TrainOptions options;
    options.beam = 2;
    options.rounds = options.episodes = 1;
    const auto log = directory.write("log.csv", make_planted_log(30, 6, 20));
    train(Data::read(log, {.feedback = GetParam()}), options).model.save(directory / "model.tpgr");
    return Model::load(directory / "model.tpgr");
  }

  ScoredIds recommend_from_file(const std::vector<ItemFeedback>& rows) const {
    std::string text = "user,item,rating\n";
    for (const ItemFeedback& row : rows)
      text += fmt::format("u,{},{}\n", row.item, row.rating ? fmt::to_string(*row.rating) : "");
    ScoredIds list;
    model.recommend(
        {.k = kListLength, .history = directory.write("history.csv", text)}, {},
        [&](std::string_view, std::span<const Recommendation> items) { list = to_scored_ids(items); });
    return list;
  }

  /// Returns the model's list for each decision of the log's only session.
  std::vector<ScoredIds> replay_lists(const DecisionLog& log) const {
    std::vector<ScoredIds> lists;
    const ModelState& state = model.state();
    const LogReplay replay({*state.policy, state.catalog, state.scale}, log.logged(), {});
    replay.replay_session(0, *state.policy->start_session(), [&](const DecisionContext& context) {
      lists.push_back(to_scored_ids(model.state().recommend(context.session, kListLength, {}, Random(0))));
    });
    return lists;
  }

  TemporaryDirectory directory;
  Model model = train_model();
};

TEST_P(RepeatedFeedback, SessionHistoryFileServiceAndLogReadersAgree) {
  const server::ModelHolder models(directory / "model.tpgr");
  const auto journal = open_sqlite_journal(directory / "state", std::chrono::hours(1));
  // Readers skip a decision with probability 1, so the service explores; its scores are compared.
  Replica replica(*journal, models, 1 << 30, 1e-9);
  // On a served decision, 0 withdraws a like, which has no counterpart in a session or a file.
  const bool allows_zero = std::string_view(GetParam()) == "counts";
  Random random(11);
  Session session = model.session();
  std::vector<ItemFeedback> rows;
  std::vector<server::FeedbackRequest> impressions;
  std::vector<ScoredIds> expected;
  for (int step = 0; step < 15; ++step) {
    expected.push_back(to_scored_ids(session.recommend(kListLength)));
    const server::RecommendResponse slate =
        replica.send(&server::Service::recommend, server::RecommendRequest{{.k = kListLength}, "u"});
    ASSERT_EQ(to_scored_ids(slate.items), expected.back()) << step;
    if (step > 0) {
      ASSERT_EQ(recommend_from_file(rows), expected.back()) << step;
    }
    for (const Recommendation& entry : slate.items) {
      session.feedback(entry.item, {});
      impressions.push_back({slate.decision, rows.emplace_back(std::string(entry.item))});
    }
    for (int repeat = 0; repeat < 8; ++repeat) {
      server::FeedbackRequest request = impressions[random.uniform_index(impressions.size())];
      if (const size_t value = random.uniform_index(6); value > 0)
        request.feedback.rating = value - (allows_zero ? 1 : 0);
      request.id = fmt::format("{}-{}", step, repeat);
      for (const bool is_first : {true, false})
        ASSERT_EQ(replica.send(&server::Service::add_feedback, request).changed, is_first);
      session.feedback(request.feedback.item, request.feedback.rating);
      rows.push_back(request.feedback);
    }
  }

  EXPECT_EQ(replay_lists(DecisionLog::read(directory / "state", model, {.wait = 0})), expected);
  save_log(directory / "state", {.wait = 0}, directory / "export.csv");
  EXPECT_EQ(replay_lists(DecisionLog::read(directory / "export.csv", model)), expected);
}

TEST_P(RepeatedFeedback, TheServiceAndTheLogGiveThePolicyTheSameEventsAndRequestTime) {
  const auto journal = open_sqlite_journal(directory / "state", std::chrono::hours(1));
  const ModelState& state = model.state();
  const RecordingPolicy policy(state.policy->tree());
  const server::ModelHolder models(directory / "model.tpgr");
  Replica replica(*journal, models, 1 << 30, 0.5);
  server::RecommendRequest request{{.k = 2, .filter = {.only = {{"g0-0", "g0-1", "g0-2"}}}, .repeats = true},
                                   "u"};
  const auto get_time = [](size_t step) {
    return step % 2 == 0 ? std::nullopt : std::optional(1000.25 - step);
  };
  for (size_t step = 0; step < 6; ++step) {
    replica.send(
        &server::Service::add_event,
        server::EventRequest{std::to_string(step), "u", {"g0-1", 1 + step % 5, false, get_time(step)}});
    request.time = get_time(step);
    const server::RecommendResponse slate = replica.send(&server::Service::recommend, request);
    replica.send(&server::Service::add_feedback,
                 server::FeedbackRequest{slate.decision, {std::string(slate.items[0].item), 3}});
  }

  // Rebuilds the session as a restarted server does. `replayed_count` gives it a state of its own.
  const auto slice = std::make_shared<std::promise<StreamSlice>>();
  journal->read("s:u", 0, [slice](const Result<StreamSlice>& result) { slice->set_value(*result); });
  const StreamSlice stream = slice->get_future().get();
  server::SlateGenerator generator(models, 1);
  server::CachedStream cached{.replayed_count = 1000};
  std::vector<std::string> expected;
  for (const std::string& json : stream.records) {
    if (decode_record(json).kind == Record::kDecision) {
      server::SlateTask task{request};
      task.request.time = get_time(expected.size());
      ASSERT_TRUE(generator.replay_slice(task, cached));
      generator.generate_slate(task, cached, {});
      UserState& served = cached.model_state->session.get_state();
      UserState recorded(policy, state.scale);
      for (const auto& row : served.get_history().get_rows())
        recorded.append_row(row.item, row.value, row.time, row.was_skipped);
      recorded.set_request_time(served.get_policy_session().request_time());
      expected.push_back(format_recording(recorded.get_policy_session()));
    }
    cached.state.apply_record(decode_record(json));
  }
  EXPECT_THAT(expected.back(),
              ::testing::AllOf(::testing::HasSubstr("r "), ::testing::Not(::testing::HasSubstr("@nan")),
                               ::testing::EndsWith("for 995.25")));

  save_log(directory / "state", {.wait = 0}, directory / "export.csv");
  for (const char* name : {"state", "export.csv"}) {
    const DecisionLog log = DecisionLog::read(directory / name, model, {.wait = 0});
    std::vector<std::string> replayed;
    LogReplay({policy, state.catalog, state.scale}, log.logged(), {})
        .replay_session(0, *policy.start_session(), [&](const DecisionContext& context) {
          replayed.push_back(format_recording(context.session));
          EXPECT_GT(context.slate[0].time, 1e9);
        });
    EXPECT_EQ(replayed, expected) << name;
  }
}

TEST(FeedbackHistory, KeepsRepeatsWithTheirOwnValuesAndTimes) {
  struct Feedback {
    double value;
    double time = kNoTime;
    bool is_correction = false;
  };
  const auto format_rows = [](FeedbackKind kind, const std::vector<Feedback>& sequence) {
    const RewardScale scale{kind};
    FeedbackHistory history(scale);
    for (const auto [value, time, is_correction] : sequence) history.add(7, value, is_correction, time);
    std::string text;
    for (const auto& row : history.get_rows())
      text += fmt::format("{}@{}{} ", row.value, row.time, row.is_repeat ? "r" : "");
    return text;
  };
  EXPECT_EQ(format_rows(FeedbackKind::kRatings, {{2, 1}, {NAN, 2}, {5, 3}}), "5@1 nan@2r ");
  EXPECT_EQ(format_rows(FeedbackKind::kLikes, {{1, 1}, {0, 2}, {1, 3}}), "1@1 nan@2r 1@3r ");
  EXPECT_EQ(format_rows(FeedbackKind::kLikes, {{1, 1}, {1, 2}, {0, 3, true}}), "0@1 0@2r ");
  EXPECT_EQ(format_rows(FeedbackKind::kCounts, {{NAN, 1}, {NAN, 2}, {2, 3, true}, {3, 4, true}}),
            "5@1 5@2r ");
  EXPECT_EQ(format_rows(FeedbackKind::kCounts, {{NAN}, {2}, {NAN}, {3}, {4}}), "9@nan 3@nanr 4@nanr ");
  EXPECT_EQ(format_rows(FeedbackKind::kEvents, {{NAN, 1}, {1, 2}, {0.5, 3}}), "1@1 1@2r 0.5@3r ");
}

INSTANTIATE_TEST_SUITE_P(Kinds, RepeatedFeedback, ::testing::Values("ratings", "likes", "counts"));

}  // namespace
}  // namespace tpgr::testing
