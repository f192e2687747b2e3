#include <unistd.h>

#include "binding.h"
#include "gil.h"

namespace tpgr::python {
namespace {

/// Acquiring the GIL from a busy thread takes 5 ms, so signal checks are rate-limited.
constexpr std::chrono::milliseconds kSignalCheckInterval{100};

/// Python handles signals only on the main thread.
bool is_main_thread() {
  return gettid() == getpid();
}

}  // namespace

LongCall::LongCall(nb::handle progress) : progress_(progress) {
  if (!progress.is_none()) callbacks_.progress = [this](const Progress& latest) { report_progress(latest); };
  callbacks_.should_stop = [this] {
    check_signals();
    return is_stopping_;
  };
}

void LongCall::run_without_gil(const std::function<void()>& work) {
  next_check_ = std::chrono::steady_clock::now() + kSignalCheckInterval;
  std::optional<InterruptScope> scope;
  if (is_main_thread()) scope.emplace([this] { check_signals(); });
  std::exception_ptr thrown;
  PyThreadState* const state = PyEval_SaveThread();
  try {
    work();
  } catch (const std::exception&) {
    thrown = std::current_exception();
  }
  call_with_shutdown_guard([&] { PyEval_RestoreThread(state); });
  if (error_ || thrown) std::rethrow_exception(error_ ? error_ : thrown);
}

void LongCall::check_signals() {
  const auto now = std::chrono::steady_clock::now();
  if (now < next_check_) return;
  next_check_ = now + kSignalCheckInterval;
  if (!is_main_thread()) return;
  with_gil([&] {
    try {
      if (PyErr_CheckSignals() != 0) throw nb::python_error();
    } catch (const nb::python_error&) {
      handle_python_error();
    }
  });
}

void LongCall::report_progress(const Progress& progress) {
  if (error_) return;
  with_gil([&] {
    try {
      const nb::object argument = nb::cast(progress, nb::rv_policy::copy);
      nb::object result;
      call_with_shutdown_guard(
          [&] { result = nb::steal(PyObject_CallOneArg(progress_.ptr(), argument.ptr())); });
      if (!result.is_valid()) throw nb::python_error();
    } catch (const nb::python_error& error) {
      if (!error.matches(PyExc_StopIteration)) handle_python_error();
      is_stopping_ = true;
    }
  });
}

/// Must be called from a catch block. A second exception, such as another Ctrl-C, is rethrown immediately.
void LongCall::handle_python_error() {
  if (!is_graceful_ || error_) throw;
  error_ = std::current_exception();
  is_stopping_ = true;
}

}  // namespace tpgr::python
