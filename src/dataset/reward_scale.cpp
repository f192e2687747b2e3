#include "dataset/reward_scale.h"

#include <fmt/core.h>

#include <algorithm>

#include "dataset/cells.h"

namespace tpgr {
namespace {

/// In reward units, so it is a quarter of the range.
constexpr double kInferredScaleTolerance = 0.5;
/// Logs store values as floats, which must still map exactly to the scale's ends and its midpoint.
constexpr double kRoundingTolerance = 1e-5;

double compute_linear_reward(const RewardScale& scale, double value) {
  return 2 * (value - scale.low) / (scale.high - scale.low) - 1;
}

std::string describe_rewards(const RewardScale& scale) {
  if (scale.kind == FeedbackKind::kRatings)
    return fmt::format("{:g} to {:g} map linearly to rewards -1 to 1", scale.low, scale.high);
  if (scale.kind == FeedbackKind::kLikes) return "a like is worth 1; 0 is no reaction";
  if (scale.kind == FeedbackKind::kCounts)
    return fmt::format("rewards grow with the logarithm of the count, up to 1 at {:g}", scale.high);
  return fmt::format("{}{}; a pair's strongest event counts", escape_control_bytes(scale.events),
                     scale.high == 1 ? "" : fmt::format(", divided by {:g}", scale.high));
}

}  // namespace

void RewardScale::check(double value) const {
  if (!std::isfinite(value)) throw InputError(fmt::format("value {} is not a finite number", value));
  if (is_unrated(value)) return;
  if (kind == FeedbackKind::kEvents &&
      (value < low - kRoundingTolerance * high || value > high + kRoundingTolerance * high))
    throw InputError(
        fmt::format("value {:g} is outside those of the events, {:g} to {:g}", value, low, high));
  if (kind == FeedbackKind::kLikes && value < 0) {
    throw InputError(
        fmt::format("value {:g} is negative, but the feedback is likes (1, or 0 for no reaction)", value));
  }
  if (kind == FeedbackKind::kRatings &&
      std::abs(compute_linear_reward(*this, value)) >
          1 + kRoundingTolerance + (is_inferred ? kInferredScaleTolerance : 0)) {
    throw InputError(fmt::format("rating {:g} is outside the scale {:g} to {:g}", value, low, high));
  }
}

Reward RewardScale::compute_reward(double value) const {
  check(value);
  if (!has_reward(value)) return {};
  if (kind == FeedbackKind::kEvents) return static_cast<float>(std::clamp(value / high, -1.0, 1.0));
  if (kind == FeedbackKind::kRatings) {
    const double reward = std::clamp(compute_linear_reward(*this, value), -1.0, 1.0);
    return std::abs(reward) < kRoundingTolerance ? 0 : static_cast<float>(reward);
  }
  return kind == FeedbackKind::kLikes || value >= high
             ? 1
             : static_cast<float>(std::log1p(value) / std::log1p(high));
}

std::string_view RewardScale::name() const {
  if (kind == FeedbackKind::kRatings) return "ratings";
  if (kind == FeedbackKind::kEvents) return "events";
  return kind == FeedbackKind::kLikes ? "likes" : "counts";
}

std::string RewardScale::describe() const {
  return describe_rewards(*this) +
         (std::isnan(unrated) ? "" : fmt::format("; {:g} means no rating", unrated));
}

bool RewardScale::is_valid() const {
  return kind <= FeedbackKind::kEvents && std::isfinite(high - low) && low < high &&
         (kind == FeedbackKind::kRatings || high > 0);
}

}  // namespace tpgr
