/// @file
/// Logs of impressions with their propensities and rewards. See docs/decision-logs.md.
#pragma once

#include <cstdint>
#include <memory>

#include "tpgr/log_options.h"
#include "tpgr/model.h"

namespace tpgr {

struct DecisionTable;

/// A decision log in memory. Copies share their content.
class DecisionLog {
 public:
  /// Reads `source`: a server's state directory, its `redis://` URL, or a table with a propensity column.
  /// Feedback values are interpreted on the scale of `model`.
  static DecisionLog read(const Source& source, const Model& model, const LogOptions& options = {},
                          const ReadOptions& reading = {});

  /// Internal.
  explicit DecisionLog(std::shared_ptr<const DecisionTable> logged) : logged_(std::move(logged)) {}

  /// Returns the number of impressions whose rewards are final.
  std::uint64_t settled_items() const;
  /// Internal.
  const DecisionTable& logged() const { return *logged_; }

 private:
  std::shared_ptr<const DecisionTable> logged_;
};

}  // namespace tpgr
