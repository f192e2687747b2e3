#include "http/metrics.h"

#include <prometheus/text_serializer.h>

namespace tpgr::server {
namespace {

prometheus::ClientMetric make_counter_sample(std::uint64_t count,
                                             std::vector<prometheus::ClientMetric::Label> labels = {}) {
  return {.label = std::move(labels), .counter = {static_cast<double>(count)}};
}

}  // namespace

std::string Metrics::format_text(const ModelInfo& model, std::size_t connection_count,
                                 bool is_store_healthy) const {
  std::vector<prometheus::MetricFamily> families = requests.Collect();
  for (prometheus::MetricFamily& family : durations.Collect()) families.push_back(std::move(family));
  const auto add_gauge = [&](const char* name, const char* help, double value) -> prometheus::ClientMetric& {
    families.push_back({name, help, prometheus::MetricType::Gauge});
    prometheus::ClientMetric& metric = families.back().metric.emplace_back();
    metric.gauge.value = value;
    return metric;
  };
  add_gauge("tpgr_connections", "Open connections", connection_count);
  add_gauge("tpgr_cached_sessions", "Sessions in the cache", cached_sessions);
  add_gauge("tpgr_store_healthy", "0 while the store is failing", is_store_healthy);
  add_gauge("tpgr_model_items", "Items in the active model", model.items).label = {{"model", model.checksum}};
  const auto add_counter = [&](const char* name, const char* help) -> std::vector<prometheus::ClientMetric>& {
    families.push_back({name, help, prometheus::MetricType::Counter});
    return families.back().metric;
  };
  if (learner.is_enabled) {
    add_gauge("tpgr_learner_active", "1 on the server that holds the learner lease", learner.is_active);
    add_gauge("tpgr_learner_batch_items", "Impressions that the next batch needs", learner.batch_size);
    add_gauge("tpgr_learner_lag_seconds", "Seconds of unread log at the last poll", learner.lag_seconds);
    add_counter("tpgr_learner_items_total",
                "Impressions in completed batches") = {make_counter_sample(learner.impression_count)};
    add_counter("tpgr_learner_errors_total",
                "Failed learning steps") = {make_counter_sample(learner.error_count)};
    add_counter("tpgr_learner_trials_total", "Promotion tests by outcome") = {
        make_counter_sample(learner.promoted_count, {{"outcome", "promoted"}}),
        make_counter_sample(learner.worse_count, {{"outcome", "worse"}}),
        make_counter_sample(learner.inconclusive_count, {{"outcome", "inconclusive"}})};
  }
  return prometheus::TextSerializer().Serialize(families);
}

RouteMetrics::RouteMetrics(Metrics& metrics, std::string_view method, std::string_view route)
    : metrics_(metrics), labels_{{"method", std::string(method)}, {"route", std::string(route)}} {}

void RouteMetrics::record_response(int status, double seconds) {
  prometheus::Counter*& count = counters_by_status_[status];
  if (!count) {
    auto labels = labels_;
    labels["status"] = std::to_string(status);
    durations_ = &metrics_.durations.Add(
        labels_, std::vector{1e-4, 2.5e-4, 5e-4, 1e-3, 2e-3, 5e-3, 0.01, 0.025, 0.1, 0.5, 2.5});
    count = &metrics_.requests.Add(labels);
  }
  count->Increment();
  durations_->Observe(seconds);
}

}  // namespace tpgr::server
