#include <sys/resource.h>

#include "server/journal_client.h"
#include "store/sqlite/connection.h"

namespace tpgr {
namespace {

using testing::ThrowsInputError;
using testing::wait_until;

/// Simulates a full disk by limiting the size of this process's files to `bytes`.
class FileSizeLimit {
 public:
  explicit FileSizeLimit(rlim_t bytes) : handler_(std::signal(SIGXFSZ, SIG_IGN)) {
    getrlimit(RLIMIT_FSIZE, &previous_limit_);
    const rlimit limit{bytes, previous_limit_.rlim_max};
    setrlimit(RLIMIT_FSIZE, &limit);
  }
  ~FileSizeLimit() {
    setrlimit(RLIMIT_FSIZE, &previous_limit_);
    std::signal(SIGXFSZ, handler_);
  }

 private:
  void (*handler_)(int);
  rlimit previous_limit_{};
};

class SqliteState : public ::testing::Test {
 protected:
  void open(std::chrono::milliseconds retention = testing::kLongRetention) {
    client.journal.reset();
    client.journal = open_sqlite_journal(directory / "state", retention);
  }
  std::int64_t query(const char* sql) const { return sqlite::Connection(file).query_integer(sql); }
  bool has_bytes(const std::string& text) const {
    return (directory.read("state/state.db-wal") + directory.read("state/state.db")).contains(text);
  }

  testing::TemporaryDirectory directory;
  const std::filesystem::path file = directory / "state/state.db";
  testing::JournalClient client;
};

TEST_F(SqliteState, IsPrivateAndCanBeQueriedWhileInUse) {
  open();
  ASSERT_EQ(client.append("a", 0, testing::make_numbered_record(42)), true);
  EXPECT_EQ(std::filesystem::status(directory / "state").permissions(), std::filesystem::perms::owner_all);
  EXPECT_EQ(query("SELECT record ->> 'n' FROM records WHERE list = 'a' AND position = 0"), 42);
}

TEST_F(SqliteState, RejectsALockedOrForeignDatabase) {
  open();
  EXPECT_THAT([&] { open_sqlite_journal(directory / "state", testing::kLongRetention); },
              ThrowsInputError("another server"));
  client.journal.reset();
  query("PRAGMA user_version = 2");
  EXPECT_THAT([&] { open(); }, ThrowsInputError("format 2"));
  query("PRAGMA application_id = 0");
  EXPECT_THAT([&] { open(); }, ThrowsInputError("another program"));
  directory.write("state/state.db", "some notes");
  EXPECT_THAT([&] { open(); }, ThrowsInputError("not a database"));
  EXPECT_EQ(directory.read("state/state.db"), "some notes");
  EXPECT_THAT([&] { open_sqlite_journal(file, testing::kLongRetention); },
              ThrowsInputError("selects another directory"));
}

TEST_F(SqliteState, ReadsIndexedAndPendingRecords) {
  open();
  for (std::uint64_t position = 0; position < 3; ++position) {
    ASSERT_TRUE(wait_until([&] { return query("SELECT count(*) FROM places") == std::int64_t(position); }));
    ASSERT_EQ(client.append("a", position, testing::make_numbered_record(position)), true);
    EXPECT_EQ(client.read("a").records.size(), position + 1);
  }
  open();
  EXPECT_THAT(client.read("a", 1).records, ::testing::ElementsAre(R"({"n":1})", R"({"n":2})"));
}

TEST_F(SqliteState, IndexLagIsBoundedForIncreasingStreamNames) {
  open();
  constexpr int kStreamsPerCall = 2000;
  for (int first = 0; first < 220'000; first += kStreamsPerCall) {
    std::vector<AppendRequest> appends;
    for (int number = first; number < first + kStreamsPerCall; ++number)
      appends.push_back({std::to_string(1'000'000 + number), 0, {"{}"}});
    ASSERT_TRUE(client.await<std::vector<bool>>(
        [&](const auto& callback) { client.journal->append(appends, callback); }));
  }
  // Log readers and a restart must scan all of these records.
  EXPECT_LT(query("SELECT count(*) FROM records, progress WHERE time > placed_to"), 160'000);
}

TEST_F(SqliteState, BoundsTheWalAndKeepsAllRecordsUnderConstantLoad) {
  constexpr std::size_t kStreamCount = 70000;  // More than the pending index holds.
  open();
  ASSERT_EQ(client.create_streams("s", kStreamCount, 100), kStreamCount);
  EXPECT_LT(std::filesystem::file_size(directory / "state/state.db-wal"), 70 << 20);
  EXPECT_GT(query("SELECT count(*) FROM places"), 4000);
  open();
  for (std::size_t i = 0; i < kStreamCount; i += 97) {
    ASSERT_THAT(client.read("s" + std::to_string(i)).records,
                ::testing::ElementsAre(testing::make_numbered_record(i, 100)));
  }
}

TEST_F(SqliteState, ErasingRemovesTheBytes) {
  open();
  ASSERT_EQ(client.append("secret name", 0, R"({"secret":1})"), true);
  ASSERT_TRUE(wait_until([&] { return query("SELECT count(*) FROM places") == 1; }));
  ASSERT_EQ(client.create_streams("other", 300, 100), 300);
  ASSERT_EQ(client.append("secret name", 1, R"({"secret":2})"), true);
  ASSERT_TRUE(has_bytes("secret"));
  ASSERT_EQ(client.erase("secret name"), true);
  EXPECT_TRUE(wait_until([&] { return !has_bytes("secret"); }));
}

TEST_F(SqliteState, RetentionStopsTheFileGrowing) {
  open(std::chrono::milliseconds(20));
  for (const char* prefix : {"a", "b", "c"}) {
    ASSERT_EQ(client.create_streams(prefix, 200, 3000), 200);  // One database page each.
    ASSERT_TRUE(wait_until([&] { return query("SELECT count(*) FROM records") == 0; }));
  }
  EXPECT_LT(query("PRAGMA page_count"), 250);
  EXPECT_TRUE(wait_until([&] { return query("SELECT count(*) FROM places") == 0; }));
}

TEST_F(SqliteState, AFullDiskFailsOnlyWritesAndRecovers) {
  open();
  std::uint64_t end = 0;
  {
    const FileSizeLimit limit(300000);
    // The first failure is transient, since a checkpoint can still move the WAL into the database.
    const auto append_fails = [&] {
      if (client.append("a", end, testing::make_numbered_record(end, 30000)) != true) return true;
      ++end;
      return false;
    };
    ASSERT_TRUE(wait_until([&] {
      return append_fails() && std::filesystem::file_size(file) > 250000 && !client.journal->is_healthy();
    }));
    EXPECT_THAT(client.last_failure, ::testing::HasSubstr("free space"));
    EXPECT_GT(end, 0);
    EXPECT_EQ(client.read("a").records.size(), end);
  }
  EXPECT_TRUE(wait_until([&] { return client.journal->is_healthy(); }));
  EXPECT_EQ(client.append("a", end), true);
  open();
  EXPECT_EQ(client.read("a").records.size(), end + 1);
}

}  // namespace
}  // namespace tpgr
