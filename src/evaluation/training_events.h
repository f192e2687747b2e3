// Selects the events that a method may train on.
#pragma once

#include "evaluation/next_item.h"

namespace tpgr {

/// Returns the log's rows, unless they add nothing to the merged rewards of `dataset`.
std::optional<EventLog> read_events(const Dataset& dataset, const RawEvents* raw_events);

/// Returns the events for which `is_kept(user, time)` is true. All users keep their indices.
EventLog filter_events(const EventLog& events, const std::function<bool(UserId, double)>& is_kept);

/// A log that is split into past events for training and targets for testing.
struct TimeSplit {
  /// Splits `raw_log`, which holds the raw values of `dataset`, and samples at most `max_case_count` cases.
  TimeSplit(const Dataset& dataset, const EventLog& raw_log, const TimeSplitRule& rule, size_t max_case_count,
            Random random);

  bool is_empty() const { return cases.empty() || data.interactions.entries.empty(); }

  EventLog raw_past;  ///< With raw values, because merging repeats needs them.
  EventLog events;    ///< `raw_past` with rewards.
  Dataset data;       ///< `raw_past` merged as for training, with all users and items of the log.
  std::vector<NextItemCase> cases;
  std::vector<UserId> case_users;
};

/// Returns the time from which the latest `fraction` of `times` starts, from a sample. NaN if there is none.
double estimate_recent_time(std::span<const double> times, double fraction);

}  // namespace tpgr
