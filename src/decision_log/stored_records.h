// Journal records with their strings interned as indices. Tables are converted to the same form, so that both
// sources share the code that builds histories.
#pragma once

#include "dataset/group_by_key.h"
#include "decision_log/decision_table.h"
#include "store/keyed_rows.h"
#include "store/record.h"
#include "tpgr/log_options.h"

namespace tpgr {

/// Unix time.
using Microseconds = std::int64_t;
inline constexpr Microseconds kMaxTime = std::int64_t{1} << 61;  // Small enough that sums do not overflow.

inline double to_seconds(Microseconds time) {
  return static_cast<double>(time) / 1e6;
}

inline Microseconds to_microseconds(double seconds) {
  return std::llround(std::clamp<double>(seconds * 1e6, -kMaxTime, kMaxTime));
}

struct StoredRecord {
  Microseconds time;
  std::uint64_t id;     ///< The decision id, also for feedback.
  double rating;        ///< NaN for none.
  std::uint32_t index;  ///< The slate index for a decision, and otherwise the item index.
  Record::Kind kind;
  /// The time in a history, in Unix seconds, or kNoTime. The service does not see the store's clock, so it
  /// differs from `time`.
  double event_time;

  bool is_decision() const { return kind == Record::kDecision; }
};

struct StoredSlate {
  std::uint64_t first_impression = 0;
  std::uint32_t impression_count = 0;
  std::uint32_t request = kNone;
  double finalized_at = 0;  ///< As in LoggedDecision.
  double finalized_at_without_timeout = 0;
};

struct StoredRecords {
  std::string name;  ///< For messages.
  double now = 0;    ///< The store clock's time at reading, in Unix seconds.
  /// Whether the records come from a third-party table, where a decision's time is also its request's time.
  bool is_third_party = false;
  IdTable streams;
  IdTable items;
  /// The distinct values of `RecordView::request_json`.
  IdTable requests;
  Array<StoredRecord> records;  ///< In order within each stream.
  Array<std::uint32_t> record_streams;
  Array<StoredSlate> slates;
  Array<LoggedImpression> impressions;  ///< Their values exclude the feedback records.
  std::vector<Record> control;
  std::vector<std::string> notes;

  /// Returns indices into `records`, grouped by stream.
  Groups<std::uint32_t> group_by_stream() const {
    constexpr size_t kBlockSize = 1 << 16;
    const size_t count = record_streams.size();
    const auto visit = [&](size_t block, auto emit) {
      for (size_t index = block * kBlockSize; index < std::min(count, (block + 1) * kBlockSize); ++index)
        emit(record_streams[index], static_cast<std::uint32_t>(index));
    };
    return group_by_key<std::uint32_t>(streams.size(), ceil_div(count, kBlockSize), visit, [](size_t) {});
  }

  std::span<const LoggedImpression> get_impressions(const StoredSlate& slate) const {
    return impressions.slice(slate.first_impression, slate.impression_count);
  }
};

inline bool is_in_window(const StoredSlate& slate, const LogOptions& window) {
  return slate.impression_count > 0 && slate.finalized_at > window.since &&
         slate.finalized_at <= window.until;
}

inline std::span<const std::uint32_t> get_group(const Groups<std::uint32_t>& groups, size_t key) {
  return groups.values.slice(groups.starts[key], groups.starts[key + 1] - groups.starts[key]);
}

/// Matches feedback records to impressions during an in-order pass over one stream.
class FeedbackMatcher {
 public:
  struct Target {
    std::uint32_t slate = kNone;  ///< kNone if retention has deleted the decision.
    std::uint64_t impression = 0;
  };

  explicit FeedbackMatcher(const StoredRecords& stored) : stored_(stored) {}

  void start_stream() { decisions_.clear(); }
  void add(const StoredRecord& decision) { decisions_.add(decision); }

  Target find(const StoredRecord& feedback) {
    const StoredRecord* decision = decisions_.find(feedback.id);
    if (decision == nullptr) return {};
    const auto items = stored_.get_impressions(stored_.slates[decision->index]);
    const auto item = std::ranges::find(items, feedback.index, &LoggedImpression::item);
    if (item == items.end()) return {};
    return {decision->index, static_cast<std::uint64_t>(&*item - stored_.impressions.data())};
  }

 private:
  const StoredRecords& stored_;
  KeyedRows<StoredRecord, &StoredRecord::id> decisions_;
};

}  // namespace tpgr
