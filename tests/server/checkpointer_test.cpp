#include "store/sqlite/checkpointer.h"

#include "server/journal_client.h"

namespace tpgr {
namespace {

/// Intercepts I/O on the database file of every connection that is opened during the test.
class CheckpointFaults : public ::testing::Test {
 protected:
  CheckpointFaults() { sqlite3_auto_extension(reinterpret_cast<void (*)()>(install_hooks)); }
  ~CheckpointFaults() override {
    client.journal.reset();
    sqlite3_reset_auto_extension();
    after_header_read = nullptr;
    is_disk_failing = has_lost_write = false;
  }

  static int install_hooks(sqlite3* connection, char** /*error*/, const sqlite3_api_routines* /*api*/) {
    sqlite3_file* file = nullptr;
    sqlite3_file_control(connection, "main", SQLITE_FCNTL_FILE_POINTER, static_cast<void*>(&file));
    static const sqlite3_io_methods real = *file->pMethods;
    static const sqlite3_io_methods hooked = [] {
      sqlite3_io_methods methods = real;
      // As in the page cache, a write succeeds and its loss is reported by the next sync only.
      methods.xWrite = [](sqlite3_file* target, const void* data, int size, sqlite3_int64 offset) {
        if (!is_disk_failing) return real.xWrite(target, data, size, offset);
        has_lost_write = true;
        return SQLITE_OK;
      };
      methods.xSync = [](sqlite3_file* target, int flags) {
        const bool fails = has_lost_write.exchange(false) || is_disk_failing;
        return fails ? SQLITE_IOERR_FSYNC : real.xSync(target, flags);
      };
      // A checkpoint calls it between reading a changed WAL header and reading the backfill count.
      methods.xUnfetch = [](sqlite3_file* target, sqlite3_int64 offset, void* page) {
        if (after_header_read && is_in_checkpoint(target)) std::exchange(after_header_read, nullptr)();
        return real.xUnfetch(target, offset, page);
      };
      methods.xShmLock = [](sqlite3_file* target, int slot, int count, int flags) {
        constexpr int kCheckpointLockSlot = 1;
        if (slot == kCheckpointLockSlot)
          checkpointing_file = (flags & SQLITE_SHM_LOCK) != 0 ? target : nullptr;
        return real.xShmLock(target, slot, count, flags);
      };
      return methods;
    }();
    file->pMethods = &hooked;
    return SQLITE_OK;
  }
  static bool is_in_checkpoint(const sqlite3_file* file) { return checkpointing_file == file; }

  static inline std::function<void()> after_header_read;
  static inline std::atomic<bool> is_disk_failing = false;
  static inline std::atomic<bool> has_lost_write = false;
  static inline std::atomic<const sqlite3_file*> checkpointing_file = nullptr;
  testing::TemporaryDirectory directory;
  testing::JournalClient client;
};

TEST_F(CheckpointFaults, ACommitThatResetsTheWalDuringACheckpointLosesNothing) {
  const std::filesystem::path file = directory / "test.db";
  {
    sqlite::Connection writer(file);
    writer.execute("PRAGMA journal_mode = WAL; CREATE TABLE numbers (value)");
    WalCheckpointer checkpointer(writer, file);
    // With every frame copied, the next commit resets the WAL.
    writer.execute("INSERT INTO numbers VALUES (zeroblob(100000)); PRAGMA wal_checkpoint(PASSIVE)");
    std::promise<void> committed;
    after_header_read = [&] {
      writer.execute("INSERT INTO numbers VALUES (42)");
      committed.set_value();
    };
    checkpointer.request_wal_truncation();
    ASSERT_TRUE(checkpointer.run_maintenance());
    ASSERT_EQ(committed.get_future().wait_for(std::chrono::seconds(20)), std::future_status::ready);
    ASSERT_TRUE(testing::wait_until([] { return checkpointing_file == nullptr; }));
    // A checkpoint that used the old header has marked this commit's frames as copied.
    writer.execute("INSERT INTO numbers VALUES (42)");
    checkpointer.complete_checkpoint();
  }
  EXPECT_EQ(sqlite::Connection(file).query_integer("SELECT count(*) FROM numbers WHERE value = 42"), 2);
}

TEST_F(CheckpointFaults, AFailedSyncRejectsWritesAndItsPagesAreCopiedAgain) {
  client.journal = open_sqlite_journal(directory.path(), testing::kLongRetention);
  // A reader limits the checkpoint to a part of the WAL, which SQLite marks as copied without a sync.
  ASSERT_EQ(client.create_streams("early", 300, 3000), 300);
  std::optional<sqlite::Connection> reader(directory / "state.db");
  reader->execute("BEGIN; SELECT count(*) FROM records");
  is_disk_failing = true;
  std::uint64_t record_count = 0;
  while (client.append("late", record_count, testing::make_numbered_record(record_count, 100'000)) == true)
    ASSERT_LT(++record_count, 500);
  EXPECT_THAT(client.last_failure, ::testing::HasSubstr("sync state.db"));
  EXPECT_FALSE(client.journal->is_healthy());

  is_disk_failing = false;
  reader.reset();
  ASSERT_TRUE(testing::wait_until([&] { return client.journal->is_healthy(); }));
  client.journal.reset();
  const sqlite::Connection connection(directory / "state.db");
  EXPECT_EQ(connection.query_integer("SELECT integrity_check = 'ok' FROM pragma_integrity_check"), 1);
  EXPECT_EQ(connection.query_integer("SELECT count(*) FROM records"), 300 + record_count);
}

}  // namespace
}  // namespace tpgr
