#pragma once

#include <chrono>
#include <ctime>

namespace tpgr {

/// Returns the time since the Unix epoch, rounded down. It is not monotonic.
template <class Unit>
Unit get_wall_time() {
  return std::chrono::floor<Unit>(std::chrono::system_clock::now().time_since_epoch());
}

inline double get_wall_seconds() {
  return std::chrono::duration<double>(get_wall_time<std::chrono::nanoseconds>()).count();
}

/// Returns the time since boot. Unlike the steady clock, it includes system suspension.
inline std::chrono::microseconds get_monotonic_time() {
  timespec time{};
  clock_gettime(CLOCK_BOOTTIME, &time);
  return std::chrono::seconds(time.tv_sec) + std::chrono::microseconds(time.tv_nsec / 1000);
}

}  // namespace tpgr
