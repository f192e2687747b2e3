// Record times must never decrease, and retention must not trust a wall clock that jumps. So each store has
// its own clock, which is saved with the records. It equals the wall clock while that agrees with the
// monotonic clock. Otherwise it advances by monotonic time, and remembers each forward jump that it follows.
#pragma once

#include <chrono>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace tpgr {

/// All values are in microseconds, and times count from 1970.
class StoreClock {
 public:
  struct Reading {
    std::int64_t wall_time = 0;
    std::int64_t uptime = 0;       ///< Monotonic. Only differences between readings matter.
    std::int64_t newest_time = 0;  ///< Of the store's newest record; 0 if there is none.
  };

  /// Empty `text` gives a clock that has never run. Throws std::runtime_error if `text` is malformed.
  static StoreClock parse(std::string_view text);
  /// Returns space-separated integers, starting with the time and the uptime.
  std::string serialize() const;

  std::int64_t get_time() const { return time_; }
  std::int64_t get_uptime() const { return uptime_; }
  /// Extrapolates the saved time to `wall_time`, for a process that has not been advancing the clock.
  std::int64_t estimate_time(std::int64_t wall_time) const;

  /// Applies the first reading after a server starts.
  void resume(const Reading& reading);
  /// Applies each later reading.
  void advance(const Reading& reading);
  /// Returns the time up to which records are certainly older than `retention`, and drops the jumps that no
  /// longer affect it. A `retention` of zero expires nothing.
  std::int64_t update_cutoff(std::chrono::milliseconds retention);

 private:
  /// Store time that no monotonic clock measured: either downtime or an error of the wall clock.
  struct Jump {
    std::int64_t end = 0;
    std::int64_t length = 0;
    std::int64_t age = 0;  ///< Monotonic time since the jump.
  };

  void jump_to(std::int64_t time);
  /// Returns to the wall clock if that is back inside a jump after which no record was written.
  void revert_unused_jump(const Reading& reading);

  std::int64_t time_ = 0;
  std::int64_t uptime_ = 0;
  std::int64_t wall_time_ = 0;
  std::int64_t wall_ahead_duration_ = 0;
  std::vector<Jump> jumps_;  // Oldest first.
};

}  // namespace tpgr
