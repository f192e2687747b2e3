#pragma once

#include <prometheus/counter.h>
#include <prometheus/family.h>
#include <prometheus/histogram.h>

#include <atomic>
#include <map>
#include <string>

#include "learning/status.h"
#include "tpgr/model.h"

namespace tpgr::server {

/// Thread-safe. Labels come from the route table, never from a request, so their cardinality is bounded.
struct Metrics {
  /// Returns the Prometheus text format. The arguments supply the gauges that are read at scrape time.
  std::string format_text(const ModelInfo& model, std::size_t connection_count, bool is_store_healthy) const;

  prometheus::Family<prometheus::Counter> requests{
      "tpgr_requests_total", "Responses by route and status", {}};
  prometheus::Family<prometheus::Histogram> durations{
      "tpgr_request_duration_seconds", "Time from a complete request to its response", {}};
  std::atomic<std::size_t> cached_sessions = 0;
  LearnerStatus learner;
};

/// Caches one route's time series for one event loop, so that a request needs no lookup by label.
class RouteMetrics {
 public:
  RouteMetrics(Metrics& metrics, std::string_view method, std::string_view route);

  void record_response(int status, double seconds);

 private:
  Metrics& metrics_;
  std::map<std::string, std::string> labels_;
  std::map<int, prometheus::Counter*> counters_by_status_;
  prometheus::Histogram* durations_ = nullptr;
};

}  // namespace tpgr::server
