// Per-item counts behind the features for trends, repurchase and click rates.
//
// Popularity decays per event of the whole log, not per second. The same half-lives then suit a news site and
// a film archive, a wrong timestamp cannot erase the counts, and a gap between two logs has no effect.
#pragma once

#include <array>

#include "dataset/event_log.h"

namespace tpgr {

/// Model files store this struct as raw bytes, so its layout is fixed.
struct ItemCounts {
  static constexpr size_t kHalfLifeCount = 4;

  /// Users with a positive event, each decayed from their latest one. Shortest half-life first.
  std::array<float, kHalfLifeCount> recent_users{};
  float user_count = 0;
  float repeat_count = 0;            ///< Positive events after a user's first on the item.
  float immediate_repeat_count = 0;  ///< Those that directly follow another on the item.
  float impression_count = 0;        ///< All events, with or without feedback.
  float excess_positive_count = 0;   ///< Positive events, minus those that their users' own rates predict.

  ItemCounts& operator+=(const ItemCounts& other);
};

struct ItemActivity {
  Array<ItemCounts> counts;
  Array<ItemCounts> totals = Array<ItemCounts>(1);  ///< One element: the sum of `counts`.
  float base_half_life = 1;            ///< In positive events. Each longer one is four times the previous.
  Array<std::uint32_t> trending_rows;  ///< The rows with the most recent users, best first.

  /// Decays the counts, and adds `events`, whose items are rows. An event without a time is not recent.
  void add_events(const EventLog& events);
  /// Recomputes `totals` and `trending_rows`.
  void summarize_counts();
  /// Row r of the result is row source_rows[r], or zeros for kNone.
  ItemActivity select_rows(std::span<const std::uint32_t> source_rows) const;

  static void serialize(auto& self, auto& archive) {
    archive("counts", self.counts);
    archive("totals", self.totals);
    archive("half_life", self.base_half_life);
    archive("trending_rows", self.trending_rows);
  }
  bool is_valid() const;
};

/// Returns at most `max_count` evenly spaced quantiles of the times of the positive events, ascending.
std::vector<double> compute_time_quantiles(const EventLog& events, size_t max_count);

}  // namespace tpgr
