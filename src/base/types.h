#pragma once

#include <cstddef>
#include <cstdint>
#include <limits>
#include <optional>

namespace tpgr {

using std::size_t;
using ItemId = std::uint32_t;
using UserId = std::uint32_t;
using Topic = std::uint32_t;

/// The null value of an item, user, topic, node or slot index.
inline constexpr std::uint32_t kNone = std::numeric_limits<std::uint32_t>::max();

/// A reward in [-1, 1], or nothing for an impression without feedback. A reward above 0 is a positive.
using Reward = std::optional<float>;

/// The time of an event or a request that has none.
inline constexpr double kNoTime = std::numeric_limits<double>::quiet_NaN();

struct Event {
  ItemId item;
  Reward reward;
  /// Whether an earlier event of the history has this item. Models that treat a history as a set ignore a
  /// repeat, because a session merges its reward into the first event.
  bool is_repeat = false;
  double time = kNoTime;  ///< In Unix seconds.
  /// Whether this first event was only an impression, so that its reward is that of a repeat.
  bool was_skipped = false;
};

/// A nonzero of a sparse row.
struct SparseEntry {
  std::uint32_t index;  ///< The column: an item in a user's row, or a user in an item's row.
  float reward;
};

constexpr size_t ceil_div(size_t value, size_t divisor) {
  return (value + divisor - 1) / divisor;
}

constexpr size_t round_up(size_t value, size_t multiple) {
  return ceil_div(value, multiple) * multiple;
}

}  // namespace tpgr
