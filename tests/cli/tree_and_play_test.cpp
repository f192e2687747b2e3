#include <nlohmann/json.hpp>

#include "../../apps/cli/commands.h"
#include "support/command.h"
#include "support/reference_page.h"

namespace tpgr::testing {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::Not;
using ::testing::StartsWith;

class TreeAndPlay : public Command {
 protected:
  /// The ids and titles contain spreadsheet formulas and terminal escape sequences.
  void train_with_titles(const std::string& extra_flags = "") const {
    directory.write(
        "items.csv",
        "id,title\ng0-0,=SUM(A1)\ng0-1,\"Red\x1b[31m, \xC2\x9B\nbold\"\ng0-2,Amélie\n@call(1),Odd\n");
    train_briefly("--items items.csv " + extra_flags);
  }

  void train_briefly(const std::string& extra_flags) const {
    get_output("tpgr train log.csv -o model.tpgr --rounds 1 --episodes 1 --steps 2 --beam 2 " + extra_flags);
  }
};

TEST_F(TreeAndPlay, ExportedTreeRoundTripsInBothPresets) {
  for (const std::string flags :
       {"--tree-split random", "--depth 1", "--preset paper --depth 3 --tree-split random"}) {
    train_with_titles(flags);
    const std::string exported = get_output("tpgr tree model.tpgr --csv | tee tree.csv");
    train_with_titles(flags.starts_with("--preset") ? "--preset paper --tree tree.csv" : "--tree tree.csv");
    EXPECT_EQ(get_output("tpgr tree model.tpgr --csv"), exported) << flags;
    EXPECT_THAT(exported,
                AllOf(StartsWith("item,path,title\n"), HasSubstr(",'=SUM(A1)\n"), HasSubstr("\n'@call(1),")));
  }
  EXPECT_THAT(get_output("tpgr inspect model.tpgr"), HasSubstr("from a --tree file"));
  EXPECT_THAT(run_shell("tpgr train log.csv --tree tree.csv -o tree.csv").err, HasSubstr("would overwrite"));
}

TEST_F(TreeAndPlay, ShowsTheTreeAsTextAndJson) {
  train_with_titles();
  EXPECT_THAT(get_output("tpgr tree model.tpgr"),
              AllOf(StartsWith("all (38 items)\n  1 (19 items)\n    "), HasSubstr("    Amélie\n"),
                    HasSubstr("    Red\\x1b[31m, \\x9b"), Not(HasSubstr("\x1b"))));
  const Result truncated = run_shell("tpgr tree model.tpgr --levels 1");
  EXPECT_EQ(std::ranges::count(truncated.out, '\n'), 3);
  EXPECT_EQ(std::ranges::count(truncated.out, '|'), 4);
  EXPECT_THAT(truncated.err, HasSubstr("--levels 2 shows every item"));

  const auto tree = nlohmann::json::parse(get_output("tpgr tree model.tpgr --json"));
  EXPECT_EQ(tree["size"], 38);
  EXPECT_EQ(tree["items"][0]["item"].get<std::string>()[0], 'g');
  EXPECT_EQ(tree["children"][1]["path"], "2");
  EXPECT_EQ(tree["children"][1]["items"].size(), 19U);
  for (const std::string flags : {"--csv --json", "--csv --levels 1", "--levels -1"})
    EXPECT_EQ(run_shell("tpgr tree model.tpgr " + flags).status, 2) << flags;
  expect_documented<cli::TreeOptions>("commands.md");
}

TEST_F(TreeAndPlay, PlayRepeatsLikedGroupAndSwitchesFromIgnoredGroup) {
  train();
  const auto get_group_at = [](const std::string& screen, int step) {
    return screen.substr(screen.find(fmt::format(" {}. ", step)) + 4, 2);
  };
  const std::string liked = get_output(R"(printf '5\n Y \r\nq\n5\n' | tpgr play model.tpgr)");
  EXPECT_EQ(get_group_at(liked, 3), get_group_at(liked, 1));
  EXPECT_THAT(liked, AllOf(HasSubstr("from 1 to 5"), HasSubstr("answered 2 of 37")));
  const std::string ignored = get_output("yes '' | head -8 | tpgr play model.tpgr");
  EXPECT_NE(get_group_at(ignored, 2), get_group_at(ignored, 1));
  EXPECT_THAT(ignored, HasSubstr("[new]"));
}

TEST_F(TreeAndPlay, PlayExplainsBadAnswersAndEndsCleanly) {
  train_with_titles();
  const Result bad = run_shell(R"(printf 'maybe\n6\nnan\n4 5\n4.5' | tpgr play model.tpgr)");
  EXPECT_EQ(bad.status, 0);
  EXPECT_THAT(bad.err, AllOf(HasSubstr("not an answer. Answer with"), HasSubstr("6 is outside the scale")));
  EXPECT_THAT(bad.out, HasSubstr("answered 1 of"));
  EXPECT_THAT(get_output("tpgr play model.tpgr </dev/null"), HasSubstr("answered 0 of"));
  EXPECT_THAT(get_output("yes n | tpgr play model.tpgr"),
              AllOf(HasSubstr("answered 38 of 38"), HasSubstr("Amélie"), Not(HasSubstr("\x1b"))));
  train_briefly("--feedback likes");
  EXPECT_THAT(get_output("printf 'y\\nn\\n1\\n' | tpgr play model.tpgr"),
              AllOf(HasSubstr("n (no reaction)"), HasSubstr("answered 3 of")));
}

}  // namespace
}  // namespace tpgr::testing
