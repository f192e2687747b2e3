// The merge rule for repeated feedback on an item. Sessions, training data, the server and the decision log
// all use this one implementation.
#pragma once

#include <algorithm>
#include <cmath>
#include <optional>
#include <utility>
#include <vector>

#include "base/index_map.h"
#include "dataset/reward_scale.h"
#include "tpgr/error.h"

namespace tpgr {

/// Returns an item's value after `later` follows `earlier`, or nullopt if `later` is ignored. NaN means no
/// value. A rating replaces the earlier one, counts are summed, and the event with the largest magnitude is
/// kept. NaN never replaces a value. Nor does 0 for likes and events, except that 0 withdraws a like if
/// `is_correction` is set, as it is for feedback on a served decision.
inline std::optional<double> merge_feedback(FeedbackKind kind, double earlier, double later,
                                            bool is_correction = false) {
  constexpr double kMaxCount = 1e300;  // Keeps a sum finite.
  if (std::isnan(later)) return {};
  if (std::isnan(earlier) || kind == FeedbackKind::kRatings) return later;
  if (kind == FeedbackKind::kCounts) return std::clamp(earlier + later, -kMaxCount, kMaxCount);
  const bool replaces =
      kind == FeedbackKind::kLikes ? later > 0 || is_correction : does_event_replace(earlier, later);
  return replaces ? std::optional(later) : std::nullopt;
}

/// Returns whether `value` passes `scale.check`. A value that was stored under another model may fail it,
/// and is then treated as no reward.
inline bool is_on_scale(const RewardScale& scale, double value) try {
  scale.check(value);
  return true;
} catch (const InputError&) {
  return false;
}

inline std::optional<double> nan_to_nullopt(double number) {
  return std::isnan(number) ? std::nullopt : std::optional(number);
}

/// One user's sequence of events. An item's first row has its merged value and the time of its first event.
/// Later events on the item are repeat rows with their own values and times. A correction never appends a
/// repeat row, so the sequence does not depend on when the feedback on an impression arrives.
class FeedbackHistory {
 public:
  struct Row {
    std::uint32_t item;
    bool is_repeat;
    double value;              ///< NaN for none.
    double time;               ///< In Unix seconds, or kNoTime.
    bool was_skipped = false;  ///< See Event::was_skipped.

    /// `value` must be NaN or pass `scale.check`.
    Event to_event(const RewardScale& scale) const {
      return {item, std::isnan(value) ? Reward() : scale.compute_reward(value), is_repeat, time, was_skipped};
    }
  };

  /// `scale` must outlive this.
  explicit FeedbackHistory(const RewardScale& scale) : scale_(&scale) {}

  /// `value` is NaN for none, and is not validated. docs/data.md specifies the rule.
  void add(std::uint32_t item, double value, bool is_correction = false, double time = kNoTime) {
    if (scale_->is_unrated(value)) value = NAN;
    const std::uint32_t index = item_indices_.find(item);
    if (index == kNone) return append_row(item, value, time);
    const auto [first, latest] = item_rows_[index];
    const bool has_reward = scale_->has_reward(value);
    const bool is_rating = has_reward && scale_->kind == FeedbackKind::kRatings;
    const bool fills_latest = has_reward && std::isnan(time) && !scale_->has_reward(rows_[latest].value);
    const bool appends = !is_correction && !fills_latest;
    if (has_reward && !is_rating && (appends || latest != first) && !scale_->has_reward(rows_[first].value))
      rows_[first].was_skipped = true;
    merge_into_row(first, value, is_correction);
    if (is_rating) return;
    if (appends) return append_row(item, has_reward ? value : NAN, time);
    if (latest != first) merge_into_row(latest, value, is_correction);
  }

  /// Appends a row without merging, so that passing each of `get_rows` to an empty history copies it.
  void append_row(std::uint32_t item, double value, double time, bool was_skipped = false) {
    const auto row = static_cast<std::uint32_t>(rows_.size());
    const size_t index = item_indices_.insert(item);
    const bool is_repeat = index < item_rows_.size();
    is_repeat ? void(item_rows_[index].latest = row) : item_rows_.push_back({row, row});
    rows_.push_back({item, is_repeat, value, time, was_skipped});
  }

  /// Keeps the allocated memory.
  void clear() {
    item_indices_.clear();
    item_rows_.clear();
    rows_.clear();
    unchanged_count_ = 0;
  }

  std::span<const Row> get_rows() const { return rows_; }
  /// Returns the length of the prefix of rows that has not changed since the previous call.
  size_t take_unchanged_count() { return std::exchange(unchanged_count_, rows_.size()); }

 private:
  /// Indices into `rows_`.
  struct ItemRows {
    std::uint32_t first;
    std::uint32_t latest;
  };

  void merge_into_row(size_t index, double value, bool is_correction) {
    const std::optional<double> merged =
        merge_feedback(scale_->kind, rows_[index].value, value, is_correction);
    if (!merged || *merged == rows_[index].value) return;
    rows_[index].value = *merged;
    unchanged_count_ = std::min(unchanged_count_, index);
  }

  const RewardScale* scale_;
  IndexMap item_indices_;  // Into `item_rows_`.
  std::vector<ItemRows> item_rows_;
  std::vector<Row> rows_;
  size_t unchanged_count_ = 0;
};

}  // namespace tpgr
