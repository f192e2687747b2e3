#pragma once

#include <string>

#include "dataset/reward_scale.h"
#include "decision_log/reward_attribution.h"

namespace tpgr {

/// Reads consecutive time windows of a service's log, all with the same `wait`. It reuses the previous
/// window's low-response interval, so that a window need not look back over the whole `wait`.
class LogWindowReader {
 public:
  explicit LogWindowReader(std::string state) : state_(std::move(state)) {}

  /// Returns the same decisions as `DecisionLog::read`. `window.until` must be in the past.
  DecisionTable read(const RewardScale& scale, const LogOptions& window);

 private:
  std::string state_;
  LowResponseInterval low_response_;
};

}  // namespace tpgr
