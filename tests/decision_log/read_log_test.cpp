#include <fmt/ranges.h>

#include <set>

#include "decision_log/readers/log_window_reader.h"
#include "decision_log/replay.h"
#include "model/model_state.h"
#include "policy/exploration.h"
#include "store/sqlite/connection.h"
#include "support/planted.h"
#include "support/redis_server.h"
#include "support/replica.h"
#include "tpgr/tpgr.h"

namespace tpgr::testing {
namespace {

using server::Service;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

Model train_small_model(const TemporaryDirectory& directory, const std::string& feedback = "ratings") {
  TrainOptions options;
  options.beam = 2;
  options.rounds = options.episodes = 1;
  std::string items = "item,title,parity\n";
  for (int item = 0; item < 120; ++item)
    items += fmt::format("g{}-{},t,p{}\n", item / 20, item % 20, item % 2);
  const Data data = Data::read(directory.write("log.csv", make_planted_log(30, 6, 20)),
                               {.feedback = feedback}, directory.write("items.csv", items + "=a(1),t,p0\n"));
  return train(data, options).model;
}

/// Formats each decision as "history > slate".
std::vector<std::string> format_decisions(const DecisionLog& decision_log, bool includes_times = false) {
  const DecisionTable& log = decision_log.logged();
  std::vector<std::string> lines;
  std::vector<std::string> history;
  for (const LoggedDecision& decision : log.decisions) {
    history.resize(decision.retained_count);
    for (const LoggedInteraction row :
         log.interactions.slice(decision.first_interaction, decision.appended_count))
      history.push_back(fmt::format("{}={}{}{}", log.items[row.item], row.value, row.is_repeat ? "r" : "",
                                    includes_times ? fmt::format(":{}", row.time) : ""));
    std::string line = fmt::format("{} >", fmt::join(history, " "));
    for (const LoggedImpression impression :
         log.impressions.slice(decision.first_impression, decision.impression_count))
      line += fmt::format(" {}={}@{}", log.items[impression.item], impression.value, impression.probability);
    if (includes_times) line += fmt::format(" at {} for {}", decision.event_time, decision.request_time);
    lines.push_back(line + (decision.is_pending() ? " waiting" : ""));
  }
  return lines;
}

/// Sends every kind of request and feedback. Returns the impression count.
size_t send_traffic(Replica& replica) {
  Random random(3);
  const auto sample_item = [&] {
    return fmt::format("g{}-{}", random.uniform_index(6), random.uniform_index(20));
  };
  const auto sample_rating = [&] {
    return random.uniform_index(4) == 0 ? std::nullopt : std::optional(1.0 + random.uniform_index(5));
  };
  const auto sample_time = [&] {
    return random.uniform_index(2) == 0 ? std::nullopt : std::optional(1.7e9 + 1e6 * random.uniform());
  };
  std::vector<std::pair<std::string, std::string>> impressions;
  for (int step = 0; step < 500; ++step) {
    const std::string session = fmt::format("=user({})", random.uniform_index(8));
    if (step % 10 == 9) {
      replica.send(
          &Service::add_event,
          server::EventRequest{
              std::to_string(step), session, {sample_item(), sample_rating(), false, sample_time()}});
    } else if (step % 50 == 7) {
      replica.wait_for<server::WriteResponse>([&](const auto& done) {
        replica.service.set_hidden(fmt::format("g1-{}", step % 3), step % 4 > 1, done);
      });
    } else if (!impressions.empty() && random.uniform_index(3) > 0) {
      const auto& [decision, item] =
          impressions[impressions.size() - 1 -
                      random.uniform_index(std::min<size_t>(impressions.size(), step % 2 == 0 ? 3 : 60))];
      replica.send(&Service::add_feedback, server::FeedbackRequest{decision, {item, sample_rating()}});
    } else {
      const bool is_anonymous = random.uniform_index(6) == 0;
      server::RecommendRequest request{{.k = 1 + random.uniform_index(3)}, is_anonymous ? "" : session};
      request.time = sample_time();
      request.repeats = random.uniform_index(6) == 0;
      if (random.uniform_index(6) == 0)
        request.history = {
            {"g0-1", 2}, {sample_item(), sample_rating(), false, sample_time()}, {"gone", 1}, {"g0-1", 3}};
      if (random.uniform_index(6) == 0) request.filter.exclude = {sample_item(), "gone"};
      if (random.uniform_index(6) == 0) request.filter.where = {"parity=p0"};
      if (random.uniform_index(8) == 0)
        request.filter.only = {sample_item(), sample_item(), sample_item(), "=a(1)"};
      const server::RecommendResponse slate = replica.send(&Service::recommend, request);
      for (const Recommendation& entry : slate.items) impressions.emplace_back(slate.decision, entry.item);
    }
  }
  return impressions.size();
}

void expect_logged_probabilities(const Model& model, const DecisionLog& log, size_t impression_count) {
  const LogReplay replay({*model.state().policy, model.state().catalog, model.state().scale}, log.logged(),
                         {});
  EXPECT_EQ(replay.counts().used + replay.counts().unexplored, impression_count);
  const auto session = model.state().policy->start_session();
  size_t checked_count = 0;
  for (size_t session_index = 0; session_index < log.logged().session_count(); ++session_index) {
    replay.replay_session(session_index, *session, [&](const DecisionContext& context) {
      SlateSampler sampler(context.session, context.eligible, context.slate.size(), 0.5);
      for (const LoggedStep& step : context.slate) {
        EXPECT_NEAR(sampler.compute_probability(step.item), step.probability, 1e-5 * step.probability);
        sampler.advance(step.item);
        ++checked_count;
      }
    });
  }
  EXPECT_GE(checked_count, replay.counts().used);
}

void check_state(const std::string& state, Journal& journal, const std::string& feedback) {
  const TemporaryDirectory directory;
  const Model model = train_small_model(directory, feedback);
  model.save(directory / "model.tpgr");
  const server::ModelHolder models(directory / "model.tpgr");
  Replica replica(journal, models, 1 << 30, 0.5);
  const size_t impression_count = send_traffic(replica);
  const DecisionLog log = DecisionLog::read(state, model, {.wait = 0});
  expect_logged_probabilities(model, log, impression_count);

  save_log(state, {.wait = 0}, directory / "export.csv");
  const DecisionLog exported = DecisionLog::read(directory / "export.csv", model);
  EXPECT_EQ(format_decisions(exported, true), format_decisions(log, true));
  expect_logged_probabilities(model, exported, impression_count);

  const double middle = log.logged().decisions[log.logged().decisions.size() / 2].finalized_at;
  std::multiset<std::string> halves;
  for (const LogOptions& window : {LogOptions{0, 1, middle}, LogOptions{0, middle}})
    std::ranges::copy(format_decisions(DecisionLog::read(state, model, window)),
                      std::inserter(halves, halves.end()));
  EXPECT_THAT(halves, ::testing::UnorderedElementsAreArray(format_decisions(log)));
}

TEST(StateLog, ReplayingSqliteGivesTheLoggedProbabilities) {
  const TemporaryDirectory directory;
  check_state(directory / "a?b", *open_sqlite_journal(directory / "a?b", std::chrono::hours(1)), "ratings");
}

TEST(StateLog, ReplayingRedisGivesTheLoggedProbabilities) {
  const RedisServer redis("appendfsync no");
  const std::string url = redis.url() + "?durability=unchecked";
  check_state(url, *open_redis_journal(url, std::chrono::hours(1)), "counts");
}

/// A state with chosen record times. Each decision shows g0-0, and logs its id as the probability.
class SyntheticState {
 public:
  SyntheticState() { db_.execute("BEGIN"); }
  void add(double seconds, const std::string& stream, int id, const char* rating = nullptr,
           int position = 0) {
    const std::string fields = rating != nullptr
                                   ? fmt::format(R"("feedback","item":"g0-0","rating":{})", rating)
                                   : fmt::format(R"("decision","items":["g0-0"],"probabilities":[{}])", id);
    insert_.run(std::llround(seconds * 1e6), stream, position,
                fmt::format(R"({{"id":"{:x}","type":{}}})", id, fields));
  }
  Source finish() {
    db_.execute(
        "INSERT INTO places SELECT list, time FROM records WHERE time <= 1020e6; UPDATE progress SET "
        "placed_to = 1020e6; COMMIT");
    return directory.path();
  }
  TemporaryDirectory directory;

 private:
  std::filesystem::path create_database() const {
    open_sqlite_journal(directory.path(), std::chrono::hours(1));
    return directory / "state.db";
  }
  sqlite::Connection db_{create_database()};
  sqlite::Statement insert_{db_, "INSERT INTO records VALUES (?, ?, ?, ?)"};
};

TEST(StateLog, FinalizesOnTimeoutNextDecisionOrHighResponseRate) {
  SyntheticState state;
  state.add(1000, "d:1", 1);
  state.add(1001, "d:1", 1, "null");
  state.add(1002, "s:a", 2, nullptr, 7);
  state.add(1003, "s:a", 3);
  state.add(1004, "s:a", 3, "77");
  const Model model = train_small_model(state.directory);
  const DecisionLog log = DecisionLog::read(state.finish(), model, {.wait = 50});
  std::vector<double> finalized_at;
  for (const LoggedDecision& decision : log.logged().decisions) finalized_at.push_back(decision.finalized_at);
  EXPECT_THAT(finalized_at, ElementsAre(1001, 1003, 1053));
  EXPECT_THAT(log.logged().notes,
              ElementsAre(HasSubstr("start has expired"), HasSubstr("off the model's scale: 1")));
}

/// Writes one decision per millisecond from time 1000. Half of those with ids in [first_low_response,
/// last_low_response] get no feedback.
Source write_busy_state(SyntheticState& state, int first_low_response, int last_low_response) {
  Random random(5);
  for (int id = 1; id <= 30'000; ++id) {
    const double time = 1000 + id / 1000.0;
    const std::string stream =
        id % 3 == 0 ? fmt::format("s:{}", random.uniform_index(3000)) : fmt::format("d:{}", id);
    state.add(time, stream, id);
    if (id < first_low_response || id > last_low_response || random.uniform_index(2) == 0)
      state.add(time + 0.0005, stream, id, "4");
  }
  return state.finish();
}

/// Returns each decision's finalization time, and its probability, which identifies it.
std::vector<std::pair<double, double>> get_finalization_times(const DecisionLog& log) {
  std::vector<std::pair<double, double>> found;
  for (const LoggedDecision& decision : log.logged().decisions)
    found.emplace_back(decision.finalized_at,
                       log.logged().impressions[decision.first_impression].probability);
  std::ranges::sort(found);
  return found;
}

TEST(StateLog, ConsecutiveWindowsContainEachDecisionOnce) {
  SyntheticState state;
  const Model model = train_small_model(state.directory);
  const Source source = write_busy_state(state, 12'000, 15'000);
  std::vector<std::pair<double, double>> joined;
  for (int since = 997; since < 1045; since += 6) {
    std::ranges::copy(
        get_finalization_times(DecisionLog::read(source, model, {12, 1.0 * since, since + 6.0})),
        std::back_inserter(joined));
  }
  EXPECT_EQ(joined.size(), 30'000);
  EXPECT_TRUE(joined == get_finalization_times(DecisionLog::read(source, model, {12})));
}

TEST(StateLog, WindowReaderMatchesAFullRead) {
  SyntheticState state;
  const Model model = train_small_model(state.directory);
  const Source source = write_busy_state(state, 2000, 16'000);
  // The longer wait spans more than 10,000 decisions, and is shorter than the low-response interval.
  for (const double wait : {3, 15}) {
    const auto all_times = get_finalization_times(DecisionLog::read(source, model, {wait}));
    LogWindowReader windows(source.name());
    Random random(6);
    for (double until = 1000; until < 1034;) {
      // The learner rereads earlier windows once it has counted enough impressions.
      const double since = until - (random.uniform_index(4) == 0 ? 4 * random.uniform() : 0);
      until += 0.1 + 3 * random.uniform();
      auto expected = all_times;
      std::erase_if(expected, [&](const auto& each) { return each.first <= since || each.first > until; });
      const DecisionLog window(
          std::make_shared<const DecisionTable>(windows.read(model.state().scale, {wait, since, until})));
      EXPECT_TRUE(get_finalization_times(window) == expected)
          << since << " to " << until << " with a wait of " << wait;
    }
  }
}

TEST(TableLog, SortsSlatesKeepsInvalidProbabilitiesAndRejectsBadRows) {
  const TemporaryDirectory directory;
  const Model model = train_small_model(directory);
  const auto read_table = [&](std::string_view text, const ReadOptions& options = {}) {
    return format_decisions(DecisionLog::read(directory.write("t.csv", text), model, {}, options));
  };
  EXPECT_THAT(read_table("user,decision,position,time,item,rating,pscore,waiting\n"
                         "u,y,1,20,c,,0,1\nu,x,2,10,b,,,0\nu,x,1,10,a,5,0.123456789012,0\n"),
              ElementsAre(" > a=5@0.123456789012 b=nan@nan", "a=5 b=nan > c=nan@0 waiting"));
  EXPECT_THAT(read_table("x;y;z\na;0,5;4\nb;oops;1\nc;2;1\n",
                         {.columns = "item=x,propensity=2,value=z", .skip_bad_rows = true}),
              ElementsAre(" > a=4@0.5", " > c=1@2"));
  EXPECT_THAT([&] { read_table("item,rating\na,1\n"); }, ThrowsInputError("no propensity column"));
  EXPECT_THAT([&] { read_table("item,rating,prob\na,1,half\n"); },
              ThrowsInputError("t.csv:2: propensity \"half\""));
  EXPECT_THAT([&] { read_table("item,click,prob\na,0,0.5\n"); }, ThrowsInputError("outside the scale"));
  EXPECT_THAT([&] { read_table("decision,item,rating,prob\nx,a,1,0.5\nx,a,1,0.5\n"); },
              ThrowsInputError("occurs twice"));
  EXPECT_THAT([&] { DecisionLog::read(directory.path(), model); }, ThrowsInputError("no state.db"));

  const std::vector<std::int32_t> items{7, 8};
  const std::vector<double> numbers{0.1, NAN};
  const std::vector<double> ratings{NAN, 2};
  const Source frame(
      "log",
      {{"item", {std::span(items)}}, {"propensity", {std::span(numbers)}}, {"reward", {std::span(ratings)}}});
  EXPECT_THAT(format_decisions(DecisionLog::read(frame, model)), ElementsAre(" > 7=nan@0.1", " > 8=2@nan"));
}

TEST(TableLog, ARowIsOneEventAtTheTimeOfItsDecision) {
  const TemporaryDirectory directory;
  const auto path = directory.write(
      "t.csv", "user,time,item,click,pscore\nu,10,a,1,0.5\nu,20,a,0,0.5\nu,30,a,1,0.5\nu,40,b,0,0.5\n");
  const DecisionLog log = DecisionLog::read(path, train_small_model(directory, "likes"));
  EXPECT_EQ(format_decisions(log, true).back(), "a=1:10 a=nanr:20 a=1r:30 > b=0@0.5 at 40 for 40");
}

}  // namespace
}  // namespace tpgr::testing
