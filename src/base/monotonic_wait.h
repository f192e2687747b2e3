#pragma once

#include <pthread.h>

#include <chrono>
#include <condition_variable>
#include <ctime>
#include <mutex>

namespace tpgr {

/// Like `condition.wait_for`, but always on the monotonic clock. A libstdc++ configured without
/// pthread_cond_clockwait uses the wall clock, so setting the clock back would extend the wait.
inline void wait_with_timeout(std::condition_variable& condition, std::unique_lock<std::mutex>& lock,
                              std::chrono::nanoseconds timeout, const auto& predicate) {
  const std::chrono::nanoseconds end = std::chrono::steady_clock::now().time_since_epoch() + timeout;
  const auto seconds = std::chrono::floor<std::chrono::seconds>(end);
  const timespec deadline{.tv_sec = seconds.count(), .tv_nsec = (end - seconds).count()};
  while (!predicate()) {
    if (pthread_cond_clockwait(condition.native_handle(), lock.mutex()->native_handle(), CLOCK_MONOTONIC,
                               &deadline) != 0)
      return;
  }
}

}  // namespace tpgr
