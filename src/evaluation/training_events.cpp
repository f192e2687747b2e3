#include "evaluation/training_events.h"

#include <cmath>

#include "evaluation/test_users.h"
#include "io/read_dataset.h"

namespace tpgr {

std::optional<EventLog> read_events(const Dataset& dataset, const RawEvents* raw_events) {
  if (dataset.times.empty() && dataset.summary.rows <= dataset.interactions.entries.size()) return {};
  return make_event_log(dataset, raw_events);
}

EventLog filter_events(const EventLog& events, const std::function<bool(UserId, double)>& is_kept) {
  EventLog result{.rows = {.column_count = events.item_count()}};
  for (UserId user = 0; user < events.user_count(); ++user) {
    for (size_t entry = events.rows.starts[user]; entry < events.rows.starts[user + 1]; ++entry) {
      if (!is_kept(user, events.get_time(entry))) continue;
      result.rows.entries.push_back(events.rows.entries[entry]);
      if (!events.times.empty()) result.times.push_back(events.times[entry]);
    }
    result.rows.starts.push_back(result.event_count());
  }
  return result;
}

TimeSplit::TimeSplit(const Dataset& dataset, const EventLog& raw_log, const TimeSplitRule& rule,
                     size_t max_case_count, Random random)
    : events(make_event_log(raw_log.rows, raw_log.times, dataset.scale)) {
  std::vector<UserId> users = find_active_users(events.rows);
  random.shuffle(users);
  std::vector<double> split_times(events.user_count(), rule.date.value_or(HUGE_VAL));
  std::vector<Event> user_events;
  for (const UserId user : users) {
    events.get_events(user, user_events);
    std::optional<NextItemCase> test_case = rule.make_case(user_events, events.item_count());
    if (!test_case) continue;
    // Also for a user who is not sampled, so that the training data does not depend on `max_case_count`.
    split_times[user] = test_case->split_time;
    if (cases.size() == max_case_count) continue;
    cases.push_back(std::move(*test_case));
    case_users.push_back(user);
  }
  const auto is_past = [&](UserId user, double time) { return !(time >= split_times[user]); };
  raw_past = filter_events(raw_log, is_past);
  events = filter_events(events, is_past);

  Log log{.rows = raw_past.rows, .times = raw_past.times, .has_values = true};
  convert_to_rewards(log, dataset.scale);
  data = {.users = dataset.users,
          .catalog = dataset.catalog,
          .interactions = std::move(log.rows),
          .times = std::move(log.times),
          .scale = dataset.scale};
}

double estimate_recent_time(std::span<const double> times, double fraction) {
  constexpr size_t kMaxSampleSize = 1 << 16;
  std::vector<double> sample;
  // A fixed stride could select the same position in each user's history.
  Random random(0);
  for (size_t index = 0; index < std::min(times.size(), kMaxSampleSize); ++index) {
    const double time = times[times.size() > kMaxSampleSize ? random.uniform_index(times.size()) : index];
    if (!std::isnan(time)) sample.push_back(time);
  }
  if (sample.empty()) return kNoTime;
  const auto quantile = sample.begin() + static_cast<size_t>(fraction * (sample.size() - 1));
  std::ranges::nth_element(sample, quantile, std::greater());
  return *quantile;
}

}  // namespace tpgr
