#include "decision_log/decision_table.h"
#include "large_catalog.h"
#include "policy/user_state.h"
#include "service/slate_generator.h"
#include "support/replica.h"

namespace tpgr::testing {
namespace {

class SessionReplay : public LargeCatalogTest {
 protected:
  static std::vector<ItemFeedback> make_history(size_t row_count) {
    Random random(2);
    std::vector<ItemFeedback> history;
    history.reserve(row_count);
    for (size_t index = 0; index < row_count; ++index)
      history.push_back({get_item_id(index * 7 % kItemCount), 1 + random.uniform_index(5)});
    return history;
  }

  static void expect_fresh_list(const Model& tested_model, std::span<const ItemFeedback> history,
                                std::span<const Recommendation> list) {
    Session fresh = tested_model.session();
    for (const ItemFeedback& row : history) fresh.feedback(row.item, row.rating);
    ASSERT_EQ(list.size(), 10);
    for (size_t rank = 0; const Recommendation& expected : fresh.recommend(10)) {
      EXPECT_EQ(list[rank].item, expected.item);
      EXPECT_EQ(list[rank++].score, expected.score);
    }
  }
};

TEST_F(SessionReplay, CorrectionsAtAnyDistanceGiveTheListOfAFreshSession) {
  for (const Model& tested : {model, Model::load(train_model_file("paper"))}) {
    std::vector<ItemFeedback> history = make_history(1000);
    Session session = tested.session();
    Random random(3);
    for (size_t size = 1; size <= history.size(); ++size) {
      session.feedback(history[size - 1].item, history[size - 1].rating);
      if (size % 17 != 0) continue;
      const size_t max_distance = std::min<size_t>(size, 4 << random.uniform_index(9));
      ItemFeedback& corrected = history[size - 1 - random.uniform_index(max_distance)];
      corrected.rating = 1 + random.uniform_index(5);
      session.feedback(corrected.item, corrected.rating);
      expect_fresh_list(tested, std::span(history).first(size), session.recommend(10));
    }
  }
}

TEST_F(SessionReplay, LateFeedbackReplaysOnlyAShortTail) {
  Session session = model.session();
  UserState& state = session.get_state();
  for (ItemId item = 0; item < 1000; ++item) {
    state.add_feedback(item, NAN);
    if (item % 10 != 9) continue;
    if (item > 20) state.add_feedback(item - 20, 5);
    ASSERT_TRUE(state.apply_rows(80)) << item;
  }
}

TEST_F(SessionReplay, SnapshotsAreCountedAndExistOnlyAfterACorrection) {
  Session session = model.session();
  for (const ItemFeedback& row : make_history(1000)) session.feedback(row.item, row.rating);
  const size_t bytes_without_snapshots = session.get_state().estimate_bytes();
  session.feedback(get_item_id(0), 2.5);
  session.recommend(1);
  EXPECT_GT(session.get_state().estimate_bytes(), 2 * bytes_without_snapshots);
}

TEST_F(SessionReplay, ALongReplayIsSplitIntoSlices) {
  std::vector<ItemFeedback> history = make_history(1000);
  server::SlateGenerator generator(models, 1);
  server::CachedStream cached;
  const auto expect_sliced_replay = [&](server::RecommendRequest request) {
    server::SlateTask task{std::move(request)};
    size_t slice_count = 1;
    while (!generator.replay_slice(task, cached)) ++slice_count;
    EXPECT_EQ(slice_count, ceil_div(history.size(), server::SlateGenerator::kMaxSliceRows));
    expect_fresh_list(models.get_current()->model, history, generator.generate_slate(task, cached, {}).items);
  };

  expect_sliced_replay({{.history = history}});
  for (const ItemFeedback& row : history) cached.state.apply_record({Record::kEvent, row.item, row});
  expect_sliced_replay({});  // A cache miss.
  history[0].rating = 2.5;
  cached.state.apply_record({Record::kEvent, "correction", history[0]});
  expect_sliced_replay({});
  models.exchange({server::load_model_file(train_model_file("paper"))});
  expect_sliced_replay({});
}

TEST_F(SessionReplay, OtherSessionsAreServedDuringALongReplay) {
  std::vector<ItemFeedback> history = make_history(1000);
  std::vector<server::BatchCall> events;
  events.reserve(history.size());
  for (const ItemFeedback& row : history) events.emplace_back(server::EventRequest{row.item, "long", row});
  Replica replica(*journal, models, 0);  // Every request is a cache miss.
  replica.send(&server::Service::run_batch, events);

  // The event must wait for the suspended recommend call before it.
  const std::vector<server::BatchCall> calls{server::RecommendRequest{{}, "long"},
                                             server::EventRequest{"late", "long", {history[0].item, 2.5}}};
  const auto responses = replica.wait_for<server::BatchResponses>([&](const auto& callback) {
    replica.service.run_batch(calls, callback);
    replica.send(&server::Service::recommend, server::RecommendRequest{{}, "short"});
  });
  expect_fresh_list(model, history, std::get<server::RecommendResponse>(responses[0]).items);
  const DecisionLog log = DecisionLog::read(directory / "state", model, {.wait = 0});
  ASSERT_EQ(log.logged().decisions.size(), 2);
  EXPECT_EQ(log.logged().decisions[0].appended_count, 0);  // The short session's decision was logged first.
  EXPECT_EQ(log.logged().decisions[1].appended_count, history.size());
}

}  // namespace
}  // namespace tpgr::testing
