// Every request is an optimistic transaction on one stream: read its new records, execute, and append at the
// expected position. Only the journal is authoritative, so any thread or replica can handle any request.
//
// A stream's queued transactions form a group commit: each sees the records of the previous ones, and all
// the records are appended with one sync.
#pragma once

#include <deque>
#include <list>
#include <stdexcept>
#include <unordered_map>

#include "service/model_holder.h"
#include "store/journal.h"
#include "store/session_state.h"

namespace tpgr::server {

/// Runs a task on an event loop. Thread-safe.
using Dispatch = std::function<void(std::function<void()>)>;

/// A model's user state after the first `interaction_count` interactions of a history.
struct CachedModelState {
  std::shared_ptr<const LoadedModel> loaded_model;
  Session session;
  std::size_t interaction_count = 0;
};

struct CachedStream {
  StreamVersion version;  ///< Of the durable records. `state` can be ahead during a group commit.
  SessionState state;
  std::optional<CachedModelState> model_state;
  std::size_t replayed_count = 0;  ///< Interactions that were replayed because there was no `model_state`.
};

struct Transaction {
  /// Returns the record to append, if any. Runs again after a write conflict. May throw RequestError.
  std::function<std::optional<std::string>(CachedStream&)> execute;
  std::function<void(const std::optional<Failure>&)> on_complete;
  /// Optional. Runs one slice of the work that `execute` needs, and returns whether that is complete. Other
  /// streams run between slices, and `execute` directly follows the last one.
  std::function<bool(CachedStream&)> prepare;
};

struct RequestError : std::runtime_error {
  RequestError(FailureCause error_cause, const std::string& message)
      : std::runtime_error(message), cause(error_cause) {}
  FailureCause cause;
};

/// Runs each stream's transactions in order, and keeps an LRU cache of streams. Belongs to one event loop.
class TransactionManager {
 public:
  TransactionManager(Journal& journal, const ModelHolder& models, std::size_t cache_bytes, Dispatch dispatch,
                     Dispatch post);

  void run_transaction(const std::string& stream, Transaction transaction);
  /// Defers the transactions that `task` submits until it returns, so that they share one sync.
  void run_batched(const std::function<void()>& task);
  void erase(const std::string& stream, Callback<bool> callback);

  /// During `execute`, this is at least as recent as the records of the transaction's stream.
  const CachedStream& get_control_stream() const { return control_.cached; }
  std::size_t size() const { return entries_.size(); }

 private:
  struct QueuedTransaction {
    Transaction transaction;
    std::optional<Failure> error;
  };
  struct Entry {
    std::string name;
    CachedStream cached;
    std::list<QueuedTransaction> queue;
    std::size_t group_size = 0;  // The number of running transactions at the front of `queue`.
    /// Limits groups to one transaction until `queue` is empty, since a conflict would discard `cached`.
    bool has_contention = false;
    bool has_unread_records = false;  // The last slice did not reach the stream's end.
    int attempt_count = 0;
    std::size_t bytes = 0;
  };
  /// A group whose append is in progress.
  struct PendingCommit {
    Entry* entry;
    StreamVersion version;
    std::optional<Record> unapplied_record;  // A group of one applies its record only when it is durable.
  };

  void begin_group_commit(Entry& entry);
  void apply_slice(Entry& entry, const StreamSlice& slice);
  void execute_group(Entry& entry);
  /// Resumes the first suspended group after the tasks that are already queued on the event loop.
  void schedule_resume();
  void send_appends();
  void on_appended(PendingCommit& pending, const Result<bool>& committed);
  /// Completes the group's transactions. An `error` fails the whole queue.
  void end_group_commit(Entry& entry, const std::optional<Failure>& error);
  void update_cache_size(Entry& entry);
  void evict(Entry& entry);

  Journal& journal_;
  const ModelHolder& models_;
  std::shared_ptr<const LoadedModel> loaded_model_;
  std::size_t max_cache_bytes_;
  Dispatch dispatch_;
  Dispatch post_;
  // Other streams' records refer to its positions, so it must never be ahead of the journal.
  Entry control_{.name = std::string(kControlStream), .has_contention = true};
  std::list<Entry> entries_;  // Most recently used first.
  std::unordered_map<std::string_view, std::list<Entry>::iterator> entries_by_name_;
  std::size_t cached_bytes_ = 0;
  std::deque<Entry*> ready_;
  /// Groups with an incomplete `prepare`, each with the control stream's end position when it was suspended.
  std::deque<std::pair<Entry*, std::uint64_t>> suspended_;
  std::vector<AppendRequest> appends_;
  std::vector<PendingCommit> pending_commits_;  // Parallel to `appends_`.
  bool is_batching_ = false;
};

}  // namespace tpgr::server
