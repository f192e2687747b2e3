#pragma once

#include <algorithm>
#include <array>
#include <cmath>

#include "decision_log/decision_table.h"

namespace tpgr {

/// The decisions that a model was trained on, so that none is trained on twice or evaluated as held out.
/// Model files store each Span as raw bytes, so its layout must not change.
struct LearnedLogs {
  struct Span {
    static constexpr size_t kSketchSize = 16;

    std::uint64_t table_hash;  ///< `DecisionTable::table_hash`, which is 0 for a service's log.
    double first;  ///< Inclusive bounds on `finalized_at` for a service's log, or on `made_at` for a table.
    double last;
    /// `table_hash` selects the active member.
    union {
      double wait = 0;      ///< For a service's log: `LogOptions::wait`.
      double table_digest;  ///< For a table: a hash of its decisions in [first, last].
    };
    /// A bottom-k sketch: the lowest decision fingerprints in ascending order, padded with zeros. It tells
    /// apart the logs of two services that cover the same period.
    std::array<std::uint64_t, kSketchSize> sketch{};

    bool covers(const DecisionTable& log, const LoggedDecision& decision) const;
  };
  Array<Span> spans;
  /// The earliest `made_at` in a service's spans. Decisions expire in that order, and `Span::first` may be up
  /// to `wait` later. Infinite if there is none, or if the model file does not record it.
  double first_decision_time = HUGE_VAL;

  /// Returns the spans that may refer to the decisions of `log`.
  LearnedLogs select_for_log(const DecisionTable& log) const;
  /// Call it on the result of `select_for_log(log)`.
  bool contains(const DecisionTable& log, const LoggedDecision& decision) const {
    return std::ranges::any_of(spans, [&](const Span& span) { return span.covers(log, decision); });
  }
  /// Returns the latest finalization time of a service's decision, or 0.
  double get_last_service_time() const;
  /// Returns whether all decisions of `other` are included, except a service's decisions that were finalized
  /// within `max_lag_seconds` after `get_last_service_time()`.
  bool includes(const LearnedLogs& other, double max_lag_seconds) const;
  /// Returns whether `log` still has the earliest and the sketched decisions of every span.
  bool can_retrain_from(const DecisionTable& log) const;
  /// Adds the finalized decisions of `log`, extending the last span if they continue it.
  void add(const DecisionTable& log);

  static void serialize(auto& self, auto& archive) {
    archive("spans", self.spans);
    if (archive.has_optional_section("first_decision_time", std::isfinite(self.first_decision_time)))
      archive("first_decision_time", self.first_decision_time);
  }
};

}  // namespace tpgr
