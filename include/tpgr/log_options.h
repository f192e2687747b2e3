/// @file
/// The parts of the decision log API that need no model: options, counts and export.
#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <limits>
#include <string>
#include <string_view>
#include <vector>

#include "tpgr/option.h"

namespace tpgr {

/// How a decision log is read.
struct LogOptions {
  double wait = 600;  ///< The attribution window: seconds until an impression counts as having no feedback.
  /// Selects the decisions whose rewards became final in (`since`, `until`], in Unix seconds. The time to
  /// read a server's state is then proportional to the sessions with such decisions.
  double since = -std::numeric_limits<double>::infinity();
  /// While a server is running, keep this 1 or 2 seconds in the past, because a record is timestamped before
  /// it is written.
  double until = std::numeric_limits<double>::infinity();

  /// Calls `visit(option, field)` for each option.
  static void for_each_option(auto& self, auto&& visit) {
    visit(Option{"wait", "Attribution window: seconds to wait for feedback on an impression", 0, 1e9},
          self.wait);
  }
};

/// Impression counts of a log. Each impression is counted in `shown` and in the first other field that
/// applies.
struct LogCounts {
  std::uint64_t shown = 0;            ///< All impressions.
  std::uint64_t waiting = 0;          ///< The reward is not final yet.
  std::uint64_t already_learned = 0;  ///< The model has already been trained on it.
  std::uint64_t bad_probability = 0;  ///< The propensity is missing, 0 or above 1.
  std::uint64_t unexplored = 0;       ///< The propensity is 1.
  std::uint64_t unknown_rule = 0;     ///< Its `where` rule has a key that the model lacks.
  std::uint64_t unknown_item = 0;     ///< The item is not in the model's catalog.
  std::uint64_t used = 0;             ///< Usable for training or evaluation.

  /// Returns one message per reason for which impressions were skipped.
  std::vector<std::string> notes() const;
};

/// Exports a server's decision log as CSV that `DecisionLog::read` accepts, and returns warnings. `state` is
/// a state directory or a `redis://` URL. `write` receives the text in chunks.
std::vector<std::string> export_log(const std::string& state, const LogOptions& options,
                                    const std::function<void(std::string_view)>& write);
/// Writes the output of `export_log` to `path` atomically, with mode 600. Unless `force` is set, it replaces
/// only an earlier export or an empty file.
std::vector<std::string> save_log(const std::string& state, const LogOptions& options,
                                  const std::filesystem::path& path, bool force = false);

}  // namespace tpgr
