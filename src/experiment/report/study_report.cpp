// Renders a study as text, as JSON, and as a static HTML page that embeds that JSON. The page's script puts
// user text only in text nodes.
#include <algorithm>
#include <array>
#include <ranges>

#include "base/files.h"
#include "evaluation/next_item.h"
#include "experiment/report/formatting.h"
#include "experiment/settings.h"
#include "tpgr/study.h"

namespace tpgr {
namespace {

using tpgr::make_json;  // Otherwise the overloads below would hide those of formatting.h.

constexpr std::string_view kPage =
#include "report_page.inc"
    ;
constexpr std::string_view kStudyPlaceholder = "{{study}}";

Json make_tree_json(const TreeView& node) {
  auto items = Json::array();
  for (const TreeView::Item& item : node.items) items.push_back(item.title.empty() ? item.id : item.title);
  auto children = Json::array();
  for (const TreeView& child : node.children) children.push_back(make_tree_json(child));
  return {{"size", node.size}, {"items", std::move(items)}, {"children", std::move(children)}};
}

Json make_json(const AlphaResult& result) {
  Json json{{"alpha", result.alpha}, {"seeds", result.seeds}};
  for (const Figure& figure : result.figures) {
    Json& entry = json[figure.metric] = make_json(figure.value);
    entry["difference"] = make_json(figure.difference);
    entry["by_seed"] = figure.by_seed;
    entry["seed_sd"] = make_json(figure.seed_spread);
  }
  json["training_seconds"] = result.training_seconds;
  json["decision_microseconds"] = result.decision_microseconds;
  Json& curve = json["curve"] = Json::array();
  for (const CurvePoint& point : result.curve)
    curve.push_back({{"episodes", point.episodes}, {"seconds", point.seconds}, {"reward", point.reward}});
  return json;
}

Json make_json(const Tuning& tuning) {
  Json tries;
  for (const Tuning::Try& attempt : tuning.tries) {
    tries.push_back({{"value", attempt.value},
                     {"score", attempt.score},
                     {"training_seconds", attempt.training_seconds},
                     {"decision_microseconds", attempt.decision_microseconds}});
  }
  return {
      {"setting", tuning.setting}, {"metric", tuning.metric}, {"chosen", tuning.chosen}, {"tries", tries}};
}

Json make_json(const MethodResult& method) {
  Json json = Json::object();
  if (!method.by_alpha.empty()) {
    const AlphaResult& first = method.by_alpha.front();
    for (const Figure& figure : first.figures) json[figure.metric] = figure.value.mean;
    json["training_seconds"] = first.training_seconds;
    json["decision_microseconds"] = first.decision_microseconds;
  }
  if (!method.skipped.empty()) json["skipped"] = method.skipped;
  if (!method.tuning.tries.empty()) json["tuning"] = make_json(method.tuning);
  Json& by_alpha = json["by_alpha"] = Json::array();
  for (const AlphaResult& result : method.by_alpha) by_alpha.push_back(make_json(result));
  return json;
}

Json make_json(const Standings& standings) {
  Json methods = Json::object();
  for (const MethodResult& method : standings.methods) methods[method.name] = make_json(method);
  return {{"methods", methods}, {"reference", standings.reference}};
}

Json make_record_json(const Study& study, const CompareOptions& options) {
  Json settings;
  for_each_recorded_setting(
      options, [&](const Option& option, const auto& value) { settings[std::string(option.name)] = value; });
  return {{"version", study.version},
          {"checksum", study.checksum},
          {"test_checksum", null_if_empty(study.test_checksum)},
          {"settings", settings},
          {"config", render_config(options)}};
}

Json make_study_json(const Study& study) {
  Json json = make_json(study.standings);
  // Each method gets its own record, so that its entry alone is enough to reproduce it.
  for (const std::string& name : study.options.methods) {
    CompareOptions single_method = study.options;
    single_method.methods = {name};
    single_method.sweeps = {"none"};
    json["methods"][name]["record"] = make_record_json(study, single_method);
  }
  Json& sweeps = json["sweeps"] = Json::object();
  for (const Sweep& sweep : study.sweeps)
    (sweeps[sweep.name] = make_json(sweep.standings))["episodes"] = sweep.episodes;
  Json& streaks = json["streaks"] = Json::array();
  for (const StreakRow& row : study.streaks) {
    streaks.push_back({{"run", row.run},
                       {"ratings", row.ratings},
                       {"mean_rating", row.mean_rating},
                       {"mean_of_users", row.mean_of_users}});
  }
  json["data"] = {{"rows", study.data.rows},
                  {"users", study.data.users},
                  {"items", study.data.items},
                  {"feedback", study.data.feedback},
                  {"rewards", study.data.rewards},
                  {"training_users", study.training_users},
                  {"validation_users", study.validation_users},
                  {"test_users", study.test_users}};
  for (const TargetGroup& group : study.target_groups) json["targets"][group.name] = {{"users", group.users}};
  json["record"] = make_record_json(study, study.options);
  json["interrupted"] = study.interrupted;
  json["seconds"] = study.seconds;
  json["notes"] = study.notes;
  return json;
}

/// Shows at most `max_figure_count` figures from `first_figure` on, and the first one in detail.
std::string format_result_table(const Standings& standings, size_t alpha, bool has_multiple_seeds,
                                size_t first_figure = 0, size_t max_figure_count = SIZE_MAX) {
  TextRows rows(1);
  for (const MethodResult& method : standings.methods) {
    if (alpha >= method.by_alpha.size()) continue;
    const AlphaResult& result = method.by_alpha[alpha];
    const auto figures = result.figures | std::views::drop(first_figure) |
                         std::views::take(std::min(max_figure_count, result.figures.size()));
    const Figure& primary = figures.front();
    rows.front().clear();
    rows.emplace_back();
    const auto add_cell = [&](std::string heading, std::string cell) {
      rows.front().push_back(std::move(heading));
      rows.back().push_back(std::move(cell));
    };
    add_cell("", method.name);
    add_cell(primary.metric, format_estimate(primary.value));
    add_cell("minus " + standings.reference,
             primary.difference ? format_estimate(*primary.difference, true) : "");
    if (has_multiple_seeds)
      add_cell("seed sd", primary.seed_spread ? fmt::format("{:.4f}", *primary.seed_spread) : "");
    for (const Figure& figure : figures | std::views::drop(1))
      add_cell(figure.metric, fmt::format("{:.4f}", figure.value.mean));
    add_cell("train s", fmt::format("{:.1f}", result.training_seconds));
    add_cell("µs/step", fmt::format("{:.2f}", result.decision_microseconds));
  }
  return rows.size() > 1 ? format_table(rows) : "  no results\n";
}

/// Returns one table, or one per target group.
std::string format_result_tables(const Study& study, const Standings& standings, size_t alpha) {
  const bool has_multiple_seeds = study.options.seeds > 1;
  if (study.target_groups.empty()) return format_result_table(standings, alpha, has_multiple_seeds);
  std::string text;
  for (size_t index = 0; const TargetGroup& group : study.target_groups) {
    text += fmt::format("{}:\n{}", describe_target_group(group),
                        format_result_table(standings, alpha, has_multiple_seeds,
                                            kMetricsPerTargetGroup * index++, kMetricsPerTargetGroup));
  }
  return text;
}

std::string format_skipped_methods(const Standings& standings) {
  std::string text;
  for (const MethodResult& method : standings.methods) {
    if (method.skipped.empty()) continue;
    text += fmt::format("  {} {}: {}\n", method.name, method.by_alpha.empty() ? "skipped" : "unfinished",
                        method.skipped);
  }
  return text;
}

std::string format_tuning_table(const Standings& standings) {
  TextRows rows{{"", "setting", "value", "score", "by", "train s", "µs/step"}};
  for (const MethodResult& method : standings.methods) {
    const Tuning& tuning = method.tuning;
    for (const Tuning::Try& attempt : tuning.tries) {
      rows.push_back({method.name, tuning.setting,
                      fmt::format("{}{}", attempt.value == tuning.chosen ? "* " : "", attempt.value),
                      fmt::format("{:.4f}", attempt.score), tuning.metric,
                      fmt::format("{:.1f}", attempt.training_seconds),
                      fmt::format("{:.2f}", attempt.decision_microseconds)});
    }
  }
  return rows.size() > 1 ? "\nTries on validation users (* chosen):\n" + format_table(rows) : "";
}

std::string format_streak_table(const std::vector<StreakRow>& streaks) {
  TextRows rows{{"run", "ratings", "mean rating", "their users' mean"}};
  for (const StreakRow& row : streaks) {
    rows.push_back({fmt::format("{:+}", row.run), fmt::to_string(row.ratings),
                    fmt::format("{:.3f}", row.mean_rating), fmt::format("{:.3f}", row.mean_of_users)});
  }
  return streaks.empty() ? "" : "\nRatings after a run of likes (+) or dislikes (-):\n" + format_table(rows);
}

std::string describe_protocol(const Study& study) {
  const CompareOptions& options = study.options;
  if (!study.target_groups.empty()) {
    return fmt::format(
        "Means over {} users and {} seed(s), with 95% intervals; effort {}.\nThe targets are {}.\n",
        study.test_users, options.seeds, options.effort,
        options.split_date.empty() ? "each user's last like"
                                   : "the likes from " + options.split_date + " on");
  }
  const bool tiring = options.simulator.kind == "tiring";
  return fmt::format(
      "Means over {} held-out users and {} seed(s), with 95% intervals; {} simulator.\n"
      "Reward is {}. Steps {}{}, page {}, effort {}.\n",
      study.test_users, options.seeds, options.simulator.kind,
      tiring ? "a session's total" : "the mean per step", tiring ? "at most " : "", study.steps,
      options.simulator.page, options.effort);
}

}  // namespace

std::string render_text(const Study& study) {
  const CompareOptions& options = study.options;
  std::string text = describe_protocol(study);
  for (size_t alpha = 0; alpha < options.alpha.size(); ++alpha) {
    if (study.target_groups.empty() || options.alpha.size() > 1)
      text += fmt::format("\nAlpha {}:", options.alpha[alpha]);
    text += fmt::format("\n{}", format_result_tables(study, study.standings, alpha));
    if (alpha == 0) text += format_skipped_methods(study.standings);
  }
  text += format_tuning_table(study.standings);
  for (const Sweep& sweep : study.sweeps) {
    text +=
        fmt::format("\nThe paper's model by {}, after at most {} episodes:\n{}{}", sweep.name, sweep.episodes,
                    format_result_tables(study, sweep.standings, 0), format_skipped_methods(sweep.standings));
  }
  return text + format_streak_table(study.streaks) +
         fmt::format("\ntpgr {}, data checksum {}, seed {}, split seed {}\n", study.version, study.checksum,
                     options.seed, options.split_seed);
}

std::string render_json(const Study& study) {
  return dump_json(make_study_json(study)) + '\n';
}

std::string render_html(const Study& study, std::string_view title) {
  Json json = make_study_json(study);
  json["title"] = title;
  if (!study.tree_method.empty())
    json["tree"] = {{"method", study.tree_method}, {"root", make_tree_json(study.tree)}};

  const size_t placeholder_offset = kPage.find(kStudyPlaceholder);
  std::string page(kPage.substr(0, placeholder_offset));
  // Escaping '<' keeps user text from closing the script element that holds the JSON.
  for (const char character : dump_json(json)) character == '<' ? page += "\\u003c" : page += character;
  return page += kPage.substr(placeholder_offset + kStudyPlaceholder.size());
}

void check_report_destination(const std::filesystem::path& path, bool force) {
  check_replaceable(path, kPage.substr(0, kPage.find("</title>")), "tpgr report", force);
}

void save_report(const Study& study, std::string_view title, const std::filesystem::path& path, bool force) {
  save_report(render_html(study, title), path, force);
}

void save_report(std::string_view page, const std::filesystem::path& path, bool force) {
  check_report_destination(path, force);
  write_atomically(path, std::array<std::string_view, 1>{page});
}

}  // namespace tpgr
