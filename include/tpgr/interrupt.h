/// @file
/// Cancels long-running calls.
#pragma once

#include <functional>

namespace tpgr {

/// Aborts a long-running call and discards its result. To keep the best result so far, use
/// Callbacks::should_stop instead.
class InterruptScope {
 public:
  /// While this object exists, library calls on this thread call `check` periodically, on this thread. An
  /// exception from `check` ends the call and propagates to its caller.
  explicit InterruptScope(std::function<void()> check);
  InterruptScope(const InterruptScope&) = delete;
  InterruptScope& operator=(const InterruptScope&) = delete;
  ~InterruptScope();

 private:
  std::function<void()> check_;
  const std::function<void()>* outer_;
};

}  // namespace tpgr
