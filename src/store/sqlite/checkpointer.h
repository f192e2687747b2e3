// A checkpoint copies the write-ahead log (WAL) into the database, and only a complete checkpoint resets the
// WAL. SQLite's automatic checkpoint would block a commit for the whole copy, and a background checkpoint
// never completes under constant load. So a background thread copies most frames, and the writer copies the
// remainder between batches.
#pragma once

#include <exception>
#include <functional>
#include <future>

#include "store/sqlite/connection.h"

namespace tpgr {

/// Use it only from the writer's thread.
class WalCheckpointer {
 public:
  WalCheckpointer(sqlite::Connection& writer, const std::filesystem::path& file);
  ~WalCheckpointer();

  /// Starts or completes a checkpoint if one is due. Returns true while one is running.
  bool run_maintenance();
  /// Schedules a truncation of the WAL, whose old frames still contain erased records.
  void request_wal_truncation() { truncation_requested_ = true; }
  /// Completes a checkpoint now, unless an open read transaction or an I/O error prevents it.
  void complete_checkpoint();
  /// Throws the error of a failed checkpoint, until `retry_failed` succeeds.
  void throw_if_failed() const {
    if (failure_) std::rethrow_exception(failure_);
  }
  void retry_failed();

 private:
  /// Copies and syncs the WAL's frames. May run concurrently with commits.
  void copy_frames() const;
  /// Runs `checkpoint`, and records its error if it throws.
  void record_failure(const std::function<void()>& checkpoint);

  sqlite::Connection& writer_;
  sqlite::Connection copier_;
  sqlite::Connection reset_guard_;
  int wal_page_count_ = 0;
  bool truncation_requested_ = true;  // The previous process may have been killed just after an erase.
  std::chrono::steady_clock::time_point next_attempt_;
  std::chrono::steady_clock::time_point next_truncation_;
  std::exception_ptr failure_;
  std::future<void> background_copy_;
};

}  // namespace tpgr
