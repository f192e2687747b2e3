#pragma once

#include <cstdint>
#include <optional>

#include "decision_log/readers/log_window_reader.h"
#include "store/model_registry.h"
#include "tpgr/decision_log.h"
#include "tpgr/model.h"

namespace tpgr::server {

/// Splits the store's log into consecutive batches. It counts impressions one time window at a time, and
/// rereads the windows together once they fill a batch. A decision is therefore read at most twice, a batch
/// excludes sessions that were erased while it filled, and memory does not grow with the backlog.
class BatchReader {
 public:
  /// Starts with the decisions whose rewards were finalized after `options.since`.
  BatchReader(StoreAddress store, LogOptions options);

  /// Returns a batch if the next window completes `batch_size` impressions. A failed call can be retried.
  std::optional<DecisionLog> read_next_window(const Model& model, std::uint64_t batch_size);
  /// Seconds of log after the last window.
  double lag() const { return lag_; }

 private:
  StoreAddress store_;
  LogWindowReader windows_{store_.location};
  LogOptions options_;  // `since` is the start of the next batch.
  double counted_until_;
  std::uint64_t pending_impressions_ = 0;
  double impressions_per_record_ = 4;
  double lag_ = 0;
};

}  // namespace tpgr::server
