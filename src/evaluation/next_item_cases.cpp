#include <fmt/chrono.h>

#include <cmath>

#include "base/index_map.h"
#include "evaluation/next_item.h"
#include "io/tables/times.h"
#include "tpgr/error.h"

namespace tpgr {
namespace {

std::string format_utc_time(double time) {
  constexpr double kMaxAbsoluteTime = 1e12;
  const auto seconds = static_cast<std::time_t>(std::clamp(time, -kMaxAbsoluteTime, kMaxAbsoluteTime));
  return fmt::format("{:%F %T}", fmt::gmtime(seconds));
}

}  // namespace

std::optional<TimeSplitRule> TimeSplitRule::from_options(std::string_view split,
                                                         const std::string& split_date,
                                                         const std::string& time_format) {
  if (split_date.empty()) return split == "next-item" ? std::optional(TimeSplitRule()) : std::nullopt;
  const TimeSplitRule rule{
      try_parse_time(split_date, "").or_else([&] { return try_parse_time(split_date, time_format); })};
  if (!rule.date) {
    throw InputError(fmt::format("{} is {:?}; give an ISO date such as 2024-11-01, or a Unix time",
                                 tpgr::format_option("split-date"), split_date));
  }
  if (split != "random") {
    throw InputError(fmt::format("{} and {} are two different splits; give only one",
                                 tpgr::format_option("split", split), rule.format_option()));
  }
  return rule;
}

double TimeSplitRule::find_split_time(std::span<const Event> events) const {
  double last_positive_time = kNoTime;
  for (const Event& event : events) {
    if (event.reward > 0) last_positive_time = std::fmax(last_positive_time, event.time);
  }
  const double split_time = date.value_or(last_positive_time);
  return last_positive_time >= split_time ? split_time : kNoTime;
}

std::optional<NextItemCase> TimeSplitRule::make_case(std::span<const Event> events, size_t item_count) const {
  NextItemCase result{.split_time = find_split_time(events)};
  if (std::isnan(result.split_time)) return {};
  IndexMap history_items;
  IndexMap targets;
  for (Event event : events) {
    if (event.time >= result.split_time) {
      if (event.reward > 0) targets.insert(event.item);
      continue;
    }
    const size_t distinct_count = history_items.size();
    event.is_repeat = history_items.insert(event.item) < distinct_count;
    if (event.item < item_count) result.history.push_back(event);
  }
  result.is_new_visitor = history_items.size() == 0;
  if (result.is_new_visitor && !date) return {};
  for (const ItemId item : targets.keys())
    (history_items.find(item) == kNone ? result.new_targets : result.repeat_targets).push_back(item);
  return result;
}

std::string TimeSplitRule::format_option() const {
  return date ? tpgr::format_option("split-date") : tpgr::format_option("split", "next-item");
}

void TimeSplitRule::throw_empty_split(std::string_view log_name, std::span<const double> times) const {
  if (!date) {
    throw InputError(fmt::format(
        "{}: no user has a like that is later than another of their rows, which {} needs; check the time "
        "column, or use another split",
        log_name, format_option()));
  }
  double first_time = HUGE_VAL;
  double last_time = -HUGE_VAL;
  for (const double time : times) {
    first_time = std::fmin(first_time, time);
    last_time = std::fmax(last_time, time);
  }
  throw InputError(fmt::format(
      "{}: {} is {} UTC, but the log runs from {} to {}; give a date with rows before it and likes after it",
      log_name, format_option(), format_utc_time(*date), format_utc_time(first_time),
      format_utc_time(last_time)));
}

void require_times(std::span<const double> times, std::string_view log_name, std::string_view option) {
  if (!times.empty()) return;
  throw InputError(
      fmt::format("{}: {} needs a time column; name it with {}", log_name, option, format_option("columns")));
}

std::vector<NextItemCase> make_next_item_cases(const EventLog& events, std::span<const UserId> users) {
  std::vector<NextItemCase> cases;
  std::vector<Event> user_events;
  for (const UserId user : users) {
    events.get_events(user, user_events);
    if (auto test_case = TimeSplitRule().make_case(user_events, events.item_count()))
      cases.push_back(std::move(*test_case));
  }
  return cases;
}

}  // namespace tpgr
