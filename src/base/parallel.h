// Block boundaries never depend on the thread count. A caller that writes only to its block's output, and
// reduces in block order, gets bit-identical results on any number of threads.
#pragma once

#include <functional>

#include "base/types.h"

namespace tpgr {

/// Runs the callback of this thread's InterruptScope, if any. The loops below call it before each `body`.
void check_interrupt();

/// Calls `body(index)` for every index below `count`, in parallel.
void parallel_for(size_t count, const std::function<void(size_t)>& body);

/// Calls `body(begin, end)` for consecutive blocks that cover [0, count), in parallel.
void parallel_blocks(size_t count, size_t block_size, const std::function<void(size_t, size_t)>& body);

/// Runs `work` on at most `thread_count` threads; 0 means all cores.
void run_with_threads(int thread_count, const std::function<void()>& work);
/// Returns the result of `work`.
template <class Work, class Result = std::invoke_result_t<Work>>
  requires(!std::is_void_v<Result>)
Result run_with_threads(int thread_count, const Work& work) {
  std::optional<Result> result;
  run_with_threads(thread_count, [&] { result.emplace(work()); });
  return std::move(*result);
}

}  // namespace tpgr
