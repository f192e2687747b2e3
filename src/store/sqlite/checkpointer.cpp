#include "store/sqlite/checkpointer.h"

#include <fmt/core.h>

#include <stdexcept>
#include <utility>

namespace tpgr {
namespace {

constexpr int kStartThresholdPages = 1024;
/// From this size on commits wait for the copy, so that a slow disk cannot let the WAL grow without bound.
constexpr int kBlockingThresholdPages = 16 * kStartThresholdPages;
constexpr int kMaxRemainingPages = 64;
constexpr int kMaxCopyPasses = 8;
constexpr std::chrono::milliseconds kReaderTimeout{10};
constexpr std::chrono::milliseconds kRetryInterval{250};
/// Truncation is rate-limited, since commits are slower while the WAL grows again.
constexpr std::chrono::seconds kTruncationInterval{1};

int record_wal_page_count(void* count, sqlite3* /*connection*/, const char* /*schema*/, int pages) {
  *static_cast<int*>(count) = pages;
  return SQLITE_OK;
}

sqlite3_file* get_database_file(const sqlite::Connection& connection) {
  sqlite3_file* file = nullptr;
  sqlite3_file_control(connection.get(), "main", SQLITE_FCNTL_FILE_POINTER, static_cast<void*>(&file));
  return file;
}

/// Returns false if another connection's lock stopped the checkpoint. Throws for any other error `code`.
bool check_checkpoint_result(int code) {
  if (code == SQLITE_OK || code == SQLITE_BUSY) return code == SQLITE_OK;
  throw std::runtime_error(fmt::format("cannot write or sync state.db: {}; check the disk and its free space",
                                       sqlite3_errstr(code)));
}

/// Makes the next checkpoint copy the WAL from its first frame. After a failed sync the kernel may discard
/// the dirty pages and report success for the next one, while SQLite still counts those frames as copied.
/// sqlite.org/walformat.html specifies the counter, nBackfill. Zero is its value after crash recovery.
void reset_backfill_count(const sqlite::Connection& connection) {
  constexpr int kWalIndexRegionBytes = 32768;
  constexpr std::size_t kBackfillCountOffset = 96;
  sqlite3_file* const file = get_database_file(connection);
  volatile void* region = nullptr;
  if (file->pMethods->xShmMap(file, 0, kWalIndexRegionBytes, 0, &region) != SQLITE_OK || region == nullptr)
    return;
  static_cast<volatile std::uint32_t*>(region)[kBackfillCountOffset / sizeof(std::uint32_t)] = 0;
  file->pMethods->xShmBarrier(file);
}

}  // namespace

WalCheckpointer::WalCheckpointer(sqlite::Connection& writer, const std::filesystem::path& file)
    : writer_(writer), copier_(file, SQLITE_OPEN_READWRITE), reset_guard_(file, SQLITE_OPEN_READWRITE) {
  // A connection opens the WAL on its first read.
  copier_.execute("PRAGMA user_version");
  reset_guard_.execute("PRAGMA user_version");
  const std::int64_t max_wal_bytes = kBlockingThresholdPages * writer.query_integer("PRAGMA page_size");
  writer.execute("PRAGMA journal_size_limit = " + std::to_string(max_wal_bytes));
  sqlite3_wal_hook(writer.get(), record_wal_page_count, &wal_page_count_);  // Replaces automatic checkpoints.
  complete_checkpoint();
  next_truncation_ = {};
}

WalCheckpointer::~WalCheckpointer() {
  next_truncation_ = {};
  if (truncation_requested_ || background_copy_.valid()) complete_checkpoint();
  sqlite3_wal_hook(writer_.get(), nullptr, nullptr);
}

bool WalCheckpointer::run_maintenance() {
  const auto now = std::chrono::steady_clock::now();
  if (background_copy_.valid()) {
    const bool copied = background_copy_.wait_for(std::chrono::seconds(0)) == std::future_status::ready;
    if (copied || wal_page_count_ >= kBlockingThresholdPages) complete_checkpoint();
  } else if (!failure_ && now >= next_attempt_ &&
             (wal_page_count_ >= kStartThresholdPages ||
              (truncation_requested_ && now >= next_truncation_))) {
    background_copy_ = std::async(std::launch::async, [this] { copy_frames(); });
  }
  return background_copy_.valid();
}

void WalCheckpointer::complete_checkpoint() {
  record_failure([&] {
    if (background_copy_.valid()) background_copy_.get();
    const auto now = std::chrono::steady_clock::now();
    const bool truncating = truncation_requested_ && now >= next_truncation_;
    const auto timeout = writer_.set_busy_timeout(kReaderTimeout);
    const int code = sqlite3_wal_checkpoint_v2(
        writer_.get(), "main", truncating ? SQLITE_CHECKPOINT_TRUNCATE : SQLITE_CHECKPOINT_RESTART, nullptr,
        nullptr);
    writer_.set_busy_timeout(timeout);
    if (!check_checkpoint_result(code)) {
      next_attempt_ = now + kRetryInterval;
      return;
    }
    wal_page_count_ = 0;
    if (truncating) {
      truncation_requested_ = false;
      next_truncation_ = now + kTruncationInterval;
    }
  });
}

void WalCheckpointer::retry_failed() {
  if (std::exchange(failure_, nullptr)) record_failure([&] { copy_frames(); });
}

void WalCheckpointer::record_failure(const std::function<void()>& checkpoint) {
  try {
    checkpoint();
  } catch (const std::exception&) {
    failure_ = std::current_exception();
    reset_backfill_count(writer_);
  }
}

// In SQLite 3.40, a commit that resets the WAL just after a checkpoint has read its header makes that
// checkpoint mark new frames as copied (sqlite.org/wal.html#walresetbug). A read transaction that spans the
// checkpoint prevents this: it holds either read lock 0, without which a checkpoint copies and marks nothing,
// or another read lock, without which a commit cannot reset the WAL.
void WalCheckpointer::copy_frames() const {
  sqlite3_file* const database = get_database_file(copier_);
  const sqlite::Statement read(reset_guard_, "SELECT count(*) FROM sqlite_schema");
  for (int pass = 0, copied = 0; pass < kMaxCopyPasses; ++pass) {
    const int previously_copied = copied;
    {
      const sqlite::Rows read_transaction = read.query();
      read_transaction.next();
      check_checkpoint_result(
          sqlite3_wal_checkpoint_v2(copier_.get(), "main", SQLITE_CHECKPOINT_PASSIVE, nullptr, &copied));
    }
    // SQLite syncs only after a complete checkpoint, which would make the writer wait for the whole sync.
    check_checkpoint_result(database->pMethods->xSync(database, SQLITE_SYNC_NORMAL));
    if (copied - previously_copied <= kMaxRemainingPages) return;
  }
}

}  // namespace tpgr
