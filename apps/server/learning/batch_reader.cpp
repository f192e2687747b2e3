#include "learning/batch_reader.h"

#include <algorithm>
#include <cmath>

#include "model/model_state.h"
#include "store/record_times.h"

namespace tpgr::server {
namespace {

/// A start time further ahead of the store's clock is attributed to a wrong wall clock.
constexpr double kMaxSecondsAhead = 60;
constexpr double kMinWindowSeconds = 0.05;
constexpr double kMinWindowRecords = 1000;

}  // namespace

BatchReader::BatchReader(StoreAddress store, LogOptions options)
    : store_(std::move(store)), options_(options) {
  // A window with `since` 0 would scan the whole log.
  counted_until_ = options_.since = std::max(options.since, 1.0);
}

std::optional<DecisionLog> BatchReader::read_next_window(const Model& model, std::uint64_t batch_size) {
  const double now = read_store_time(store_);
  lag_ = 0;
  if (counted_until_ > now + kMaxSecondsAhead) {
    counted_until_ = now;
    options_.since = std::min(options_.since, now);
    windows_ = LogWindowReader(store_.location);
  }
  if (now <= counted_until_) return std::nullopt;

  // A reward is finalized either by a later record or `wait` seconds after its decision.
  const std::int64_t record_count =
      std::llround(std::max(1.5 * batch_size / impressions_per_record_, kMinWindowRecords));
  const double window_end =
      std::min(find_window_end(store_, counted_until_, record_count),
               find_window_end(store_, counted_until_ - options_.wait, record_count) + options_.wait);
  LogOptions window = options_;
  window.since = counted_until_;
  window.until = std::min(now, std::max(window_end, counted_until_ + kMinWindowSeconds));
  const auto read_window = [&] {
    return DecisionLog(std::make_shared<const DecisionTable>(windows_.read(model.state().scale, window)));
  };
  std::optional<DecisionLog> log = read_window();
  const std::uint64_t impression_count = log->settled_items();
  if (window.until < now)
    impressions_per_record_ = std::max(static_cast<double>(impression_count) / record_count, 0.25);

  const bool is_batch_full = pending_impressions_ + impression_count >= batch_size;
  if (is_batch_full && pending_impressions_ > 0) {
    log.reset();
    window.since = options_.since;
    log = read_window();
  }
  counted_until_ = window.until;
  pending_impressions_ = is_batch_full ? 0 : pending_impressions_ + impression_count;
  if (pending_impressions_ == 0) options_.since = counted_until_;
  lag_ = now - counted_until_;
  return is_batch_full ? log : std::nullopt;
}

}  // namespace tpgr::server
