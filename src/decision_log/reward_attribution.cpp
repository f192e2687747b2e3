#include "decision_log/reward_attribution.h"

namespace tpgr {
namespace {

/// The response rate counts at most this many decisions of the last `wait`, which bounds the lookback.
constexpr size_t kMaxRecentCount = 10'000;
constexpr double kMinResponseRate = 0.9;

}  // namespace

RewardAttribution::RewardAttribution(const StoredRecords& stored, Microseconds wait,
                                     LowResponseInterval low_response)
    : wait_(wait), low_response_(low_response), times_(stored.slates.size()) {
  compute_decision_times(stored);
  compute_high_response_times();
}

void RewardAttribution::compute_decision_times(const StoredRecords& stored) {
  const Groups<std::uint32_t> streams = stored.group_by_stream();
  Array<bool> has_feedback(stored.impressions.size());
  Array<std::uint32_t> feedback_counts(stored.slates.size());
  parallel_blocks(stored.streams.size(), 256, [&](size_t begin, size_t end) {
    FeedbackMatcher matcher(stored);
    for (size_t stream = begin; stream < end; ++stream) {
      matcher.start_stream();
      DecisionTimes* latest = nullptr;
      for (const std::uint32_t index : get_group(streams, stream)) {
        const StoredRecord& record = stored.records[index];
        if (record.is_decision()) {
          matcher.add(record);
          if (latest != nullptr) {
            latest->superseded_at = std::max(record.time, latest->made_at);
            latest->deadline = std::min(latest->superseded_at, latest->deadline);
          }
          latest = &(times_[record.index] = {.made_at = record.time, .deadline = record.time + wait_});
          if (stored.slates[record.index].impression_count == 0) latest->answered_at = record.time;
        } else if (record.kind == Record::kFeedback) {
          const auto [slate, impression] = matcher.find(record);
          if (slate == kNone || std::exchange(has_feedback[impression], true)) continue;
          if (++feedback_counts[slate] == stored.slates[slate].impression_count)
            times_[slate].answered_at = std::max(record.time, times_[slate].made_at);
        }
      }
    }
  });
}

void RewardAttribution::compute_high_response_times() {
  std::vector<std::pair<Microseconds, Microseconds>> answers;  // (answered_at, made_at)
  by_time_.reserve(times_.size());
  for (const DecisionTimes& times : times_) {
    by_time_.emplace_back(times.made_at, times.answered_at);
    if (times.answered_at != kMaxTime) answers.emplace_back(times.answered_at, times.made_at);
  }
  parallel_for(2, [&](size_t task) {
    auto& pairs = task == 0 ? by_time_ : answers;
    if (!std::ranges::is_sorted(pairs)) std::ranges::sort(pairs);
  });

  size_t first = 0;  // The recent decisions are by_time_[first, end).
  size_t end = 0;
  size_t recent_answered = 0;
  for (auto answer = answers.begin(); answer != answers.end();) {
    const Microseconds time = answer->first;
    while (end < by_time_.size() && by_time_[end].first <= time) ++end;
    const Microseconds earliest =
        std::max(time - wait_, end < kMaxRecentCount ? -kMaxTime : by_time_[end - kMaxRecentCount].first);
    for (; first < end && by_time_[first].first < earliest; ++first)
      recent_answered -= static_cast<size_t>(by_time_[first].second < time);
    for (; answer != answers.end() && answer->first == time; ++answer)
      recent_answered += static_cast<size_t>(answer->second >= earliest);
    const bool is_low_response = low_response_.from < time && time <= low_response_.to;
    if (!is_low_response && recent_answered >= kMinResponseRate * (end - first))
      high_response_times_.push_back(time);
  }
}

Microseconds RewardAttribution::find_high_response_time(Microseconds time) const {
  const auto found = std::ranges::lower_bound(high_response_times_, time);
  return found == high_response_times_.end() ? kMaxTime : *found;
}

double RewardAttribution::get_finalization_time(size_t slate, Microseconds now) const {
  const DecisionTimes& times = times_[slate];
  const Microseconds time = times.answered_at < times.deadline
                                ? std::min(times.deadline, find_high_response_time(times.answered_at))
                                : times.deadline;
  return time > now ? HUGE_VAL : to_seconds(time);
}

double RewardAttribution::get_finalization_time_without_timeout(size_t slate) const {
  return to_seconds(
      std::min(times_[slate].superseded_at, find_high_response_time(times_[slate].answered_at)));
}

Microseconds RewardAttribution::get_exact_start(Microseconds from) const {
  // From this time on, all recent decisions have been read.
  Microseconds exact_start = from + wait_ + 1;
  const size_t first = std::ranges::upper_bound(by_time_, std::pair(from, kMaxTime)) - by_time_.begin();
  if (first + kMaxRecentCount <= by_time_.size())
    exact_start = std::min(exact_start, by_time_[first + kMaxRecentCount - 1].first);
  return exact_start <= low_response_.to ? std::min(exact_start, low_response_.from + 1) : exact_start;
}

LowResponseInterval RewardAttribution::get_low_response_interval(Microseconds from,
                                                                 Microseconds until) const {
  const auto after = std::ranges::upper_bound(high_response_times_, until);
  return {std::max(get_exact_start(from) - 1, after == high_response_times_.begin() ? -kMaxTime : after[-1]),
          until};
}

bool RewardAttribution::is_window_determined(Microseconds from, Microseconds since,
                                             Microseconds until) const {
  const Microseconds exact_start = get_exact_start(from);
  if (exact_start > since) return false;
  if (find_high_response_time(exact_start) <= since || std::max(exact_start, from) <= since - wait_)
    return true;
  // An unread high-response time may have finalized a decision that was answered before `exact_start`.
  return find_high_response_time(exact_start) > until &&
         std::ranges::none_of(times_, [&](const DecisionTimes& times) {
           return times.answered_at < exact_start && times.deadline > since && times.deadline <= until;
         });
}

}  // namespace tpgr
