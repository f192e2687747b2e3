// During shutdown, Python ends a daemon thread that acquires the GIL by forced unwinding, which would abort
// the process at the first destructor. These helpers block such a thread until the process exits instead.
#pragma once

#include <nanobind/nanobind.h>
#include <unistd.h>

#include <exception>
#include <functional>

namespace tpgr::python {

/// Blocks forever on forced unwinding. A std::exception from `enter_python` propagates.
inline void call_with_shutdown_guard(const std::function<void()>& enter_python) {
  struct UnwindGuard {
    bool armed = true;
    ~UnwindGuard() {
      while (armed) pause();
    }
  } guard;
  try {
    enter_python();
  } catch (const std::exception&) {
    guard.armed = false;
    throw;
  }
  guard.armed = false;
}

/// Runs Python code from a thread that does not hold the GIL.
inline void with_gil(const std::function<void()>& work) {
  struct GilLock {
    PyGILState_STATE state{};
    GilLock() {
      call_with_shutdown_guard([this] { state = PyGILState_Ensure(); });
    }
    ~GilLock() { PyGILState_Release(state); }
  } const lock;
  call_with_shutdown_guard(work);
}

}  // namespace tpgr::python
