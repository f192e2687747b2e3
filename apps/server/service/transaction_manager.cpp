#include "service/transaction_manager.h"

#include <ranges>

#include "policy/user_state.h"
#include "tpgr/error.h"

namespace tpgr::server {
namespace {

constexpr std::size_t kEntryBytes = 1'000;
constexpr int kMaxAttempts = 200;

std::size_t estimate_bytes(const CachedStream& cached) {
  const std::size_t model_state_bytes =
      cached.model_state ? cached.model_state->session.get_state().estimate_bytes() : 0;
  return kEntryBytes + 800 * (cached.version.end - cached.version.first) + 160 * cached.state.history.size() +
         model_state_bytes;
}

std::optional<Failure> catch_error(const auto& task) try {
  task();
  return {};
} catch (const RequestError& error) {
  return Failure{error.cause, error.what()};
} catch (const InputError& error) {
  return Failure{FailureCause::kConflict, error.what()};
} catch (const std::exception& error) {
  return Failure{FailureCause::kInternal, error.what()};
}

}  // namespace

TransactionManager::TransactionManager(Journal& journal, const ModelHolder& models, std::size_t cache_bytes,
                                       Dispatch dispatch, Dispatch post)
    : journal_(journal),
      models_(models),
      max_cache_bytes_(cache_bytes),
      dispatch_(std::move(dispatch)),
      post_(std::move(post)) {}

void TransactionManager::run_transaction(const std::string& stream, Transaction transaction) {
  // Cached states would keep every replaced model in memory.
  if (auto current = models_.get_current(); current != loaded_model_) {
    loaded_model_ = std::move(current);
    for (Entry& other : entries_) other.cached.model_state.reset();
  }
  Entry* entry = &control_;
  if (const auto found = entries_by_name_.find(stream); found != entries_by_name_.end()) {
    entries_.splice(entries_.begin(), entries_, found->second);
    entry = &entries_.front();
  } else if (stream != kControlStream) {
    entry = &entries_.emplace_front(Entry{stream});
    entries_by_name_.emplace(entry->name, entries_.begin());
  }
  entry->queue.push_back({std::move(transaction)});
  if (entry->queue.size() == 1) run_batched([&] { ready_.push_back(entry); });
}

/// The journal may call back synchronously, so `ready_` also prevents unbounded recursion.
void TransactionManager::run_batched(const std::function<void()>& task) {
  if (std::exchange(is_batching_, true)) return task();
  const std::unique_ptr<bool, void (*)(bool*)> reset(&is_batching_, [](bool* flag) { *flag = false; });
  task();
  while (!ready_.empty() || !appends_.empty()) {
    for (; !ready_.empty(); ready_.pop_front()) begin_group_commit(*ready_.front());
    if (!appends_.empty()) send_appends();
  }
}

void TransactionManager::erase(const std::string& stream, Callback<bool> callback) {
  journal_.erase(stream, [this, stream, callback = std::move(callback)](const Result<bool>& result) {
    dispatch_([this, stream, callback, result] {
      const auto found = entries_by_name_.find(stream);
      if (found != entries_by_name_.end() && found->second->queue.empty()) evict(*found->second);
      callback(result);
    });
  });
}

void TransactionManager::begin_group_commit(Entry& entry) {
  // Transactions that arrive during this read need a later one.
  entry.group_size = entry.has_contention ? 1 : entry.queue.size();
  if (journal_.is_current(entry.name, entry.cached.version, control_.cached.version.end))
    return execute_group(entry);
  journal_.read(entry.name, std::max<std::uint64_t>(entry.cached.version.end, 1) - 1,
                [this, &entry](Result<StreamSlice> read) {
                  dispatch_([this, &entry, result = std::move(read)] {
                    run_batched([&] {
                      result ? apply_slice(entry, *result) : end_group_commit(entry, result.error());
                    });
                  });
                });
}

void TransactionManager::apply_slice(Entry& entry, const StreamSlice& slice) {
  CachedStream& cached = entry.cached;
  const bool was_cached = cached.version.end > 0;
  // Restarting a long read at every retention pass might never finish, so the next group rebuilds the stream.
  const bool is_trimmed = slice.first != cached.version.first && !entry.has_unread_records;
  if (was_cached && (is_trimmed || slice.records.empty() ||
                     StreamVersion::hash_record(slice.records.front()) != cached.version.newest_hash)) {
    cached = {};
    return ready_.push_back(&entry);
  }
  if (const auto error = catch_error([&] {
        for (std::size_t index = was_cached ? 1 : 0; index < slice.records.size(); ++index)
          cached.state.apply_record(decode_record(slice.records[index]));
      })) {
    cached = {};
    return end_group_commit(entry, error);
  }
  if (!slice.records.empty()) {
    cached.version = {was_cached ? cached.version.first : slice.first,
                      slice.next_position.value_or(slice.end),
                      StreamVersion::hash_record(slice.records.back())};
  }
  entry.has_unread_records = slice.next_position.has_value();
  if (entry.has_unread_records) return ready_.push_back(&entry);

  if (&entry == &control_ || slice.control_end == control_.cached.version.end) return execute_group(entry);
  run_transaction(control_.name, {[](CachedStream&) { return std::nullopt; },
                                  [this, &entry](const std::optional<Failure>& error) {
                                    error ? end_group_commit(entry, error) : execute_group(entry);
                                  }});
}

void TransactionManager::execute_group(Entry& entry) {
  AppendRequest append{entry.name, entry.cached.version.end};
  PendingCommit pending{&entry, entry.cached.version};
  std::size_t executed_count = 0;
  for (auto& [transaction, error] : entry.queue | std::views::take(entry.group_size)) {
    bool is_prepared = true;
    error = catch_error([&] {
      is_prepared = !transaction.prepare || transaction.prepare(entry.cached);
      std::optional<std::string> text = is_prepared ? transaction.execute(entry.cached) : std::nullopt;
      if (!text) return;
      Record record = decode_record(*text);
      entry.group_size == 1 ? void(pending.unapplied_record = std::move(record))
                            : entry.cached.state.apply_record(std::move(record));
      pending.version.advance(append.records.emplace_back(std::move(*text)));
    });
    if (!is_prepared) break;
    ++executed_count;
  }
  if (executed_count == 0) {
    suspended_.emplace_back(&entry, control_.cached.version.end);
    if (suspended_.size() == 1) schedule_resume();
    return;
  }
  entry.group_size = executed_count;  // The rest form the next group.
  if (append.records.empty()) return end_group_commit(entry, {});
  appends_.push_back(std::move(append));
  pending_commits_.push_back(std::move(pending));
}

/// Runs one slice at a time, round-robin, so that other requests wait for at most one slice.
void TransactionManager::schedule_resume() {
  post_([this] {
    const auto [entry, control_end] = suspended_.front();
    run_batched([&] {
      control_end == control_.cached.version.end ? execute_group(*entry) : ready_.push_back(entry);
    });
    suspended_.pop_front();
    if (!suspended_.empty()) schedule_resume();
  });
}

void TransactionManager::send_appends() {
  const auto commits = std::make_shared<std::vector<PendingCommit>>(std::exchange(pending_commits_, {}));
  journal_.append(std::exchange(appends_, {}), [this, commits](Result<std::vector<bool>> append_result) {
    dispatch_([this, commits, result = std::move(append_result)] {
      run_batched([&] {
        for (std::size_t i = 0; i < commits->size(); ++i)
          on_appended((*commits)[i],
                      result.transform([i](const std::vector<bool>& committed) { return committed[i]; }));
      });
    });
  });
}

void TransactionManager::on_appended(PendingCommit& pending, const Result<bool>& committed) {
  Entry& entry = *pending.entry;
  if (committed.value_or(false)) {
    if (pending.unapplied_record) entry.cached.state.apply_record(std::move(*pending.unapplied_record));
    entry.cached.version = pending.version;
    return end_group_commit(entry, {});
  }
  if (!pending.unapplied_record) entry.cached = {};
  if (!committed) return end_group_commit(entry, committed.error());
  entry.has_contention = true;
  if (++entry.attempt_count < kMaxAttempts) return ready_.push_back(&entry);
  end_group_commit(
      entry, Failure{FailureCause::kUnavailable, "too many concurrent writes to this session; try again"});
}

void TransactionManager::end_group_commit(Entry& entry, const std::optional<Failure>& error) {
  entry.attempt_count = 0;
  // Later transactions fail too, so that retries preserve their order.
  if (error) entry.group_size = entry.queue.size();
  for (; entry.group_size > 0; --entry.group_size) {
    // It stays queued during the callback, so that a transaction submitted from there runs after it.
    QueuedTransaction& first = entry.queue.front();
    first.transaction.on_complete(error ? error : first.error);
    entry.queue.pop_front();
  }
  if (!entry.queue.empty()) return ready_.push_back(&entry);
  if (&entry != &control_) update_cache_size(entry);
}

void TransactionManager::update_cache_size(Entry& entry) {
  entry.has_contention = false;
  if (entry.cached.version.end == 0) return evict(entry);
  // The cap prevents one very large session from evicting all the others, and then itself.
  cached_bytes_ -=
      std::exchange(entry.bytes, std::min(estimate_bytes(entry.cached), max_cache_bytes_ / 4 + kEntryBytes));
  cached_bytes_ += entry.bytes;
  while (cached_bytes_ > max_cache_bytes_ && entries_.back().queue.empty()) evict(entries_.back());
}

void TransactionManager::evict(Entry& entry) {
  cached_bytes_ -= entry.bytes;
  entries_.erase(entries_by_name_.extract(entry.name).mapped());
}

}  // namespace tpgr::server
