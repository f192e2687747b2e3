// Text and JSON formatting that several reports share.
#pragma once

#include <fmt/format.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "tpgr/decision_log.h"
#include "tpgr/evaluation.h"

namespace tpgr {

using Json = nlohmann::ordered_json;

/// Returns one line. Invalid UTF-8 bytes become U+FFFD.
inline std::string dump_json(const Json& json) {
  return json.dump(-1, ' ', false, Json::error_handler_t::replace);
}

inline std::string format_estimate(const Estimate& estimate, bool with_sign = false) {
  const std::string mean =
      with_sign ? fmt::format("{:+.4f}", estimate.mean) : fmt::format("{:.4f}", estimate.mean);
  return estimate.half_width ? fmt::format("{} ± {:.4f}", mean, *estimate.half_width) : mean;
}

using TextRows = std::vector<std::vector<std::string>>;

/// Aligns the first column left and the others right.
inline std::string format_table(const TextRows& rows) {
  const auto count_code_points = [](const std::string& cell) -> size_t {
    return std::ranges::count_if(cell, [](char byte) { return (byte & 0xc0) != 0x80; });
  };
  std::vector<size_t> widths(rows.front().size());
  for (const auto& row : rows) {
    for (size_t column = 0; column < row.size(); ++column)
      widths[column] = std::max(widths[column], count_code_points(row[column]));
  }
  std::string text;
  for (const auto& row : rows) {
    text += fmt::format("  {:<{}}", row[0], widths[0]);
    for (size_t column = 1; column < row.size(); ++column)
      text += fmt::format("  {:>{}}", row[column], widths[column]);
    text += '\n';
  }
  return text;
}

inline std::string describe_target_group(const TargetGroup& group) {
  const char* const targets = group.name == "new"      ? "Items new to the user"
                              : group.name == "repeat" ? "Repeated items, in lists that allow repeats"
                              : group.name == "any"    ? "Any item, in lists that allow repeats"
                                                       : "New visitors";
  return fmt::format("{} ({} users)", targets, group.users);
}

inline Json null_if_empty(const std::string& text) {
  return text.empty() ? Json() : Json(text);
}

inline Json make_json(const std::optional<double>& value) {
  return value ? Json(*value) : Json();
}

inline Json make_json(const Estimate& estimate) {
  return {{"mean", estimate.mean}, {"ci95", make_json(estimate.half_width)}};
}

inline Json make_json(const LogCounts& counts) {
  return {{"shown", counts.shown},
          {"waiting", counts.waiting},
          {"already_learned", counts.already_learned},
          {"bad_probability", counts.bad_probability},
          {"unexplored", counts.unexplored},
          {"unknown_rule", counts.unknown_rule},
          {"unknown_item", counts.unknown_item},
          {"used", counts.used}};
}

/// Returns null for an empty optional.
template <class Value>
Json make_json(const std::optional<Value>& value) {
  return value ? make_json(*value) : Json();
}

inline std::string format_log_usage(const LogCounts& counts) {
  return fmt::format("{} of the log's {} impressions used\n", counts.used, counts.shown);
}

}  // namespace tpgr
