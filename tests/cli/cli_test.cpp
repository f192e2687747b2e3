#include <nlohmann/json.hpp>

#include "support/command.h"
#include "support/reference_page.h"
#include "tpgr/tpgr.h"

namespace tpgr::testing {
namespace {

using nlohmann::json;
using ::testing::HasSubstr;
using ::testing::Not;
using ::testing::StartsWith;

using Cli = Command;

TEST_F(Cli, TrainsInspectsAndEvaluates) {
  const json trained = json::parse(train("--json --holdout 0.5 --seed 010"));
  EXPECT_EQ(trained["evaluation"]["users"], 30);
  const json data = json::parse(get_output("tpgr inspect log.csv --json"));
  EXPECT_EQ(data["users"], 60);
  EXPECT_EQ(data["feedback"], "ratings");
  const json model = json::parse(get_output("tpgr inspect model.tpgr --json"));
  EXPECT_EQ(model["items"], 37);
  EXPECT_EQ(model["format_version"], 2);
  EXPECT_EQ(model["options"]["seed"], 10);
  const json evaluated = json::parse(get_output("tpgr eval model.tpgr log.csv --json"));
  EXPECT_EQ(evaluated["held_out"], true);
  EXPECT_GT(evaluated["reward"]["fixed_list"]["ci95"], 0);
  EXPECT_THAT(get_output("tpgr eval model.tpgr log.csv"), HasSubstr("fixed list"));
}

TEST_F(Cli, RecommendsFromHistoriesAndCountsUnknownItems) {
  train();
  directory.write("history.csv", "user,item,rating\n007,g0-1,5\n007,g1-1,\n7,absent,5\n");
  const Result result = run_shell("tpgr recommend model.tpgr -k 100 --history history.csv");
  EXPECT_THAT(result.out, StartsWith("user,rank,item,score\n007,1,"));
  EXPECT_EQ(std::ranges::count(result.out, '\n'), 1 + 35 + 37);
  const std::string first_user = result.out.substr(0, result.out.find("\n7,1,"));
  EXPECT_THAT(first_user, Not(HasSubstr("g0-1,")));
  EXPECT_THAT(first_user, Not(HasSubstr("g1-1,")));
  EXPECT_THAT(result.err, HasSubstr("unknown to the model: 1"));
}

TEST_F(Cli, UpdatesInPlaceAndFilters) {
  train();
  directory.write("add.csv", "id,title,stock\nfresh,Fresh,yes\ng0-1,Old,yes\ng0-2,Gone,yes\n");
  directory.write("ids.txt", "g0-2\n");
  const std::string before = directory.read("model.tpgr");
  EXPECT_EQ(run_shell("tpgr update model.tpgr -o model.tpgr --add add.csv --data absent.csv").status, 2);
  EXPECT_TRUE(directory.read("model.tpgr") == before);
  EXPECT_EQ(json::parse(get_output("tpgr update model.tpgr -o model.tpgr --add add.csv --json"))["added"], 1);
  const auto count = [&](const std::string& options) {
    return json::parse(get_output("tpgr recommend --json " + options + " model.tpgr"))["recommendations"]
        .size();
  };
  EXPECT_EQ(count("--where stock=yes"), 3U);
  EXPECT_EQ(count("--where stock=yes --exclude ids.txt"), 2U);
  EXPECT_EQ(count("--only ids.txt"), 1U);
  EXPECT_EQ(run_shell("tpgr recommend model.tpgr --where colour=red").status, 2);
}

TEST_F(Cli, CsvOutputEscapesFormulas) {
  directory.write("items.csv", "id,title\n-7,\"=SUM(1,2)\"\n=RUN(),\"say \"\"hi\"\"\"\n");
  train("--items items.csv");
  const std::string csv = get_output("tpgr recommend model.tpgr -k 100");
  for (const char* cell : {",-7,", ",\"'=SUM(1,2)\"\n", ",'=RUN(),", ",\"say \"\"hi\"\"\"\n"})
    EXPECT_THAT(csv, HasSubstr(cell));
  const json rows = json::parse(get_output("tpgr recommend model.tpgr -k 100 --json"))["recommendations"];
  EXPECT_EQ(std::ranges::count_if(rows, [](const json& row) { return row["item"] == "=RUN()"; }), 1);
}

TEST_F(Cli, BadInputExitsWithTwoAndModifiesNoFile) {
  train();
  const std::string model = directory.read("model.tpgr");
  const std::string log = directory.read("log.csv");
  directory.write("empty.csv", "");
  directory.write("bad.csv", "user,item,rating\n1,2,5\n1,3,n/a\n");
  directory.write("cut.tpgr", model.substr(0, model.size() / 2));
  for (const auto& [arguments, message] : std::vector<std::pair<std::string, std::string>>{
           {"train absent.csv -o model.tpgr", "absent.csv"},
           {"train empty.csv -o model.tpgr", "empty.csv"},
           {"train bad.csv -o model.tpgr", "bad.csv:3"},
           {"train log.csv -o model.tpgr --depth -1", "--depth"},
           {"train log.csv -o model.tpgr --seed 1.5", "--seed"},
           {"train log.csv -o model.tpgr --preset best", "paper"},
           {"train log.csv -o model.tpgr --learning-rate 1e25", "diverged"},
           {"train log.csv -o log.csv", "overwrite"},
           {"train log.csv -o absent/model.tpgr", "directory"},
           {"recommend cut.tpgr", "truncated"},
           {"recommend log.csv", "not a tpgr model"},
           {"recommend model.tpgr -k 0", "-k"},
           {"recommend model.tpgr --history bad.csv", "bad.csv:3"},
           {"frobnicate", "frobnicate"}}) {
    const Result result = run_shell("tpgr " + arguments);
    EXPECT_EQ(result.status, 2) << arguments;
    EXPECT_EQ(result.out, "") << arguments;
    EXPECT_THAT(result.err, HasSubstr(message)) << arguments;
  }
  EXPECT_TRUE(directory.read("model.tpgr") == model && directory.read("log.csv") == log);
  EXPECT_EQ(run_shell("tpgr recommend model.tpgr >/dev/full").status, 1);
}

TEST_F(Cli, EndlessPipeIsRejected) {
  for (const std::string writer : {"yes ''", "cat /dev/zero"})
    EXPECT_EQ(run_shell(writer + " | timeout 100 tpgr inspect -").status, 2) << writer;
}

TEST_F(Cli, CtrlCWritesOnlyACheckpoint) {
  const Result result = run_shell(
      "tpgr train log.csv -o model.tpgr --preset paper --json 2>progress & "
      "until grep -qs 'policy gradient' progress; do sleep 0.01; done; kill -INT $!; wait $!");
  EXPECT_EQ(result.status, 130);
  EXPECT_EQ(json::parse(result.out)["stopped"], "interrupted");
  EXPECT_THAT(directory.read("progress"), Not(HasSubstr("\r")));
  EXPECT_EQ(get_output("ls model*"), "model.tpgr.checkpoint\n");
}

TEST_F(Cli, DemoRecommendsLikedGenre) {
  const std::string shown = get_output("tpgr demo");
  EXPECT_THAT(shown, HasSubstr("20. Jazz"));
  EXPECT_THAT(shown, HasSubstr("fixed list"));
}

TEST_F(Cli, TrainsOnMovieLensAsPublished) {
  const std::string data = TPGR_SOURCE_DIR "/../shared/data/ml-latest-small";
  if (!std::filesystem::exists(data)) GTEST_SKIP() << "no real data in " << data;
  get_output(fmt::format(
      "tpgr train '{0}/ratings.csv' --items '{0}/movies.csv' -o model.tpgr --preset paper --episodes 512",
      data));
  EXPECT_EQ(json::parse(get_output("tpgr inspect model.tpgr --json"))["items"], 9742);
  EXPECT_THAT(get_output("tpgr recommend model.tpgr -k 9742"), HasSubstr(",Toy Story (1995)\n"));
}

TEST(Docs, TheReferenceListsEveryOptionAsDeclared) {
  expect_documented<TrainOptions>("commands.md");
  expect_documented<ReadOptions>("commands.md");
  expect_documented<RecommendOptions>("commands.md");
  expect_documented<EvalOptions>("commands.md");
  expect_documented<LogEvalOptions>("commands.md");
  expect_documented<UpdateOptions>("commands.md");
}

}  // namespace
}  // namespace tpgr::testing
