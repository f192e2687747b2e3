#pragma once

#include <chrono>
#include <condition_variable>
#include <functional>
#include <mutex>
#include <string>
#include <thread>
#include <utility>

#include "base/monotonic_wait.h"
#include "store/journal.h"

namespace tpgr::server {

/// Logs a persistent error once, by dropping consecutive duplicates.
class DeduplicatingLogger {
 public:
  explicit DeduplicatingLogger(LogSink log) : log_(std::move(log)) {}

  void log_once(const std::string& message) {
    if (std::exchange(last_message_, message) != message) log_(message);
  }
  void clear() { last_message_.clear(); }

 private:
  LogSink log_;
  std::string last_message_;
};

/// Starts a thread that runs `task` immediately, and again `interval` after each run, until it is stopped.
inline std::jthread start_periodic_task(std::chrono::duration<double> interval,
                                        std::function<void(std::stop_token)> task) {
  return std::jthread([interval, task = std::move(task)](const std::stop_token& stop) {
    std::mutex mutex;
    std::condition_variable stopped;
    const std::stop_callback notify(stop, [&] {
      const std::scoped_lock lock(mutex);
      stopped.notify_one();
    });
    while (!stop.stop_requested()) {
      task(stop);
      std::unique_lock lock(mutex);
      wait_with_timeout(stopped, lock, std::chrono::ceil<std::chrono::nanoseconds>(interval),
                        [&] { return stop.stop_requested(); });
    }
  });
}

}  // namespace tpgr::server
