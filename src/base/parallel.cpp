#include "base/parallel.h"

#include <pthread.h>
#include <tbb/parallel_for.h>
#include <tbb/task_arena.h>

#include <algorithm>
#include <atomic>
#include <climits>
#include <utility>

#include "base/resource_limits.h"
#include "tpgr/interrupt.h"

namespace tpgr {
namespace {

thread_local const std::function<void()>* interrupt_check = nullptr;

/// A forked child inherits the thread pool's locks but not its threads, so it runs serially if its parent had
/// started the pool.
std::atomic<bool> pool_started = false;
bool pool_invalid = false;
[[maybe_unused]] const int fork_handler =
    pthread_atfork(nullptr, nullptr, [] { pool_invalid = pool_started; });

bool try_use_pool() {
  if (!pool_started) pool_started = true;
  return !pool_invalid;
}

/// TBB sizes its default arena by the affinity mask, and ignores CPU quotas.
bool exceeds_core_count() {
  return tbb::this_task_arena::max_concurrency() > get_core_count();
}

}  // namespace

InterruptScope::InterruptScope(std::function<void()> check)
    : check_(std::move(check)), outer_(std::exchange(interrupt_check, &check_)) {}

InterruptScope::~InterruptScope() {
  interrupt_check = outer_;
}

void check_interrupt() {
  if (interrupt_check != nullptr) (*interrupt_check)();
}

void parallel_for(size_t count, const std::function<void(size_t)>& body) {
  const auto step = [&](size_t index) {
    check_interrupt();
    body(index);
  };
  if (count == 1 || !try_use_pool()) {
    for (size_t index = 0; index < count; ++index) step(index);
    return;
  }
  if (exceeds_core_count()) return run_with_threads(0, [&] { parallel_for(count, body); });
  // Otherwise an exception in an outer loop would silently cancel the rest of this one.
  tbb::task_group_context context(tbb::task_group_context::isolated);
  // Isolation keeps a waiting thread from starting an outer task that would reuse its scratch buffers.
  tbb::this_task_arena::isolate(
      [&] { tbb::parallel_for(size_t{0}, count, step, tbb::simple_partitioner(), context); });
}

void parallel_blocks(size_t count, size_t block_size, const std::function<void(size_t, size_t)>& body) {
  parallel_for(ceil_div(count, block_size),
               [&](size_t block) { body(block * block_size, std::min(count, (block + 1) * block_size)); });
}

void run_with_threads(int thread_count, const std::function<void()>& work) {
  if ((thread_count == 0 && !exceeds_core_count()) || !try_use_pool()) return work();
  tbb::task_arena(std::min(thread_count == 0 ? INT_MAX : thread_count, get_core_count())).execute(work);
}

}  // namespace tpgr
