// Classifies values as likes, counts or ratings. Ratings need evidence, since only they can mean dislike.
#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "base/random.h"
#include "io/schema/choose_scale.h"
#include "io/schema/column_option.h"
#include "io/schema/column_profile.h"

namespace tpgr {
namespace {

/// Computed from all of a log's values, not from a sample.
struct ValueRange {
  float min = INFINITY;
  float max = -INFINITY;
  float min_positive = INFINITY;
  bool are_integers = true;

  explicit ValueRange(const Log& log) {
    for (const auto [item, value] : log.rows.entries) {
      if (std::isnan(value)) continue;
      min = std::min(min, value);
      max = std::max(max, value);
      if (value > 0) min_positive = std::min(min_positive, value);
      // A float from 2^23 on has no fraction, and a sum of counts may overflow the integer conversion.
      are_integers &=
          std::abs(value) >= 0x1p23F || value == static_cast<float>(static_cast<std::int64_t>(value));
    }
  }

  bool empty() const { return min > max; }
};

/// Values in ascending order. Quantiles and fractions need at least one.
using SortedValues = std::span<const float>;

/// Returns the sorted values above `floor`, from a fixed-seed sample if the log is large.
std::vector<float> sample_values(const Log& log, float floor = -INFINITY) {
  constexpr size_t kSampleSize = 1 << 16;
  const Array<SparseEntry>& entries = log.rows.entries;
  std::vector<float> sample;
  Random random(0);
  for (size_t draw = 0; draw < std::min(kSampleSize, entries.size()); ++draw) {
    const float value =
        entries[entries.size() > kSampleSize ? random.uniform_index(entries.size()) : draw].reward;
    if (value > floor) sample.push_back(value);
  }
  std::ranges::sort(sample);
  return sample;
}

SortedValues get_values_above(SortedValues values, float limit) {
  return {std::ranges::upper_bound(values, limit), values.end()};
}

SortedValues get_values_below(SortedValues values, float limit) {
  return {values.begin(), std::ranges::lower_bound(values, limit)};
}

float get_quantile(SortedValues values, double fraction) {
  return values[std::lround(fraction * static_cast<double>(values.size() - 1))];
}

double get_fraction_below(SortedValues values, float limit) {
  return static_cast<double>(get_values_below(values, limit).size()) / values.size();
}

size_t count_distinct_values(SortedValues values) {
  size_t count = 0;
  for (; !values.empty(); values = get_values_above(values, values[0])) ++count;
  return count;
}

/// Tests for the right-skewed distribution of amounts. Polarized ratings have a second mode instead.
bool is_skewed(SortedValues values) {
  values = get_values_above(values, 0);
  if (values.empty()) return false;
  const float low = values.front();
  const float top = get_quantile(values, 0.99) > low ? get_quantile(values, 0.99) : values.back();
  const double lower_third = get_fraction_below(values, low + (top - low) / 3);
  const double upper_third = 1 - get_fraction_below(values, top - (top - low) / 3);
  const bool is_decreasing = upper_third <= 1 - lower_third - upper_third + 1e-9 || (low == 1 && top == 2) ||
                             (upper_third < 0.05 && count_distinct_values(values) > 2);
  return lower_third >= 2.0 / 3 && is_decreasing;
}

/// Requires a 99th percentile above any rating scale. One or two sentinels such as 999 are not a tail.
bool has_long_tail(SortedValues values) {
  values = get_values_above(values, 0);
  if (count_distinct_values(get_values_above(values, kShortScaleLimit)) < 3) return false;
  const float top = get_quantile(values, 0.99);
  return top > 100 && top >= 5 * get_quantile(values, 0.5);
}

std::string format_scale_option(float low, float high) {
  return format_option("scale", fmt::format("{}:{}", low, high));
}

std::string format_unrated_option(float value) {
  return format_option("unrated", fmt::format("{}", value));
}

class FeedbackInference {
 public:
  FeedbackInference(Log& log, const ReadOptions& options) : log_(log), options_(options) {}

  RewardScale infer() {
    if (range_.empty()) return {FeedbackKind::kLikes};
    if (values_.empty()) values_ = {range_.min, range_.max};
    const bool is_auto = options_.feedback != "ratings";
    if (is_auto && are_likes()) return {FeedbackKind::kLikes};
    if (is_auto && are_counts()) return {FeedbackKind::kCounts};
    if (range_.min == range_.max)
      throw_error("every rating is {:g}, which gives no scale; pass {}", range_.min,
                  format_option("scale", "LOW:HIGH"));
    reject_outliers();
    if (options_.unrated.empty()) reject_unrated_sentinel();
    if (is_auto) {
      reject_shifted_zero();
      reject_long_scale();
      reject_dislike_majority();
    }
    report_rare_extremes();
    return {FeedbackKind::kRatings, range_.min, range_.max, true};
  }

 private:
  bool are_likes() const {
    return (range_.min == range_.max && range_.min >= 0) ||
           (range_.min == 0 && range_.max == 1 && range_.are_integers);
  }

  bool are_counts() const {
    // A few negative counts are returns of goods, but a `weight` may be signed throughout.
    const bool is_signed = get_fraction_below(values_, 0) > 0.1;
    if (is_count_name(log_.value_name)) return !is_signed || normalize_name(log_.value_name) != "weight";
    if (is_signed) return false;
    if (has_long_tail(values_)) return true;
    if (is_named_rating_) return false;
    if (const std::optional<float> top = find_max_without_outliers())
      return !is_common_scale_max(*top) ||
             is_skewed(get_values_below(values_, std::nextafter(*top, INFINITY)));
    return is_skewed(values_) || (range_.max > 100 && !log_.column_provenance.is_value_inferred);
  }

  /// Returns the maximum of the scale if there are outliers above it, such as 99 among ratings of 1 to 5.
  std::optional<float> find_max_without_outliers() const {
    const SortedValues others = get_values_below(values_, range_.max);
    if (count_distinct_values(others) < 3) return {};
    if (range_.min < 0 && !is_common_scale_max(get_quantile(others, 0.99))) return {};
    const float top = get_quantile(others, 0.99);
    const bool is_far_above = range_.max > kShortScaleLimit && range_.max >= 2 * top && top > 0 && top <= 100;
    const bool is_rare = 100 * get_values_above(values_, top).size() < values_.size();
    if (is_far_above || (is_rare && (top == 5 || top == kShortScaleLimit || top == 100))) return top;
    return {};
  }

  void reject_outliers() const {
    const std::optional<float> top = find_max_without_outliers();
    if (!top) return;
    const SortedValues others = get_values_below(values_, range_.max);
    // On a continuous scale, cutting at the 99th percentile would drop valid rows.
    const float end = others.back() <= kShortScaleLimit && !range_.are_integers ? others.back() : *top;
    const bool is_sentinel = others.back() <= end && options_.unrated.empty();
    const std::string hint =
        is_sentinel
            ? format_unrated_option(range_.max)
            : join_options(std::array{format_scale_option(range_.min, end), format_switch("skip-bad-rows")});
    throw_error(
        "the values end at {:g}, except for outliers up to {:g}, which would shift every rating; pass {} "
        "to leave those out, or {} if all are amounts",
        end, range_.max, hint, counts_option_);
  }

  /// The worst rating is usually rare, so a 0 or -1 far more frequent than its neighbors is a sentinel.
  void reject_unrated_sentinel() const {
    if (range_.min != 0 && (range_.min != -1 || range_.max < 5)) return;
    const SortedValues others = get_values_above(values_, range_.min);
    const size_t count = values_.size() - others.size();
    const double fraction = static_cast<double>(count) / values_.size();
    // The next distinct value, or the lowest fifth of a fine-grained scale.
    const float near_limit =
        std::max<float>(others.empty() ? range_.max : others[0], range_.min + (range_.max - range_.min) / 5);
    const size_t near_count = others.size() - get_values_above(others, near_limit).size();
    if (fraction < 0.02 || (fraction < 0.5 && count <= 2 * near_count)) return;
    throw_error(
        "{:.0f}% of the ratings are {:g}; pass {} if that means no rating, or {} if it is the lowest rating",
        100 * fraction, range_.min, format_unrated_option(range_.min),
        format_scale_option(range_.min, range_.max));
  }

  /// With values of both signs, 0 is neutral, so it must be near the midpoint of their range.
  void reject_shifted_zero() const {
    const float low = range_.min;
    const float high = range_.max;
    if (low >= 0 || high <= 0 || std::abs(low + high) <= (high - low) / 10) return;
    const std::string symmetric = format_scale_option(-std::max(-low, high), std::max(-low, high));
    const bool is_sentinel =
        get_values_below(get_values_above(values_, low), 0).empty() && options_.unrated.empty();
    const std::string hint = is_sentinel
                                 ? fmt::format("{} if that means no rating, or {} if it is a dislike",
                                               format_unrated_option(low), symmetric)
                                 : fmt::format("{} to keep their signs, or {} to ignore the negative ones",
                                               symmetric, counts_option_);
    throw_error("the values run from {:g} to {:g}, so the middle of that scale is not 0; pass {}", low, high,
                hint);
  }

  void reject_long_scale() const {
    const float top = range_.max;
    if (is_named_rating_ || top <= kShortScaleLimit || top == 20 || top == 100 || range_.min < 0) return;
    std::array options{format_scale_option(range_.min, top) + " if they are ratings",
                       counts_option_ + " if they are amounts",
                       log_.column_provenance.no_value_option + " if they are ids, prices or times"};
    // List the most likely option first. Ratings are mostly in the upper half of their scale.
    if (top > 100) {
      std::swap(options[0], options[2]);
    } else if (get_fraction_below(values_, top / 2) > 0.4) {
      std::swap(options[0], options[1]);
    }
    throw_error(
        "the values run from {:g} to {:g}, with neither the scale of ratings nor the long tail "
        "of counts; pass {}, {}, or {}",
        range_.min, top, options[0], options[1], options[2]);
  }

  void reject_dislike_majority() const {
    const double fraction = get_fraction_below(values_, std::midpoint(range_.min, range_.max));
    if (values_.size() < kMinRowsForCheck || range_.min < 0 || fraction < (is_skewed(values_) ? 0.8 : 0.95))
      return;
    throw_error(
        "as ratings from {:g} to {:g}, {:.0f}% of the values would be dislikes; pass {} "
        "if they are amounts, or {} if they are ratings",
        range_.min, range_.max, 100 * fraction, counts_option_, format_scale_option(range_.min, range_.max));
  }

  void report_rare_extremes() {
    const float low = get_quantile(values_, 0.005);
    const float high = get_quantile(values_, 0.995);
    if (4 * std::max(low - range_.min, range_.max - high) < high - low) return;
    log_.summary.notes.push_back(
        fmt::format("ratings run from {:g} to {:g}, but 99% lie between {:g} and {:g}; if the rest are "
                    "outliers, pass {} with {}",
                    range_.min, range_.max, low, high, format_option("scale", "LOW:HIGH"),
                    format_switch("skip-bad-rows")));
  }

  template <class... Args>
  [[noreturn]] void throw_error(fmt::format_string<Args...> format, Args&&... args) const {
    throw InputError(log_.name + ": " + fmt::format(format, std::forward<Args>(args)...));
  }

  Log& log_;
  const ReadOptions& options_;
  ValueRange range_{log_};
  std::vector<float> values_ = sample_values(log_);  ///< A sorted sample.
  bool is_named_rating_ = is_rating_name(log_.value_name);
  std::string counts_option_ = format_option("feedback", "counts");
};

}  // namespace

RewardScale infer_feedback(Log& log, const ReadOptions& options) {
  return FeedbackInference(log, options).infer();
}

double compute_count_cap(const Log& log) {
  const std::vector<float> sample = sample_values(log, 0);
  return sample.empty() ? 1 : get_quantile(sample, 0.99);
}

void note_out_of_range_values(Log& log, const RewardScale& scale) {
  if (!log.has_values) return;
  const ValueRange range(log);
  if (scale.kind == FeedbackKind::kLikes && range.min_positive < range.max) {
    log.summary.notes.push_back(
        fmt::format("the model learned from likes, so every value from {:g} to {:g} counts as a like",
                    range.min_positive, range.max));
  }
  if (scale.kind == FeedbackKind::kRatings &&
      (range.min < static_cast<float>(scale.low) || range.max > static_cast<float>(scale.high))) {
    log.summary.notes.push_back(
        fmt::format("ratings run from {:g} to {:g}; those outside the model's scale, {:g} to {:g}, count as "
                    "its nearest end",
                    range.min, range.max, scale.low, scale.high));
  }
}

}  // namespace tpgr
