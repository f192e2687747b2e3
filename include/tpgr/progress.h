/// @file
/// Progress reports and early stopping for long-running calls.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>

namespace tpgr {

/// A progress report.
struct Progress {
  std::string stage;                 ///< The name of the current stage.
  std::uint64_t episodes = 0;        ///< The number of episodes so far in this stage.
  std::optional<double> validation;  ///< The latest validation score.
  std::optional<double> best;        ///< The best validation score in this stage.
  std::optional<double> fixed_list;  ///< The non-personalized baseline's validation score.
};

/// Optional callbacks, which are never called concurrently.
struct Callbacks {
  /// Receives each progress report.
  std::function<void(const Progress&)> progress;
  /// Polled frequently. Returning true ends training with the best model so far.
  std::function<bool()> should_stop;
};

}  // namespace tpgr
