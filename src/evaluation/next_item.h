// Next-item evaluation: a user's events before a split time are the history, and the positive events from
// that time on are the targets.
#pragma once

#include <optional>

#include "dataset/event_log.h"
#include "evaluation/metrics.h"

namespace tpgr {

/// One user's request and its targets. Each list of targets has distinct items.
struct NextItemCase {
  double split_time = 0;  ///< Also the time of the request.
  std::vector<Event> history;
  std::vector<ItemId> new_targets;
  std::vector<ItemId> repeat_targets;  ///< The targets that are in the history.
  bool is_new_visitor = false;
};

struct TimeSplitRule {
  /// The split time of all users. If empty, each user's is the time of their last positive event.
  std::optional<double> date;

  /// Returns nullopt unless the options select a next-item or date split. Throws InputError for invalid ones.
  static std::optional<TimeSplitRule> from_options(std::string_view split, const std::string& split_date,
                                                   const std::string& time_format);

  /// Returns NaN if `events` has no target.
  double find_split_time(std::span<const Event> events) const;
  /// Returns nullopt if `events` has no target, or has no history and there is no `date`. An event without a
  /// time is in the history. Items from `item_count` on are unknown to the methods, so they are removed from
  /// the history but remain targets.
  std::optional<NextItemCase> make_case(std::span<const Event> events, size_t item_count) const;
  /// Returns the option that selects this rule, for messages.
  std::string format_option() const;
  /// Throws InputError, which says that this rule leaves no history or no target in a log with these `times`.
  [[noreturn]] void throw_empty_split(std::string_view log_name, std::span<const double> times) const;
};

/// Throws InputError if `times` is empty. `option` is the formatted option that needs them.
void require_times(std::span<const double> times, std::string_view log_name, std::string_view option);

/// Returns the next-item cases of those `users` who have one.
std::vector<NextItemCase> make_next_item_cases(const EventLog& events, std::span<const UserId> users);

inline constexpr size_t kMetricsPerTargetGroup = 3;

struct TargetGroupMetrics {
  TargetGroup targets;
  std::array<Metric, kMetricsPerTargetGroup> metrics;  ///< NDCG, hit rate and reciprocal rank.
};

/// Returns the groups that have users, in the order of `compute_next_item_metrics`.
std::vector<TargetGroup> find_target_groups(std::span<const NextItemCase> cases);
std::vector<TargetGroupMetrics> compute_next_item_metrics(const AgentFactory& make_agent,
                                                          std::span<const NextItemCase> cases, size_t k);

struct NamedAgentFactory {
  std::string name;
  AgentFactory make_agent;
};

std::vector<NextItemResult> compare_next_item_metrics(const AgentFactory& make_agent,
                                                      std::span<const NamedAgentFactory> baselines,
                                                      std::span<const NextItemCase> cases, size_t k);

}  // namespace tpgr
