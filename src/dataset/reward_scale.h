#pragma once

#include <cmath>
#include <cstdint>
#include <string>
#include <string_view>

#include "base/types.h"

namespace tpgr {

enum class FeedbackKind : std::uint8_t { kRatings, kLikes, kCounts, kEvents };

/// Of the events on one user-item pair, the largest in magnitude is kept, and the later one on a tie.
inline bool does_event_replace(float earlier, float later) {
  return std::abs(later) > 0 && !(std::abs(later) < std::abs(earlier));
}

/// Maps a log's values to rewards in [-1, 1]. It is chosen at training time and stored in the model.
struct RewardScale {
  FeedbackKind kind = FeedbackKind::kLikes;
  double low = 0;   ///< For ratings, the value with reward -1. For events, the lowest value or 0.
  double high = 1;  ///< The value with reward 1.
  /// The range of ratings was inferred from data, so a rating slightly outside it is clamped, not rejected.
  bool is_inferred = false;
  std::string events;    ///< For events, their types and values, in the syntax of `ReadOptions::events`.
  double unrated = NAN;  ///< A value that means no rating, or NaN.

  /// Compares at float precision, because logs store values as floats.
  bool is_unrated(double value) const { return std::abs(value - unrated) <= 1e-7 * std::abs(unrated); }

  /// Returns whether `value`, which is not validated, gives a reward. NaN and `unrated` give none.
  bool has_reward(double value) const {
    if (std::isnan(value) || is_unrated(value)) return false;
    return kind == FeedbackKind::kRatings || (kind == FeedbackKind::kEvents ? value != 0 : value > 0);
  }

  /// Throws InputError, without a file location, if `value` is invalid on this scale.
  void check(double value) const;
  /// Returns nullopt if `value` means no reaction. Throws as `check` does.
  Reward compute_reward(double value) const;
  std::string_view name() const;
  std::string describe() const;

  static void serialize(auto& self, auto& archive) {
    archive("kind", self.kind);
    archive("low", self.low);
    archive("high", self.high);
    archive("inferred", self.is_inferred);
    if (archive.has_optional_section("events", !self.events.empty())) archive("events", self.events);
    if (archive.has_optional_section("unrated", !std::isnan(self.unrated))) archive("unrated", self.unrated);
  }
  bool is_valid() const;
};

}  // namespace tpgr
