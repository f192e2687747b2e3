#include "tpgr/reports.h"

#include "dataset/cells.h"
#include "experiment/report/formatting.h"

namespace tpgr {
namespace {

using tpgr::make_json;  // Otherwise the overloads below would hide those of formatting.h.

Json make_json(const NextItemResult& result) {
  Json json{{"users", result.targets.users}};
  for (const NextItemComparison& row : result.metrics) {
    Json& entry = json[row.metric] = {{"model", make_json(row.model)}};
    for (const BaselineEstimate& baseline : row.baselines)
      (entry[baseline.name] = make_json(baseline.value))["difference"] = make_json(baseline.difference);
  }
  return json;
}

std::string format_next_item_table(const NextItemResult& result) {
  TextRows rows{{"", "model"}};
  for (const BaselineEstimate& baseline : result.metrics.front().baselines)
    rows.front().push_back(baseline.name);
  for (const NextItemComparison& row : result.metrics) {
    rows.push_back({row.metric, format_estimate(row.model)});
    for (const BaselineEstimate& baseline : row.baselines)
      rows.back().push_back(format_estimate(baseline.value));
  }
  return fmt::format("{}:\n{}", describe_target_group(result.targets), format_table(rows));
}

Json make_json(const Evaluation& evaluation) {
  Json json{{"users", evaluation.users}, {"held_out", evaluation.held_out}};
  for (const Comparison& row : evaluation.metrics) {
    json[row.metric] = {{"model", make_json(row.model)},
                        {"fixed_list", make_json(row.fixed_list)},
                        {"difference", make_json(row.difference)}};
  }
  json["notes"] = evaluation.notes;
  for (const NextItemResult& result : evaluation.next_item)
    json["next_item"][result.targets.name] = make_json(result);
  return json;
}

Json make_json(const DataSummary& summary) {
  return {{"rows", summary.rows},
          {"users", summary.users},
          {"items", summary.items},
          {"repeated_pairs", summary.repeated_pairs},
          {"skipped_rows", summary.skipped_rows},
          {"rows_without_user", summary.rows_without_user},
          {"separator", summary.separator},
          {"header", summary.has_header},
          {"times", summary.has_times},
          {"columns", summary.columns},
          {"feedback", summary.feedback},
          {"rewards", summary.rewards},
          {"files", summary.files},
          {"notes", summary.notes}};
}

Json make_json(const ModelInfo& info) {
  Json options;
  TrainOptions::for_each_option(info.options, [&](const Option& option, const auto& value) {
    if (option.recorded) options[std::string(option.name)] = shown(value);
  });
  return {{"format_version", info.format_version},
          {"items", info.items},
          {"users", info.users},
          {"depth", info.depth},
          {"fanout", info.fanout},
          {"tree_file", null_if_empty(info.tree_file)},
          {"holds_rows", info.has_rows},
          {"titles", info.has_titles},
          {"feedback", info.feedback},
          {"rewards", info.rewards},
          {"sequence_parts", info.sequence_parts},
          {"used_context_keys", info.used_context_keys},
          {"ignored_context_keys", info.ignored_context_keys},
          {"options", options}};
}

std::string_view describe_user_storage(const ModelInfo& info) {
  if (!info.has_rows) return "";
  return info.format_version == 1 ? ", whose rows it holds" : ", whose rows are in its .users file";
}

std::string describe_input(const DataSummary& summary) {
  constexpr size_t kMaxListedFiles = 8;
  const std::span<const std::string> files = summary.files;
  if (files.empty()) {
    return fmt::format("columns in memory, {}; {}", summary.has_header ? "with a header" : "no header",
                       summary.columns);
  }
  return fmt::format("{}{}", fmt::join(files.first(std::min(files.size(), kMaxListedFiles)), "\n          "),
                     files.size() > kMaxListedFiles
                         ? fmt::format("\n          and {} more", files.size() - kMaxListedFiles)
                         : "");
}

Json make_json(const OffPolicyEstimates& estimates) {
  Json json{{"steps", estimates.steps},
            {"sessions", estimates.sessions},
            {"effective_sample_size", estimates.effective_sample_size},
            {"mean_weight", estimates.mean_weight},
            {"refusal", null_if_empty(estimates.refusal)},
            {"logged", make_json(estimates.logged)},
            {"estimates", Json()}};
  for (const OffPolicyEstimates::Row& row : estimates.rows)
    json["estimates"][row.estimator] = {{"reward", make_json(row.reward)},
                                        {"difference", make_json(row.difference)}};
  return json;
}

}  // namespace

std::string as_text(const DataSummary& summary) {
  if (summary.rows == 0)
    return fmt::format("data      {} items, and no log\nfeedback  {}: {}\n", summary.items, summary.feedback,
                       summary.rewards);
  return fmt::format(
      "data      {} rows, {} users, {} items, {} repeated pairs merged\n"
      "read as   {}\n"
      "feedback  {}: {}\n",
      summary.rows, summary.users, summary.items, summary.repeated_pairs, describe_input(summary),
      summary.feedback, summary.rewards);
}

std::string as_text(const Evaluation& evaluation) {
  constexpr std::string_view kRowFormat = "  {:<12} {:>17} {:>17} {:>18}\n";
  const std::string_view status = evaluation.held_out ? "held-out" : "TRAINING (not held-out)";
  std::string text;
  if (!evaluation.next_item.empty()) {
    text = fmt::format("Next-item prediction of {} targets, with 95% intervals.\n", status);
    for (const NextItemResult& result : evaluation.next_item) text += format_next_item_table(result);
    if (evaluation.metrics.empty()) return text;
    text += '\n';
  }
  text += fmt::format("Mean over {} {} users, with 95% intervals:\n", evaluation.users, status);
  text += fmt::format(kRowFormat, "", "model", "fixed list", "difference");
  for (const Comparison& row : evaluation.metrics) {
    text += fmt::format(kRowFormat, row.metric, format_estimate(row.model), format_estimate(row.fixed_list),
                        format_estimate(row.difference, true));
  }
  return text;
}

std::string as_text(const ModelInfo& info) {
  std::string text = fmt::format(
      "model     format version {}, learned from {} users{}\n"
      "tree      {} items{}, depth {}, fanout {}{}\n"
      "feedback  {}: {}\n",
      info.format_version, info.users, describe_user_storage(info), info.items,
      info.has_titles ? " with titles" : "", info.depth, info.fanout,
      info.tree_file.empty() ? "" : ", from a " + format_option(info.tree_file) + " file", info.feedback,
      info.rewards);
  if (!info.sequence_parts.empty())
    text += fmt::format("sequence  {}\n", fmt::join(info.sequence_parts, ", "));
  if (!info.used_context_keys.empty() || !info.ignored_context_keys.empty()) {
    const auto join_keys = [](const std::vector<std::string>& keys) {
      return keys.empty() ? "none" : escape_control_bytes(fmt::to_string(fmt::join(keys, ", ")));
    };
    text += fmt::format("context   used: {}; ignored: {}\n", join_keys(info.used_context_keys),
                        join_keys(info.ignored_context_keys));
  }
  text += "options  ";
  TrainOptions::for_each_option(info.options, [&](const Option& option, const auto& value) {
    if (option.recorded) text += ' ' + format_option(option.name, fmt::to_string(shown(value)));
  });
  return text + '\n';
}

std::string as_text(const TrainResult& result) {
  if (result.model.info().users == 0) return "";
  return result.evaluation ? as_text(*result.evaluation)
                           : "Too few users for a test set, so there is no quality report.\n";
}

std::string as_text(const UpdateResult& result) {
  if (result.log && result.added + result.removed + result.rows == 0) return format_log_usage(*result.log);
  return fmt::format("{} item(s) added, {} removed, {} row(s) learned; the model has {} items\n",
                     result.added, result.removed, result.rows, result.model.info().items) +
         (result.log ? format_log_usage(*result.log) : "");
}

std::string as_text(const Progress& progress) {
  std::string line = progress.stage;
  if (progress.episodes > 0) line += fmt::format(", {}k episodes", (progress.episodes + 500) / 1000);
  if (progress.validation) line += fmt::format(": {:.4f} (best {:.4f}", *progress.validation, *progress.best);
  if (progress.fixed_list) line += fmt::format(", fixed list {:.4f}", *progress.fixed_list);
  if (progress.validation) line += ')';
  return line;
}

std::string as_json(const UpdateResult& result) {
  return dump_json({{"added", result.added},
                    {"removed", result.removed},
                    {"rows", result.rows},
                    {"log", make_json(result.log)},
                    {"model", make_json(result.model.info())},
                    {"notes", result.notes}}) +
         '\n';
}

std::string as_json(const DataSummary& summary) {
  return dump_json(make_json(summary)) + '\n';
}

std::string as_json(const Evaluation& evaluation) {
  return dump_json(make_json(evaluation)) + '\n';
}

std::string as_json(const ModelInfo& info) {
  return dump_json(make_json(info)) + '\n';
}

std::string as_json(const TrainResult& result, const DataSummary& data, double seconds) {
  return dump_json({{"data", make_json(data)},
                    {"model", make_json(result.model.info())},
                    {"stopped", result.stopped},
                    {"resumed", result.resumed},
                    {"seconds", seconds},
                    {"notes", result.notes},
                    {"evaluation", result.evaluation ? make_json(*result.evaluation) : Json()}}) +
         '\n';
}

std::string json_string(std::string_view text) {
  return dump_json(text);
}

std::string as_text(const OffPolicyEstimates& estimates) {
  if (!estimates.logged) return fmt::format("No estimate: {}.\n", estimates.refusal);
  constexpr std::string_view kRowFormat = "  {:<14} {:>17} {:>18}\n";
  std::string text = fmt::format("Reward per impression, over {} in {} sessions, with 95% intervals:\n",
                                 estimates.steps, estimates.sessions);
  text += fmt::format(kRowFormat, "", "reward", "minus logged");
  text += fmt::format("  {:<14} {:>17}\n", "logged", format_estimate(*estimates.logged));
  for (const OffPolicyEstimates::Row& row : estimates.rows)
    text += fmt::format(kRowFormat, row.estimator, format_estimate(row.reward),
                        format_estimate(row.difference, true));
  return text + fmt::format("Effective sample size {:.0f}, mean weight {:.3f}\n",
                            estimates.effective_sample_size, estimates.mean_weight);
}

std::string as_text(const LogEvaluation& evaluation) {
  return as_text(evaluation.estimates) + format_log_usage(evaluation.counts) +
         (evaluation.held_out ? "" : "These are TRAINING (not held-out) decisions\n");
}

std::string as_text(const Verdict& verdict) {
  std::string text = fmt::format("{}: {}.\n", verdict.promote ? "Promote" : "Do not promote", verdict.reason);
  if (verdict.gain)
    text +=
        fmt::format("Gain per impression, with its 95% interval: {}\n", format_estimate(*verdict.gain, true));
  return text + format_log_usage(verdict.counts);
}

std::string as_json(const OffPolicyEstimates& estimates) {
  return dump_json(make_json(estimates)) + '\n';
}

std::string as_json(const LogEvaluation& evaluation) {
  Json json = make_json(evaluation.estimates);
  json.update({{"held_out", evaluation.held_out},
               {"log", make_json(evaluation.counts)},
               {"notes", evaluation.notes}});
  return dump_json(json) + '\n';
}

std::string as_json(const Verdict& verdict) {
  return dump_json({{"promote", verdict.promote},
                    {"worse", verdict.worse},
                    {"reason", verdict.reason},
                    {"gain", make_json(verdict.gain)},
                    {"log", make_json(verdict.counts)},
                    {"notes", verdict.notes}}) +
         '\n';
}

}  // namespace tpgr
