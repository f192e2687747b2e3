#pragma once

#include "base/types.h"

namespace tpgr {

/// The same features mean different things in each phase, so each has its own ranker and beam width. Several
/// small networks rank better than one.
enum SessionPhase : std::uint8_t {
  kHistoryPhase,    ///< Mostly interactions with tail items, which the user must have found unaided.
  kColdStartPhase,  ///< The first kColdStartSteps events of a user without such a history.
  kWarmPhase,       ///< Any later event.
  /// Predicts the next event. In a model that has learned from order, times or impressions, it replaces the
  /// others except in a session that is shown one item at a time.
  kSequencePhase,
  kPhaseCount,
};

/// Every model has the phases below this one.
inline constexpr size_t kBasePhaseCount = kSequencePhase;

inline constexpr size_t kColdStartSteps = 40;
inline constexpr size_t kHistoryListLength = 20;

/// Returns the list length that the phase's ranker and beam width are trained for.
constexpr size_t get_default_list_length(SessionPhase phase) {
  return phase == kHistoryPhase || phase == kSequencePhase ? kHistoryListLength : 1;
}

}  // namespace tpgr
