#pragma once

#include <array>
#include <cstdint>
#include <filesystem>
#include <map>
#include <string>

#include "base/array.h"

namespace tpgr {

enum class StopReason : std::uint8_t {
  kRunning,
  kConverged,
  kIterationLimit,
  kTimeLimit,
  kInterrupted,
  kDiverged
};

/// The progress of one training stage. With the data and options, it determines the rest of the stage.
struct StageState {
  StopReason stop_reason = StopReason::kRunning;
  std::uint64_t iteration_count = 0;
  std::uint64_t best_iteration = 0;
  double best_score = 0;
  Array<float> best_parameters;  ///< At the best validation score.
  Array<float> current_state;    ///< The parameters, then the optimizer states.

  static void serialize(auto& self, auto& archive) {
    archive("ending", self.stop_reason);
    archive("rounds", self.iteration_count);
    archive("best_round", self.best_iteration);
    archive("best_score", self.best_score);
    archive("best", self.best_parameters);
    archive("current", self.current_state);
  }
};

/// The states of a training run's stages, by name, and the file that stores them.
class Checkpoint {
 public:
  /// A checkpoint that records nothing.
  Checkpoint() = default;
  /// Loads the file if it is intact and has the same `fingerprint`, or else starts empty. Unless `force`
  /// is set, throws InputError if `path` is a non-empty file of another type.
  Checkpoint(std::filesystem::path path, std::uint64_t fingerprint, bool force = false);

  bool is_enabled() const { return !path_.empty(); }
  bool resumed() const { return resumed_; }
  /// Returns null for a stage that has not started.
  const StageState* find(const std::string& stage) const;
  void record(const std::string& stage, StageState state) { stages_[stage] = std::move(state); }
  void write() const;

 private:
  std::filesystem::path path_;
  std::uint64_t fingerprint_ = 0;
  bool resumed_ = false;
  std::map<std::string, StageState> stages_;
};

/// Returns the value of `stopped` in the public results.
inline const char* get_stop_reason_name(StopReason reason) {
  constexpr std::array kNames{"", "converged", "budget", "time-limit", "interrupted", "diverged"};
  return kNames[static_cast<std::size_t>(reason)];
}

}  // namespace tpgr
