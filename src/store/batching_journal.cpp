#include "store/batching_journal.h"

#include <csignal>
#include <ranges>
#include <utility>

#include "base/monotonic_wait.h"

namespace tpgr {
namespace {

constexpr std::chrono::milliseconds kProbeInterval{100};
constexpr std::size_t kMaxLoggedCauses = 16;

/// Makes a write to a closed Redis connection fail with EPIPE instead of terminating the process.
void block_broken_pipe_signal() {
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGPIPE);
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
}

}  // namespace

BatchingJournal::BatchingJournal(std::unique_ptr<StoreBackend> store, LogSink log)
    : store_(std::move(store)), log_(std::move(log)), worker_([this] { run_worker(); }) {}

void BatchingJournal::stop() {
  {
    const std::scoped_lock lock(mutex_);
    stopping_ = true;
  }
  queue_changed_.notify_one();
  if (worker_.joinable()) worker_.join();
}

template <class T>
void BatchingJournal::submit(std::span<StoreOperation> operations, Callback<T> callback, auto get_result) {
  PendingCall call{operations.size(), [callback = std::move(callback), get_result](const auto& results) {
                     callback(results.transform(get_result));
                   }};
  std::unique_lock lock(mutex_);
  if (queue_.operations.size() >= kMaxQueuedOperations || queue_.bytes >= kMaxQueuedBytes) {
    lock.unlock();
    constexpr const char* kMessage = "too many requests are waiting for the store; try again soon";
    return call.complete(std::unexpected(Failure{FailureCause::kUnavailable, kMessage}));
  }
  for (StoreOperation& operation : operations) {
    for (const std::string& record : operation.records) queue_.bytes += record.size();
    queue_.operations.push_back(std::move(operation));
  }
  queue_.calls.push_back(std::move(call));
  lock.unlock();
  queue_changed_.notify_one();
}

void BatchingJournal::read(const std::string& stream, std::uint64_t from, Callback<StreamSlice> callback) {
  StoreOperation operation{StoreOperation::kRead, stream, from};
  submit({&operation, 1}, std::move(callback), [](auto results) { return std::move(results[0].slice); });
}

void BatchingJournal::append(std::vector<AppendRequest> appends, Callback<std::vector<bool>> callback) {
  std::vector<StoreOperation> operations;
  operations.reserve(appends.size());
  for (auto& [stream, position, records] : appends)
    operations.push_back({StoreOperation::kAppend, std::move(stream), position, std::move(records)});
  submit(operations, std::move(callback), [](auto results) {
    return results | std::views::transform(&StoreOperation::changed) | std::ranges::to<std::vector<bool>>();
  });
}

void BatchingJournal::erase(std::string stream, Callback<bool> callback) {
  StoreOperation operation{StoreOperation::kErase, std::move(stream)};
  submit({&operation, 1}, std::move(callback), [](auto results) { return results[0].changed; });
}

void BatchingJournal::run_worker() {
  block_broken_pipe_signal();
  Batch batch;
  std::chrono::milliseconds timeout{0};
  std::chrono::steady_clock::time_point next_probe;
  while (true) {
    {
      std::unique_lock lock(mutex_);
      wait_with_timeout(queue_changed_, lock, timeout, [&] { return stopping_ || !queue_.calls.empty(); });
      if (stopping_ && queue_.calls.empty()) return;
      std::swap(batch, queue_);
    }
    if (healthy_ || !batch.calls.empty()) run_batch(batch);
    timeout = kProbeInterval;
    if (healthy_) {
      try_step([&] { timeout = store_->run_maintenance(); });
    } else if (std::chrono::steady_clock::now() >= next_probe) {
      healthy_ = !try_step([&] {
        store_->run_maintenance();
        store_->probe_write();
      });
      next_probe = std::chrono::steady_clock::now() + kProbeInterval;
      if (!healthy_) continue;
      logged_causes_.clear();
      log_("the store is healthy again");
    }
  }
}

void BatchingJournal::run_batch(Batch& batch) {
  const std::optional<Failure> failure = try_step([&] { store_->run_batch(batch.operations); });
  for (std::span<StoreOperation> remaining = batch.operations; const PendingCall& call : batch.calls) {
    failure ? call.complete(std::unexpected(*failure)) : call.complete(remaining.first(call.operation_count));
    remaining = remaining.subspan(call.operation_count);
  }
  batch.operations.clear();
  batch.calls.clear();
  batch.bytes = 0;
}

std::optional<Failure> BatchingJournal::try_step(const std::function<void()>& step) try {
  step();
  return std::nullopt;
} catch (const std::exception& error) {
  healthy_ = false;
  if (logged_causes_.size() < kMaxLoggedCauses && logged_causes_.emplace(error.what()).second)
    log_(std::string("the store is unhealthy: ") + error.what());
  return make_store_failure(error);
}

}  // namespace tpgr
