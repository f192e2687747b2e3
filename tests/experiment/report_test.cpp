#include <nlohmann/json.hpp>

#include "support/command.h"

namespace tpgr::testing {
namespace {

using nlohmann::json;
using ::testing::HasSubstr;

class CompareCommand : public Command {
 protected:
  /// Opens report.html in Chromium with host resolution disabled, and returns the output of probe.js.
  json inspect_report_in_browser() const {
    const std::string page = get_output(
        "{ cat report.html; echo '<script>'; cat '" TPGR_SOURCE_DIR
        "/tests/experiment/probe.js'; echo '</script>'; } >probed.html && HOME=$PWD chromium --headless "
        "--no-sandbox "
        "--disable-gpu --disable-dev-shm-usage --disable-background-networking --no-proxy-server "
        "--host-resolver-rules='MAP * ~NOTFOUND' --user-data-dir=profile --window-size=1280,900 "
        "--dump-dom \"file://$PWD/probed.html\"");
    const size_t start = page.find("SEEN") + 4;
    return json::parse(page.substr(start, page.rfind("SEEN") - start));
  }
};

std::string add_timestamps(const std::string& log) {
  std::istringstream lines(log);
  std::string timed;
  for (std::string line; std::getline(lines, line);)
    timed += line + (timed.empty() ? ",timestamp\n" : fmt::format(",{}\n", timed.size()));
  return timed;
}

TEST_F(CompareCommand, TheBrowserDrawsTheStudyAndKeepsMarkupAsText) {
  const std::string markup = "</script><script>ran=1</script><!--<img src=x onerror=ran=1>{{study}}";
  directory.write("<img src=x>.csv", add_timestamps(make_planted_log(60, 3, 12)));
  directory.write("items.csv", "item,title\ng1-3," + markup + '\n');
  const json study = json::parse(get_output(
      "tpgr compare '<img src=x>.csv' --items items.csv --methods tpgr,tpgr-paper,gaussian,gaussian-told "
      "--alpha 0,0.2 --sweeps depth,tree --effort 0.002 --steps 8 --json --report report.html"));
  const json rendered = inspect_report_in_browser();

  EXPECT_EQ(rendered["title"], "<img src=x>.csv");
  EXPECT_EQ(rendered["found"], markup);
  EXPECT_EQ(rendered["images"], 0);
  EXPECT_EQ(rendered["ran"], false);
  EXPECT_THAT(rendered["table"], HasSubstr("gaussian-toldSkipped: "));
  EXPECT_THAT(directory.read("report.html"), HasSubstr("Permission is hereby granted"));

  const json& charts = rendered["charts"];
  ASSERT_EQ(charts.size(), 5);
  for (const auto& chart : charts.items()) {
    const size_t main_series = chart.key() == "depth-chart" || chart.key() == "tree-chart" ? 1 : 0;
    EXPECT_EQ(chart.value().at(main_series)["painted"], true) << chart.key();
  }
  ASSERT_EQ(charts["speed-chart"][0]["data"].size(), 3);
  for (const json& point : charts["speed-chart"][0]["data"]) {
    EXPECT_EQ(point["y"], study["methods"][std::string(point["name"])]["reward"]);
    EXPECT_EQ(point["x"], study["methods"][std::string(point["name"])]["decision_microseconds"]);
  }
  for (const json& point : rendered["speed_at_last_alpha"])
    EXPECT_EQ(point["y"], study["methods"][std::string(point["name"])]["by_alpha"][1]["reward"]["mean"]);
  const json& curve = charts["curves-chart"].back();
  EXPECT_EQ(curve["label"], "tpgr-paper");
  EXPECT_EQ(curve["data"].back()["y"],
            study["methods"]["tpgr-paper"]["by_alpha"][0]["curve"].back()["reward"]);
  EXPECT_EQ(charts["depth-chart"][1]["data"][3], study["sweeps"]["depth"]["methods"]["depth 4"]["reward"]);
  EXPECT_EQ(charts["tree-chart"][1]["data"][6], study["sweeps"]["tree"]["methods"]["random tree"]["reward"]);
  EXPECT_EQ(charts["streaks-chart"][0]["data"][1]["y"], study["streaks"][1]["mean_rating"]);

  directory.write("study.toml", std::string(rendered["config"]));
  const json rerun = json::parse(
      get_output("tpgr compare '<img src=x>.csv' --sweeps none --config study.toml --alpha 0 --json"));
  EXPECT_EQ(rerun["record"]["checksum"], study["record"]["checksum"]);
  EXPECT_EQ(rerun["record"]["settings"]["alpha"], json::parse("[0]"));
  EXPECT_EQ(rerun["sweeps"].size(), 0);
  for (const char* name : {"tpgr", "tpgr-paper", "gaussian"})
    EXPECT_EQ(rerun["methods"][name]["reward"], study["methods"][name]["reward"]);
}

TEST_F(CompareCommand, PrintsATableForEachAlpha) {
  const std::string text = get_output("tpgr compare log.csv --methods fixed-list,ease");
  for (const char* part : {"Alpha 0.2:", "minus fixed-list", "ndcg@20", "Tries on validation users",
                           "the mean per step. Steps 32, page 1, effort 1."})
    EXPECT_THAT(text, HasSubstr(part));
}

TEST_F(CompareCommand, DescribesTheRewardAndPrintsCaveats) {
  const Result result =
      run_shell("tpgr compare log.csv --methods random --simulator tiring --page 2 --effort 0.5");
  EXPECT_THAT(result.out, HasSubstr("a session's total. Steps at most 100, page 2, effort 0.5."));
  EXPECT_THAT(result.err, HasSubstr("undertrained"));
  EXPECT_THAT(result.err, HasSubstr("observe each item's topic"));
}

TEST_F(CompareCommand, AMethodsRecordReproducesItsResult) {
  const json study =
      json::parse(get_output("tpgr compare log.csv --methods fixed-list,random --seed 4 --json"));
  const json& method = study["methods"]["random"];
  directory.write("study.toml", std::string(method["record"]["config"]));
  const json rerun = json::parse(get_output("tpgr compare log.csv --config study.toml --json"));
  EXPECT_EQ(rerun["record"], method["record"]);
  EXPECT_EQ(rerun["methods"]["random"]["reward"], method["reward"]);
}

TEST_F(CompareCommand, RejectsOptionsThatWouldHaveNoEffect) {
  for (const auto& [arguments, message] : std::map<std::string, std::string>{
           {"compare log.csv --methods gaussian-told", "gaussian-told: "},
           {"train log.csv -o model.tpgr --topics 5", "requires --simulator tiring"},
           {"train log.csv -o model.tpgr --vectors log.csv", "rows repeat an id"},
           {"tree log.csv --csv --json", "give only one"}}) {
    const Result result = run_shell("tpgr " + arguments);
    EXPECT_EQ(result.status, 2) << arguments;
    EXPECT_THAT(result.err, HasSubstr(message));
  }
}

TEST_F(CompareCommand, RejectsInvalidOptionsBeforeTraining) {
  const std::string log = directory.read("log.csv");
  for (const auto& [flags, message] : std::map<std::string, std::string>{
           {"--report ./log.csv", "would overwrite this input"},
           {"--report absent/report.html", "cannot write in its directory"},
           {"--methods ease,esae", "unknown method \"esae\" in --methods"},
           {"--alpha 0,nan", "--alpha is nan"},
           {"--patience 3", "requires --simulator tiring"},
           {"--simulator tiring --topic-limit 6", "must not exceed --topic-window"},
           {"--split time", "needs a time column"},
           {"--test log.csv", "every user is also in the training log"},
           {"--config absent.toml", "check the path"}}) {
    const Result result = run_shell("tpgr compare log.csv " + flags);
    EXPECT_EQ(result.status, 2) << flags;
    EXPECT_THAT(result.err, HasSubstr(message));
    EXPECT_EQ(result.err.find("fitting"), std::string::npos);
  }
  EXPECT_EQ(directory.read("log.csv"), log);
}

}  // namespace
}  // namespace tpgr::testing
