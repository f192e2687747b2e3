#include <fmt/format.h>

#include "base/clock.h"
#include "store/batching_journal.h"
#include "store/retention.h"
#include "store/sqlite/checkpointer.h"
#include "store/sqlite/stream_reader.h"
#include "tpgr/error.h"

namespace tpgr {
namespace {

/// About 10 MB. A higher limit would flush more entries per index page.
constexpr std::size_t kMaxPendingEntries = 65536;
/// Maintenance rows per batch, in addition to the batch's record count. They take about as long as one sync.
constexpr std::int64_t kMaintenanceStepRows = 128;
/// Keeps the stale fraction of the index below about a quarter.
constexpr std::int64_t kPrunedPerExpired = 4;
constexpr std::chrono::milliseconds kMaintenanceInterval{100};
/// The interval between saves of the clock, which also test that an idle store can commit.
constexpr std::chrono::milliseconds kHeartbeatInterval{500};

/// The database's only writer. It receives no reads. Each batch is one transaction that also includes a
/// bounded amount of maintenance, so maintenance needs no sync of its own and scales with the load.
class SqliteStore : public StoreBackend {
 public:
  SqliteStore(std::shared_ptr<StateFile> file, OptionalRetention retention, const LogSink& log)
      : file_(std::move(file)), reader_(*file_) {
    db_.execute("PRAGMA cache_size = -4096");  // KiB
    last_time_ = db_.query_integer(
        "SELECT max(placed_to, coalesce((SELECT max(time) FROM records), 0)) FROM progress");
    maintenance_.sweep_time = last_time_;
    file_->control_end = reader_.read_head(kControlStream).version.end;
    file_->check_attached();

    clock_ = read_store_clock(db_);
    clock_.resume(read_clocks());
    retention_ = retention ? *retention : load_retention();
    if (retention_ == kUnlimitedRetention) log(format_unlimited_retention_warning());
    run_transaction([&] {
      save_setting_.run("retention_ms", retention_.count());
      save_setting_.run("clock", clock_.serialize());
    });
  }

  void run_batch(std::span<StoreOperation> batch) override {
    // A record that is committed to a detached file would count as stored once the file is moved back.
    file_->check_attached();
    checkpointer_.throw_if_failed();
    clock_.advance(read_clocks());
    const std::int64_t start = last_time_;
    std::int64_t step_rows = kMaintenanceStepRows;
    for (const StoreOperation& operation : batch) step_rows += std::ssize(operation.records);
    MaintenanceState state = maintenance_;
    std::vector<IndexEntry> flushed;  // Upper bounds of the pending entries to remove after the commit.
    std::uint64_t control_end = file_->control_end;
    try {
      run_transaction([&] {
        if (batch.empty() || file_->pending_index.size() > kMaxPendingEntries)
          flushed = flush_pending_index(step_rows, state);
        for (StoreOperation& operation : batch) {
          const bool is_erase = operation.kind == StoreOperation::kErase;
          operation.changed = is_erase ? erase(operation.stream) : append(operation);
          if (is_erase) flushed.push_back({operation.stream, last_time_});
          if (operation.stream == kControlStream) control_end = reader_.read_head(kControlStream).version.end;
        }
        const auto now = std::chrono::steady_clock::now();
        if (state.is_expiry_behind || now >= state.next_expiry) expire_records(step_rows, state);
        if (now >= state.next_heartbeat) {
          save_setting_.run("clock", clock_.serialize());
          state.next_heartbeat = now + kHeartbeatInterval;
        }
      });
    } catch (...) {
      for (const StoreOperation& operation : batch) {
        file_->pending_index.remove(operation.stream, start, last_time_);
        file_->heads.invalidate(operation.stream);
      }
      throw;
    }
    for (const auto& [stream, time] : flushed) file_->pending_index.remove(stream, 0, time);
    file_->control_end = control_end;
    file_->expired_to = state.expired_to;
    maintenance_ = std::move(state);
    file_->check_attached();
  }

  std::chrono::milliseconds run_maintenance() override {
    const bool is_busy = checkpointer_.run_maintenance() || maintenance_.is_expiry_behind;
    return is_busy ? std::chrono::milliseconds(2) : kMaintenanceInterval;
  }

  void probe_write() override {
    file_->check_attached();
    checkpointer_.retry_failed();
    checkpointer_.throw_if_failed();
    // Write as much as a large batch, since a nearly full disk may still accept a small one.
    run_transaction([&] {
      db_.execute(
          "INSERT INTO records VALUES (0, '', 0, zeroblob(65536)); DELETE FROM records WHERE time = 0");
    });
  }

 private:
  /// A transaction modifies a copy, which replaces the original on commit.
  struct MaintenanceState {
    /// The next stream to flush. A sweep flushes the pending index in name order.
    std::string sweep_position;
    /// Fixed at the start of a sweep, which would otherwise never end if stream names increase over time.
    std::string sweep_end;
    std::int64_t sweep_time = 0;  ///< Records up to this time are in the index table when the sweep ends.
    std::int64_t expired_to = 0;
    bool is_expiry_behind = false;
    std::chrono::steady_clock::time_point next_expiry;
    std::chrono::steady_clock::time_point next_heartbeat;
    IndexEntry pruned_to;
  };

  /// Returns the stored retention. If there is none, infers it from the oldest record.
  std::chrono::milliseconds load_retention() const {
    const sqlite::Statement stored(db_, "SELECT value FROM settings WHERE name = 'retention_ms'");
    if (const sqlite::Rows row = stored.query(); row.next())
      return std::chrono::milliseconds(row.get_integer(0));
    const std::int64_t oldest_time =
        sqlite::Statement(db_, "SELECT time FROM records WHERE list != ? ORDER BY time LIMIT 1")
            .run(kControlStream);
    return infer_retention(oldest_time == 0 ? 0 : clock_.get_time() - oldest_time);
  }

  StoreClock::Reading read_clocks() const {
    return {get_wall_time<std::chrono::microseconds>().count(), get_monotonic_time().count(), last_time_};
  }

  void run_transaction(const std::function<void()>& changes) try {
    begin_.run();
    changes();
    commit_.run();
  } catch (...) {
    sqlite3_exec(db_.get(), "ROLLBACK", nullptr, nullptr, nullptr);  // SQLite may have rolled back already.
    checkpointer_.complete_checkpoint();  // Resetting the WAL lets later commits reuse its disk space.
    throw;
  }

  bool append(const StoreOperation& operation) {
    const auto& stream = operation.stream;
    std::optional<StreamHead> head = file_->heads.find(stream, maintenance_.expired_to);
    if (!head) head = reader_.read_head(stream);
    if (head->version.end != operation.position) return false;
    last_time_ = std::max({last_time_, clock_.get_time(), maintenance_.expired_to});
    for (const std::string& record : operation.records) {
      insert_record_.run(++last_time_, stream, head->version.end, record);
      file_->pending_index.add(stream, last_time_);
      if (head->version.end == 0) head->oldest_time = last_time_;
      head->version.advance(record);
    }
    file_->heads.put(stream, *head);
    return true;
  }

  bool erase(const std::string& stream) {
    const auto count_changes = [&] { return sqlite3_total_changes64(db_.get()); };
    const std::int64_t initial_count = count_changes();
    file_->heads.invalidate(stream);
    delete_records(stream);
    const bool had_records = count_changes() > initial_count;
    delete_entries_.run(stream);
    if (count_changes() > initial_count) checkpointer_.request_wal_truncation();
    return had_records;
  }

  /// Does not delete the stream's index entries.
  void delete_records(const std::string& stream) const {
    for (const std::int64_t time : file_->pending_index.get_times(stream)) delete_record_.run(time);
    delete_indexed_records_.run(stream);
  }

  /// Writes the next `max_rows` pending entries to the index table, and returns them.
  std::vector<IndexEntry> flush_pending_index(std::size_t max_rows, MaintenanceState& state) const {
    if (state.sweep_position.empty()) state.sweep_end = file_->pending_index.get_last_stream();
    auto [entries, next_stream] =
        file_->pending_index.get_entries(state.sweep_position, state.sweep_end, max_rows);
    for (const auto& [stream, time] : entries) insert_entry_.run(stream, time);
    state.sweep_position = next_stream.value_or("");
    if (!next_stream) {
      if (!entries.empty()) save_indexed_time_.run(state.sweep_time);
      state.sweep_time = last_time_;
    }
    return std::move(entries);
  }

  /// Applies retention.h to at most `max_rows` more records.
  void expire_records(std::int64_t max_rows, MaintenanceState& state) {
    const std::int64_t cutoff = std::max(state.expired_to, clock_.update_cutoff(retention_));
    std::vector<std::int64_t> expired_times;
    std::vector<std::string> idle_streams;
    std::int64_t row_count = 0;
    for (const sqlite::Rows rows = select_expired_.query(state.expired_to, cutoff, kDecisionPrefix, max_rows);
         rows.next(); ++row_count) {
      const std::int64_t time = state.expired_to = rows.get_integer(0);
      const std::string_view stream = rows.get_view(1);
      if (stream == kControlStream) continue;
      const bool is_first = rows.get_integer(2) == 0;
      const bool is_decision = rows.get_integer(3) != 0;
      const bool is_last = rows.get_integer(4) == 0 && !file_->pending_index.has_time_after(stream, time);
      if (is_last && !is_first) {
        idle_streams.emplace_back(stream);
      } else if (is_last || is_decision) {
        expired_times.push_back(time);
      }
    }
    state.is_expiry_behind = row_count == max_rows;
    if (!state.is_expiry_behind) state.expired_to = cutoff;
    for (const std::int64_t time : expired_times) delete_record_.run(time);
    for (const std::string& stream : idle_streams) delete_records(stream);
    // Prune even if nothing has expired, so that the last stale entries are removed too.
    prune_index(kMaintenanceStepRows + kPrunedPerExpired * row_count, state);
    state.next_expiry = std::chrono::steady_clock::now() + kMaintenanceInterval;
  }

  /// Scans the next `max_rows` index entries, and deletes those whose records have expired.
  void prune_index(std::int64_t max_rows, MaintenanceState& state) const {
    const IndexEntry from = state.pruned_to;
    std::vector<IndexEntry> stale;
    const IndexEntry& entry = state.pruned_to;
    for (const sqlite::Rows rows = select_entries_.query(from.stream, from.time); max_rows > 0 && rows.next();
         --max_rows) {
      state.pruned_to = {rows.get_string(0), rows.get_integer(1)};
      if (entry.time <= state.expired_to && entry.stream != kControlStream) stale.push_back(entry);
    }
    if (max_rows > 0) state.pruned_to = {};  // The scan reached the end, so the next one starts over.
    for (const auto& [stream, time] : stale) delete_stale_entry_.run(stream, time);
  }

  std::shared_ptr<StateFile> file_;
  std::chrono::milliseconds retention_{};
  StoreClock clock_;
  std::int64_t last_time_;  // Of the newest record.
  MaintenanceState maintenance_;
  StreamReader reader_;
  sqlite::Connection& db_ = reader_.connection();
  WalCheckpointer checkpointer_{db_, file_->path};
  sqlite::Statement begin_{db_, "BEGIN IMMEDIATE"};
  sqlite::Statement commit_{db_, "COMMIT"};
  sqlite::Statement insert_record_{db_, "INSERT INTO records VALUES (?, ?, ?, ?)"};
  sqlite::Statement insert_entry_{db_, "INSERT OR IGNORE INTO places VALUES (?, ?)"};
  sqlite::Statement save_indexed_time_{db_, "UPDATE progress SET placed_to = max(placed_to, ?)"};
  sqlite::Statement delete_record_{db_, "DELETE FROM records WHERE time = ?"};
  sqlite::Statement delete_indexed_records_{
      db_, "DELETE FROM records WHERE list = ?1 AND time IN (SELECT time FROM places WHERE list = ?1)"};
  sqlite::Statement delete_entries_{db_, "DELETE FROM places WHERE list = ?"};
  sqlite::Statement save_setting_{db_, "INSERT OR REPLACE INTO settings VALUES (?, ?)"};
  sqlite::Statement select_expired_{db_, R"(
      SELECT time, list, position, substr(record, 1, length(?3)) = ?3,
             EXISTS (SELECT 1 FROM places WHERE list = records.list AND time > records.time)
      FROM records WHERE time > ?1 AND time <= ?2 ORDER BY time LIMIT ?4)"};
  sqlite::Statement select_entries_{
      db_, "SELECT list, time FROM places WHERE (list, time) > (?, ?) ORDER BY list, time"};
  sqlite::Statement delete_stale_entry_{db_, R"(
      DELETE FROM places WHERE list = ?1 AND time = ?2 AND NOT EXISTS (SELECT 1 FROM records WHERE time = ?2))"};
};

/// Reads on the caller's thread, which is faster than a handoff to the worker.
class SqliteJournal : public BatchingJournal {
 public:
  SqliteJournal(const std::shared_ptr<StateFile>& file, OptionalRetention retention, const LogSink& log)
      : BatchingJournal(std::make_unique<SqliteStore>(file, retention, log), log), file_(file) {}
  ~SqliteJournal() override { stop(); }

  void read(const std::string& stream, std::uint64_t from, Callback<StreamSlice> callback) override {
    Result<StreamSlice> slice = read_synchronously(stream, from);
    if (!slice || !slice->next_position) return callback(std::move(slice));
    // An empty append moves the callback to the journal's thread.
    append({}, [slice = std::move(slice), callback = std::move(callback)](const auto&) mutable {
      callback(std::move(slice));
    });
  }

  bool is_current(std::string_view stream, const StreamVersion& version,
                  std::uint64_t control_end) const override {
    const std::optional<StreamHead> head = file_->heads.find(stream, file_->expired_to);
    return head && head->version == version && control_end == file_->control_end && !file_->is_detached();
  }

 private:
  Result<StreamSlice> read_synchronously(const std::string& stream, std::uint64_t from) try {
    file_->throw_if_detached();
    std::unique_ptr<StreamReader> reader = acquire_reader();
    StreamSlice slice = reader->read(stream, from);
    const std::scoped_lock lock(readers_mutex_);
    idle_readers_.push_back(std::move(reader));
    return slice;
  } catch (const std::exception& error) {
    return std::unexpected(make_store_failure(error));
  }

  std::unique_ptr<StreamReader> acquire_reader() {
    if (const std::scoped_lock lock(readers_mutex_); !idle_readers_.empty()) {
      std::unique_ptr<StreamReader> reader = std::move(idle_readers_.back());
      idle_readers_.pop_back();
      return reader;
    }
    return std::make_unique<StreamReader>(*file_);
  }

  std::shared_ptr<StateFile> file_;
  std::mutex readers_mutex_;
  std::vector<std::unique_ptr<StreamReader>> idle_readers_;
};

}  // namespace

std::unique_ptr<Journal> open_sqlite_journal(const std::filesystem::path& directory,
                                             OptionalRetention retention, const LogSink& log) {
  const std::filesystem::path file = directory / "state.db";
  try {
    return std::make_unique<SqliteJournal>(std::make_shared<StateFile>(file, log), retention, log);
  } catch (const std::runtime_error& error) {
    throw InputError(fmt::format("{}: cannot store the server's state here: {}; {} selects another directory",
                                 file.string(), error.what(), format_option("state")));
  }
}

}  // namespace tpgr
