// The in-memory form of a decision log, read from either a service's state or a table.
#pragma once

#include <cmath>
#include <string>
#include <vector>

#include "dataset/id_table.h"
#include "dataset/log.h"
#include "tpgr/filter.h"

namespace tpgr {

/// One row of a user's FeedbackHistory.
struct LoggedInteraction {
  std::uint32_t item;  ///< An index into `DecisionTable::items`.
  float value;         ///< On the model's feedback scale; kNoValue for no feedback.
  double time = kNoTime;
  bool is_repeat = false;
  bool was_skipped = false;
};

/// One position of a slate.
struct LoggedImpression {
  std::uint32_t item;
  float value;         ///< The merged feedback; kNoValue for none.
  double probability;  ///< The logged propensity, conditional on the earlier positions. NaN if missing.
};

struct LoggedRules {
  FilterRules filter;  ///< Its `exclude` is empty.
  bool repeats = false;
  /// The length of the prefix of `DecisionTable::hiding_changes` that was in force; 0 if no item was hidden.
  std::uint64_t hiding_change_count = 0;
};

struct LoggedDecision {
  /// The history is delta-encoded: the first `retained_count` entries of the previous decision's history,
  /// then `appended_count` entries from `first_interaction`.
  std::uint64_t first_interaction = 0;
  std::uint32_t retained_count = 0;
  std::uint32_t appended_count = 0;
  std::uint64_t first_impression = 0;
  std::uint32_t impression_count = 0;
  std::uint32_t rules_index = kNone;  ///< An index into `DecisionTable::rules`.
  /// The request's `exclude` list, as a range of `DecisionTable::excluded`.
  std::uint64_t first_excluded = 0;
  std::uint32_t excluded_count = 0;
  std::uint32_t context_index = kNone;  ///< An index into `DecisionTable::contexts`.
  /// When the rewards became final, in Unix seconds. Infinite while pending, and 0 in a third-party table.
  double finalized_at = 0;
  /// `finalized_at` for an infinite `wait`. An export lacks it, and gives `finalized_at`.
  double finalized_at_without_timeout = 0;
  double made_at = 0;
  double event_time = kNoTime;    ///< The time of its impressions in a history.
  double request_time = kNoTime;  ///< For `PolicySession::set_request_time`.

  bool is_pending() const { return std::isinf(finalized_at); }
};

struct DecisionTable {
  std::string name;  ///< For messages. Contains no password.
  /// A hash of a table's content, or 0 for a service's state and its export.
  std::uint64_t table_hash = 0;
  /// `LogOptions::since`. Decisions outside the requested window are omitted.
  double since = -HUGE_VAL;
  double until = -HUGE_VAL;  ///< `LogOptions::until`, if it was in the past when the log was read.
  double wait = 0;           ///< `LogOptions::wait`.
  IdTable items;
  /// Offsets into `decisions`. A decision without a session name is a session of its own. Sessions are sorted
  /// by the time of their last decision, so the order is deterministic.
  Array<std::uint64_t> session_offsets = Array<std::uint64_t>(1);
  Array<LoggedDecision> decisions;
  Array<LoggedInteraction> interactions;
  Array<LoggedImpression> impressions;
  Array<std::uint32_t> excluded;
  std::vector<LoggedRules> rules;          ///< Without duplicates.
  std::vector<ItemChange> hiding_changes;  ///< Every hide and unhide, in order.
  /// The distinct results of `encode_context_request`. They are text, because each model encodes its own way.
  IdTable contexts;
  std::vector<std::string> notes;

  std::span<const LoggedImpression> get_impressions(const LoggedDecision& decision) const {
    return impressions.slice(decision.first_impression, decision.impression_count);
  }
  size_t session_count() const { return session_offsets.size() - 1; }
  std::span<const LoggedDecision> get_session(size_t index) const {
    return decisions.slice(session_offsets[index], session_offsets[index + 1] - session_offsets[index]);
  }
};

}  // namespace tpgr
