// Group commit. A sync costs as much for one record as for hundreds, so one worker thread commits everything
// that was queued during the previous commit as one batch. Batches grow with the load, without a timer.
#pragma once

#include <atomic>
#include <condition_variable>
#include <mutex>
#include <set>
#include <span>
#include <thread>

#include "store/journal.h"

namespace tpgr {

struct StoreOperation {
  enum Kind : char { kRead = 'r', kAppend = 'a', kErase = 'e' };  // The Redis script tests these values.

  Kind kind;
  std::string stream;
  std::uint64_t position = 0;
  std::vector<std::string> records;

  StreamSlice slice;     ///< The result of a read.
  bool changed = false;  ///< The result of an append or erase.
};

/// A storage engine. Not thread-safe. Every function throws if the store fails.
class StoreBackend {
 public:
  virtual ~StoreBackend() = default;
  /// Runs the operations in order, makes them durable and sets their results. `batch` may be empty.
  virtual void run_batch(std::span<StoreOperation> batch) = 0;
  /// Called after each batch. Returns the maximum delay until the next batch, which may be empty. Must
  /// detect within about a second that writes would fail.
  virtual std::chrono::milliseconds run_maintenance() = 0;
  /// Makes a test write.
  virtual void probe_write() = 0;
};

class BatchingJournal : public Journal {
 public:
  static constexpr std::size_t kMaxQueuedOperations = 16384;
  static constexpr std::size_t kMaxQueuedBytes = 32 << 20;

  BatchingJournal(std::unique_ptr<StoreBackend> store, LogSink log);
  ~BatchingJournal() override { stop(); }

  void read(const std::string& stream, std::uint64_t from, Callback<StreamSlice> callback) override;
  void append(std::vector<AppendRequest> appends, Callback<std::vector<bool>> callback) override;
  void erase(std::string stream, Callback<bool> callback) override;
  bool is_healthy() const override { return healthy_; }

 protected:
  /// Drains the queue and joins the worker. A subclass calls it if callbacks may use its members.
  void stop();

 private:
  /// A call that owns `operation_count` consecutive operations of its batch.
  struct PendingCall {
    std::size_t operation_count;
    Callback<std::span<StoreOperation>> complete;
  };
  struct Batch {
    std::vector<StoreOperation> operations;
    std::vector<PendingCall> calls;
    std::size_t bytes = 0;
  };

  /// Queues `operations`, whose results `get_result` converts for `callback`. Fails if the queue is full.
  template <class T>
  void submit(std::span<StoreOperation> operations, Callback<T> callback, auto get_result);
  void run_worker();
  /// Commits `batch`, runs its callbacks and clears it.
  void run_batch(Batch& batch);
  /// If `step` throws, marks the store unhealthy and logs the cause.
  std::optional<Failure> try_step(const std::function<void()>& step);

  std::unique_ptr<StoreBackend> store_;
  LogSink log_;
  std::atomic<bool> healthy_ = true;
  std::set<std::string> logged_causes_;  // Of the current outage.
  std::mutex mutex_;
  std::condition_variable queue_changed_;
  Batch queue_;
  bool stopping_ = false;
  std::thread worker_;
};

}  // namespace tpgr
