#pragma once

#include <sys/types.h>

#include <atomic>

#include "base/files.h"
#include "store/sqlite/connection.h"
#include "store/sqlite/pending_index.h"
#include "store/sqlite/stream_head_cache.h"
#include "store/store_clock.h"

namespace tpgr {

/// Returns true if the database is empty. Throws if its application id or format version does not match.
bool needs_schema(const sqlite::Connection& connection);

/// Returns the saved clock, or one that has never run if there is none.
StoreClock read_store_clock(const sqlite::Connection& connection);

/// The database file, and the in-memory state that its writer and readers share.
class StateFile {
 public:
  /// Creates the file if needed and locks its directory. Throws if it is locked or is not a tpgr database.
  StateFile(const std::filesystem::path& file, const LogSink& log);

  /// Called by the writer. Throws if an open file was deleted, replaced or truncated, since writes to it
  /// would be lost on restart. The first call, made with the files open, records their inodes.
  void check_attached();
  /// Called by readers. Throws if the last `check_attached` threw.
  void throw_if_detached() const;
  bool is_detached() const { return detached_; }

  const std::filesystem::path path;
  /// May refer to uncommitted or deleted records.
  PendingIndex pending_index;
  /// May include uncommitted appends. No reader's version can match those.
  StreamHeadCache heads;
  /// Retention has been applied to the records up to this time.
  std::atomic<std::int64_t> expired_to = 0;
  std::atomic<std::uint64_t> control_end = 0;

 private:
  struct OpenFile {
    std::string path;
    dev_t device;
    ino_t inode;
  };
  std::optional<FileDescriptor> locked_directory_;
  std::vector<OpenFile> open_files_;  // The database is first.
  off_t database_bytes_ = 0;
  std::atomic<bool> detached_ = false;
};

}  // namespace tpgr
