#include <cmath>
#include <map>
#include <set>
#include <thread>

#include "evaluation/experiment_data.h"
#include "experiment/diagnostics.h"
#include "support/planted.h"
#include "support/reference_page.h"
#include "support/temporary_directory.h"
#include "tpgr/tpgr.h"

namespace tpgr::testing {
namespace {

using ::testing::Contains;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;

/// Recommends items in id order, rotated by the seed, and records its calls.
class SortedIdPolicy : public CustomPolicy {
 public:
  void fit(const TrainingRows& training_rows, std::int64_t seed) override {
    rows = training_rows;
    seeds.push_back(seed);
    std::map<std::string, std::uint32_t> by_id;
    for (const std::string& id : rows.item_ids) by_id.emplace(id, by_id.size());
    order_.clear();
    for (const auto& [id, item] : by_id) order_.push_back(item);
    std::ranges::rotate(order_, order_.begin() + seed);
  }
  void reset() override {
    threads.insert(std::this_thread::get_id());
    remaining_ = order_;
  }
  void observe(std::uint32_t item, std::optional<float> /*reward*/) override { std::erase(remaining_, item); }
  std::vector<std::uint32_t> choose(size_t k) override {
    return {remaining_.begin(), remaining_.begin() + k};
  }

  TrainingRows rows;
  std::vector<std::int64_t> seeds;
  std::set<std::thread::id> threads;

 private:
  std::vector<std::uint32_t> order_;
  std::vector<std::uint32_t> remaining_;
};

class CompareTest : public ::testing::Test {
 protected:
  Data read_log(const std::string& log) const {
    return Data::read(directory.write("log.csv", log), {.columns = "user=1,item=2"});
  }
  Data make_planted_data() const { return read_log(make_planted_log(60, 3, 12)); }
  static CompareOptions make_quick_options(std::vector<std::string> methods) {
    return {.methods = std::move(methods), .alpha = {0}, .effort = 0.001, .simulator = {.steps = 8}};
  }
  static const Figure& get_reward(const Study& study, size_t method, size_t alpha = 0) {
    return study.standings.methods.at(method).by_alpha.at(alpha).figures.at(0);
  }

  TemporaryDirectory directory;
  std::shared_ptr<SortedIdPolicy> custom_policy = std::make_shared<SortedIdPolicy>();
};

TEST_F(CompareTest, MetricsMatchAManualCalculation) {
  CompareOptions options = make_quick_options({"fixed-list"});
  options.simulator.steps = 2;
  options.alpha = {0, 0.5};
  options.seeds = 2;
  options.test =
      directory.write("test.csv", "user,item,rating\nx,a,5\nx,b,5\ny,b,1\ny,c,5\ny,new,5\nt,a,5\n");
  // The fixed list shows c, b. The custom policy shows a, b with seed 0 and b, c with seed 1.
  const Study study =
      compare(read_log("user,item,rating\nt,a,1\nt,b,4\nt,c,5\n"), options, {}, {{"own", custom_policy}});

  EXPECT_EQ(study.test_users, 2);
  EXPECT_THAT(study.notes, Contains(HasSubstr("are in the training log: 1")));
  EXPECT_THAT(study.notes, Contains(HasSubstr("lacks their item: 1")));
  EXPECT_DOUBLE_EQ(get_reward(study, 0).value.mean, (0.5 + 0) / 2);
  EXPECT_DOUBLE_EQ(get_reward(study, 0, 1).value.mean, (0.5 + 0.25) / 2);
  const Figure& figure = get_reward(study, 1);
  EXPECT_THAT(figure.by_seed, ElementsAre((1 - 0.5) / 2, (0.5 + 0) / 2));
  // Averaged over the seeds, x earns 0.75 and y -0.25, which differ from the fixed list by +0.25 and -0.25.
  constexpr double kStudentTOneDegree = 12.7062;
  EXPECT_NEAR(*figure.value.half_width, kStudentTOneDegree * 0.5, 1e-4);
  EXPECT_DOUBLE_EQ(figure.difference->mean, 0);
  EXPECT_NEAR(*figure.difference->half_width, kStudentTOneDegree * 0.25, 1e-4);
  // At alpha 0.5 the seeds earn (1.25 - 0.5) / 2 and (0.75 - 0.25) / 2.
  EXPECT_NEAR(*get_reward(study, 1, 1).seed_spread, 0.125 / std::sqrt(2), 1e-9);
}

TEST_F(CompareTest, ACustomPolicyTrainsOnEightyPercentOfUsersAndRunsOnTheCallingThread) {
  CompareOptions options = make_quick_options({"random"});
  options.alpha = {0, 0.1};
  options.seed = 3;
  options.seeds = 2;
  const Study study = compare(read_log(make_planted_log(400, 3, 12)), options, {}, {{"own", custom_policy}});
  EXPECT_EQ(study.test_users, 80);
  EXPECT_EQ(custom_policy->rows.users.back() + 1, 320);
  EXPECT_THAT(custom_policy->seeds, ElementsAre(3, 4));
  EXPECT_THAT(custom_policy->threads, ElementsAre(std::this_thread::get_id()));
  EXPECT_THAT([&] { check_study(options, {{"ease", custom_policy}}); },
              ThrowsInputError("duplicate method name"));
}

TEST_F(CompareTest, NoMethodLearnsFromHeldOutUsers) {
  // Each user likes a unique item, so any test reward means that test data leaked into training.
  std::string log = "user,item\n";
  for (int user = 0; user < 50; ++user) log += fmt::format("u{0},i{0}\n", user);
  const Study study = compare(read_log(log), make_quick_options({"fixed-list", "gaussian", "tpgr"}));
  for (size_t method = 0; method < 3; ++method) EXPECT_EQ(get_reward(study, method).value.mean, 0);
}

TEST_F(CompareTest, AnItemFileChangesNoResult) {
  std::string items = "item,title\ng1-3,Known\n";
  for (int item = 0; item < 500; ++item) items += fmt::format("new{},Unrated\n", item);
  const CompareOptions options = make_quick_options({"random", "tpgr"});
  const Study plain = compare(make_planted_data(), options);
  const Study titled =
      compare(Data::read(directory.path() / "log.csv", {}, directory.write("items.csv", items)), options);
  EXPECT_EQ(titled.checksum, plain.checksum);
  EXPECT_THAT(titled.data.notes, Contains(HasSubstr("they are not in the log: 500")));
  for (size_t method = 0; method < 2; ++method)
    EXPECT_EQ(get_reward(titled, method).value.mean, get_reward(plain, method).value.mean);
}

TEST_F(CompareTest, HeldOutUsersDoNotAffectTheTopics) {
  CompareOptions options = make_quick_options({"random"});
  options.simulator = {.kind = "tiring", .topics = 30};
  const Dataset data = make_planted_data().dataset();
  const ExperimentData before(data, options);
  const std::vector<UserId> training_users = before.split.get_non_holdout_users();
  Dataset changed = data;
  CsrMatrix& rows = changed.interactions;
  for (UserId user = 0; user < rows.row_count(); ++user) {
    if (std::ranges::contains(training_users, user)) continue;
    for (SparseEntry& entry : rows.entries.slice(rows.starts[user], rows.row(user).size())) entry.reward = 0;
  }
  EXPECT_EQ(ExperimentData(changed, options).topics, before.topics);
  EXPECT_NE(compute_topics(options.simulator, rows), compute_topics(options.simulator, data.interactions));
}

TEST_F(CompareTest, TrainingDataHasNoTestEventInAnySplit) {
  std::string log = "user,item,timestamp\n";
  for (int user = 0; user < 10; ++user)
    log += fmt::format("u{0},a,10\nu{0},b,20\nu{0},a,30\nu{0},c,30\n", user);
  const Data data = Data::read(directory.write("log.csv", log));
  const auto count_rows = [&](const CompareOptions& options) {
    const ExperimentData experiment(data.dataset(), options, data.raw_events());
    return std::array{experiment.get_training_events(false)->event_count(),
                      experiment.training_and_validation.entries.size(),
                      experiment.get_training_events(true)->event_count(),
                      experiment.training.entries.size()};
  };
  EXPECT_THAT(count_rows({}), ElementsAre(8 * 4, 8 * 3, 8 * 4, 8 * 3));
  EXPECT_THAT(count_rows({.users = 3, .split = "next-item"}), ElementsAre(20, 20, 10, 10));
  EXPECT_THAT(count_rows({.split_date = "25"}), ElementsAre(20, 20, 10, 10));
}

TEST_F(CompareTest, TunesOnceAndRefitsOnlyWhatChanges) {
  CompareOptions options = make_quick_options({"gaussian", "dqn-r", "random"});
  options.alpha = {0, 0.1};
  options.seeds = 2;
  std::map<std::string, int> fits;
  const Study study =
      compare(make_planted_data(), options, {[&](const Progress& progress) {
                if (progress.stage.ends_with(": tuning") || progress.stage.ends_with(": fitting"))
                  ++fits[progress.stage.substr(0, progress.stage.find(','))];
              }});
  EXPECT_EQ(fits, (std::map<std::string, int>{{"gaussian", 3 + 1}, {"dqn-r", 3 + 3}, {"random", 2}}));
  const Tuning& tuning = study.standings.methods[1].tuning;
  EXPECT_EQ(tuning.chosen, std::ranges::max(tuning.tries, {}, &Tuning::Try::score).value);
  EXPECT_LT(get_reward(study, 2).difference->mean, -*get_reward(study, 2).difference->half_width);
}

TEST_F(CompareTest, AResultDependsOnNeitherThreadsNorTheOtherMethods) {
  CompareOptions alone = make_quick_options({"tpgr-paper"});
  alone.threads = 1;
  const Study all = compare(make_planted_data(), make_quick_options({"random", "tpgr", "tpgr-paper"}));
  EXPECT_EQ(all.standings.reference, "tpgr");
  EXPECT_EQ(get_reward(all, 2).value.mean, get_reward(compare(make_planted_data(), alone), 0).value.mean);
  EXPECT_NE(all.checksum,
            compare(read_log(make_planted_log(61, 3, 12)), make_quick_options({"random"})).checksum);
}

TEST_F(CompareTest, SkipsFailingMethodsAndRunsTheOthers) {
  struct RepeatingPolicy : SortedIdPolicy {
    void observe(std::uint32_t /*item*/, std::optional<float> /*reward*/) override {}
  };
  struct OutOfMemoryPolicy : SortedIdPolicy {
    void fit(const TrainingRows& /*rows*/, std::int64_t /*seed*/) override { throw std::bad_alloc(); }
  };
  const Study study = compare(make_planted_data(), make_quick_options({"gaussian-told"}), {},
                              {{"repeating", std::make_shared<RepeatingPolicy>()},
                               {"greedy", std::make_shared<OutOfMemoryPolicy>()},
                               {"own", custom_policy}});
  EXPECT_THAT(study.standings.methods[0].skipped, HasSubstr("tiring"));
  EXPECT_THAT(study.standings.methods[1].skipped, HasSubstr("twice"));
  EXPECT_EQ(study.standings.methods[2].skipped, "out of memory");
  EXPECT_EQ(study.standings.reference, "own");
  EXPECT_THAT(render_text(study), HasSubstr("greedy skipped: out of memory"));
}

TEST_F(CompareTest, AnInterruptKeepsFinishedResults) {
  bool stop = false;
  const Callbacks callbacks{
      [&](const Progress& progress) { stop = progress.stage == "tpgr-paper: policy gradient"; },
      [&] { return std::exchange(stop, false); }};
  const Study study =
      compare(make_planted_data(), make_quick_options({"fixed-list", "tpgr-paper", "random"}), callbacks);
  EXPECT_TRUE(study.interrupted);
  EXPECT_GT(get_reward(study, 0).value.mean, 0);
  EXPECT_THAT(study.standings.methods[1].by_alpha, IsEmpty());
  EXPECT_EQ(study.standings.methods[2].skipped, "interrupted");
  EXPECT_THROW(compare(make_planted_data(), make_quick_options({"tpgr-paper"}), callbacks), Cancelled);
}

TEST_F(CompareTest, TheTiringSimulatorHasItsOwnDefaults) {
  CompareOptions options = make_quick_options({});
  options.alpha = {};
  options.sweeps = {"none"};
  options.simulator = {.kind = "tiring", .steps = 8, .topics = 6};
  const Study study = compare(make_planted_data(), options);
  EXPECT_THAT(study.options.alpha, ElementsAre(0));
  EXPECT_THAT(study.options.methods, ::testing::IsSupersetOf({"tpgr-no-pg", "gaussian-told"}));
  for (const MethodResult& method : study.standings.methods) EXPECT_EQ(method.skipped, "") << method.name;
}

TEST_F(CompareTest, StreaksUseTimestampOrder) {
  const Study study = compare(read_log("user,item,rating,timestamp\nu,c,1,30\nu,a,5,10\nu,b,4,20\nu,d,2,40\n"
                                       "v,a,5,10\nv,b,3,20\n"),
                              make_quick_options({"random"}));
  std::vector<std::tuple<int, int, double, double>> rows;
  rows.reserve(study.streaks.size());
  for (const StreakRow& row : study.streaks)
    rows.emplace_back(row.run, row.ratings, row.mean_rating, row.mean_of_users);
  EXPECT_EQ(rows, (decltype(rows){{-1, 1, 2, 3}, {0, 2, 5, 3.5}, {1, 2, 3.5, 3.5}, {2, 1, 1, 3}}));
  EXPECT_THAT(compare(make_planted_data(), make_quick_options({"random"})).streaks, IsEmpty());
}

size_t count_listed_items(const TreeView& node) {
  size_t listed = node.items.size();
  for (const TreeView& child : node.children) listed += count_listed_items(child);
  return listed;
}

TEST_F(CompareTest, OnlyASampleOfALargeTreeIsKept) {
  std::string log = "user,item\n";
  for (int item = 0; item < 40'000; ++item) log += fmt::format("u{},i{}\n", item % 5, item);
  const TreeView tree =
      sample_tree(train(read_log(log), {.preset = "paper", .tree_split = "random", .episodes = 1}).model);
  EXPECT_EQ(tree.size, 40'000);
  EXPECT_LT(count_listed_items(tree), 21'000);
}

TEST_F(CompareTest, SettingsRoundTripThroughToml) {
  const CompareOptions options{.methods = {"ease", "tpgr"},
                               .alpha = {0, 0.1, 1e-7},
                               .seeds = 3,
                               .test = "a \"b\"\\\n\u00e9.csv",
                               .reading = {.skip_bad_rows = true}};
  CompareOptions parsed;
  read_config(directory.write("study.toml", render_config(options)), parsed);
  EXPECT_EQ(parsed.test, options.test);
  EXPECT_EQ(parsed.alpha, options.alpha);
  EXPECT_EQ(render_config(parsed), render_config(options));
}

TEST_F(CompareTest, ATomlErrorIncludesItsLineNumber) {
  for (const auto& [line, message] : std::map<std::string, std::string>{
           {"sedes = 2", "\"sedes\" is not a setting; use one of methods,"},
           {"seeds = 1.5", "seeds has the wrong type; expected an integer"},
           {"effort = true", "effort has the wrong type; expected a number"},
           {"alpha = [0, -1]", "`alpha` is -1; give a number from 0"},
           {"methods = 'esae'", "unknown method \"esae\" in `methods`; choose from tpgr,"},
           {"seeds = = 2", "Error while parsing"}}) {
    CompareOptions options;
    const std::filesystem::path path = directory.write("study.toml", "seed = 1\n" + line + '\n');
    EXPECT_THAT([&] { read_config(path, options); }, ThrowsInputError("study.toml:2: " + message));
  }
}

TEST(CompareDocs, ListEveryOption) {
  expect_documented<CompareOptions>("compare.md");
}

}  // namespace
}  // namespace tpgr::testing
