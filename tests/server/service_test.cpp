#include "service/service.h"

#include "base/random.h"
#include "support/planted.h"
#include "support/replica.h"
#include "support/temporary_directory.h"
#include "tpgr/tpgr.h"

namespace tpgr::testing {
namespace {

using server::Service;

Model train_and_save_model(const TemporaryDirectory& directory) {
  TrainOptions options;
  options.beam = 2;
  options.rounds = options.episodes = 1;
  Model model = train(Data::read(directory.write("log.csv", make_planted_log(30, 6, 20))), options).model;
  model.save(directory / "model.tpgr");
  return model;
}

TEST(Service, SlatesMatchAFreshSessionForAnyCacheState) {
  const TemporaryDirectory directory;
  const Model model = train_and_save_model(directory);
  const server::ModelHolder models(directory / "model.tpgr");
  const auto journal = open_sqlite_journal(directory / "state", std::chrono::hours(1));
  std::array<Replica, 3> replicas{
      {{*journal, models, 1 << 30}, {*journal, models, 1 << 30}, {*journal, models, 0}}};

  std::vector<ItemFeedback> history;
  std::vector<std::string> decisions;  // One per history row.
  Random random(1);
  for (int step = 0; step < 300; ++step) {
    Replica& replica = replicas[random.uniform_index(replicas.size())];
    if (history.size() > 80) {
      ASSERT_TRUE(replica.send(&Service::erase_session, std::string("user")).changed);
      history.clear();
      decisions.clear();
    } else if (!history.empty() && random.uniform_index(2) == 0) {
      const size_t row = random.uniform_index(history.size());
      const ItemFeedback feedback{history[row].item, 1 + random.uniform_index(5)};
      if (replica.send(&Service::add_feedback, server::FeedbackRequest{decisions[row], feedback}).changed)
        history[row] = feedback;
    } else {
      Session fresh = model.session();
      for (const ItemFeedback& row : history) fresh.feedback(row.item, row.rating);
      const server::RecommendResponse response =
          replica.send(&Service::recommend, server::RecommendRequest{{.k = 3}, "user"});
      ASSERT_EQ(response.items.size(), 3);
      for (size_t rank = 0; const Recommendation& expected : fresh.recommend(3)) {
        ASSERT_EQ(response.items[rank].item, expected.item) << step;
        ASSERT_EQ(response.items[rank++].score, expected.score) << step;
        history.push_back({std::string(expected.item)});
        decisions.push_back(response.decision);
      }
    }
    ASSERT_EQ(replica.send(&Service::get_history, std::string("user")), history) << step;
  }
}

/// An SQLite journal in which the `conflicting_append`-th append conflicts and the `failing_append`-th fails.
class FaultyJournal : public Journal {
 public:
  explicit FaultyJournal(const TemporaryDirectory& directory)
      : delegate_(open_sqlite_journal(directory / "state", std::chrono::hours(1))) {}

  void append(std::vector<AppendRequest> appends, Callback<std::vector<bool>> callback) override {
    if (++append_count == conflicting_append) return callback(std::vector<bool>(appends.size()));
    if (append_count == failing_append)
      return callback(std::unexpected(Failure{FailureCause::kUnavailable, "the disk is full"}));
    delegate_->append(std::move(appends), std::move(callback));
  }
  void read(const std::string& stream, std::uint64_t from, Callback<StreamSlice> callback) override {
    delegate_->read(stream, from, std::move(callback));
  }
  void erase(std::string stream, Callback<bool> callback) override {
    delegate_->erase(std::move(stream), std::move(callback));
  }
  bool is_healthy() const override { return true; }

  int append_count = 0;
  int conflicting_append = 0;
  int failing_append = 0;

 private:
  std::unique_ptr<Journal> delegate_;
};

TEST(Service, AFailedBatchKeepsItsOrderAndItsRetryUsesOneSync) {
  const TemporaryDirectory directory;
  train_and_save_model(directory);
  const server::ModelHolder models(directory / "model.tpgr");
  FaultyJournal journal(directory);
  Replica replica(journal, models, 1 << 30);
  const server::RecommendResponse response =
      replica.send(&Service::recommend, server::RecommendRequest{{.k = 1}, "user"});
  const auto send_ratings = [&](const std::vector<double>& ratings) {
    std::vector<server::BatchCall> calls;
    calls.reserve(ratings.size());
    for (const double rating : ratings)
      calls.emplace_back(
          server::FeedbackRequest{response.decision, {std::string(response.items[0].item), rating}});
    replica.send(&Service::run_batch, calls);
    return replica.send(&Service::get_history, std::string("user")).at(0).rating;
  };

  journal.conflicting_append = journal.append_count + 1;
  journal.failing_append = journal.append_count + 2;
  EXPECT_THROW(send_ratings({4, 2}), std::bad_expected_access<Failure>);
  const int previous_append_count = journal.append_count;
  EXPECT_EQ(send_ratings({4, 2}), 2);
  EXPECT_EQ(journal.append_count, previous_append_count + 1);
}

TEST(StoredRecords, ACorruptRecordThrowsRuntimeError) {
  for (const std::string json : {"{", "[]", R"({"type":"hide","item":7})"})
    EXPECT_THROW(decode_record(json), std::runtime_error) << json;
}

}  // namespace
}  // namespace tpgr::testing
