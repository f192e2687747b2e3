#pragma once

#include <nanobind/nanobind.h>

#include <chrono>
#include <exception>
#include <functional>
#include <optional>

#include "tpgr/progress.h"

namespace tpgr::python {

namespace nb = nanobind;

/// Runs library calls without the GIL. Ctrl-C, or an exception in the progress callback, ends the call and
/// is raised from it. Create it, use it and destroy it on one thread that holds the GIL.
class LongCall {
 public:
  /// `progress` is None or a callable that takes a Progress. Raising StopIteration keeps the best result so
  /// far.
  explicit LongCall(nb::handle progress = nb::none());
  LongCall(const LongCall&) = delete;
  LongCall& operator=(const LongCall&) = delete;

  const Callbacks& callbacks() const { return callbacks_; }
  /// Makes an exception first stop the call through `should_stop`, so that it can write a checkpoint.
  void enable_graceful_stop() { is_graceful_ = true; }

  /// Returns `work()`, which must acquire the GIL before using any Python object.
  template <class Work>
  auto run(Work&& work) {
    if constexpr (std::is_void_v<decltype(work())>) {
      run_without_gil(work);
    } else {
      std::optional<decltype(work())> result;
      run_without_gil([&] { result.emplace(work()); });
      return std::move(*result);
    }
  }

 private:
  void run_without_gil(const std::function<void()>& work);
  void check_signals();
  void report_progress(const Progress& progress);
  void handle_python_error();

  nb::handle progress_;
  Callbacks callbacks_;
  bool is_graceful_ = false;
  bool is_stopping_ = false;
  std::exception_ptr error_;
  std::chrono::steady_clock::time_point next_check_;
};

}  // namespace tpgr::python
