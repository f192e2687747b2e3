// The contract of Journal, tested on both stores.
#include <map>
#include <ranges>

#include "base/random.h"
#include "server/journal_client.h"
#include "store/batching_journal.h"

namespace tpgr {
namespace {

using ::testing::ElementsAre;
using testing::make_numbered_record;
using testing::wait_until;

class AnyJournal : public ::testing::TestWithParam<std::string> {
 protected:
  AnyJournal() {
    if (GetParam() == "redis") redis.emplace();
    reopen();
  }

  void reopen(std::chrono::milliseconds retention = testing::kLongRetention) {
    client.journal.reset();
    client.journal = redis ? open_redis_journal(redis->url(), retention)
                           : open_sqlite_journal(directory / "state", retention);
  }

  const std::string control{kControlStream};
  testing::TemporaryDirectory directory;
  std::optional<testing::RedisServer> redis;
  testing::JournalClient client;
};

INSTANTIATE_TEST_SUITE_P(Stores, AnyJournal, ::testing::Values("sqlite", "redis"),
                         [](const auto& test) { return test.param; });

template <class T>
Callback<T> make_expecting_callback(const T& expected) {
  return [expected](const Result<T>& result) { EXPECT_TRUE(result == expected); };
}

StreamVersion compute_version(const std::vector<std::string>& stream) {
  StreamVersion version;
  for (const std::string& record : stream) version.advance(record);
  return version;
}

using Streams = std::map<std::string, std::vector<std::string>>;

/// Does not wait for the call, so that several calls share a batch.
void submit_random_write(Journal& journal, std::span<const std::string> names, Streams& expected_streams,
                         Random& random) {
  if (random.uniform_index(6) == 0) {
    const std::string& name = names[random.uniform_index(names.size())];
    return journal.erase(name, make_expecting_callback(!std::exchange(expected_streams[name], {}).empty()));
  }
  std::vector<AppendRequest> appends(random.uniform_index(4));
  std::vector<bool> committed;
  for (auto& [name, position, records] : appends) {
    std::vector<std::string>& stream = expected_streams[name = names[random.uniform_index(names.size())]];
    position = random.uniform_index(4) == 0 ? random.uniform_index(stream.size() + 2) : stream.size();
    for (size_t remaining = 1 + random.uniform_index(3); remaining > 0; --remaining)
      records.push_back(make_numbered_record(random.next(), random.uniform_index(8) == 0 ? 9000 : 0));
    committed.push_back(position == stream.size());
    if (committed.back()) stream.insert(stream.end(), records.begin(), records.end());
  }
  journal.append(appends, make_expecting_callback(committed));
}

TEST_P(AnyJournal, MatchesAnInMemoryReference) {
  const std::vector<std::string> names{"a", "ab", "A", "", control, "é *'\"\r\n%s", std::string("a\0b", 3)};
  Streams expected_streams{{control, {}}};
  size_t current_count = 0;
  Random random(1);
  for (int iteration = 0; iteration < 40; ++iteration) {
    Streams before = expected_streams;
    for (size_t writes = random.uniform_index(8); writes > 0; --writes)
      submit_random_write(*client.journal, names, expected_streams, random);
    if (random.uniform_index(6) == 0) reopen();
    ASSERT_EQ(client.erase("nothing"), false);
    for (const auto& [name, stream] : expected_streams) {
      const size_t from = random.uniform_index(stream.size() + 2);
      const StreamSlice slice = client.read(name, from);
      ASSERT_EQ(slice.first, 0);
      ASSERT_EQ(slice.end, stream.size());
      ASSERT_EQ(slice.records, std::vector(stream.begin() + std::min(from, stream.size()), stream.end()));
      ASSERT_EQ(slice.control_end, expected_streams.at(control).size());
      if (client.journal->is_current(name, compute_version(before[name]), before[control].size())) {
        ASSERT_EQ(before[name], stream);
        ASSERT_EQ(before[control].size(), slice.control_end);
        ++current_count;
      }
    }
  }
  EXPECT_EQ(current_count > 0, !redis);
}

TEST_P(AnyJournal, ConcurrentAppendsCommitOnceAndInOrder) {
  constexpr size_t kWriterCount = 4;
  constexpr size_t kRecordsPerWriter = 15;
  std::vector<std::string> acknowledged(kWriterCount * kRecordsPerWriter);
  const auto write = [&](size_t writer) {
    for (size_t written_count = 0; written_count < kRecordsPerWriter;) {
      const std::string record = make_numbered_record(writer * kRecordsPerWriter + written_count);
      const StreamSlice slice = client.read("shared");
      ASSERT_EQ(slice.records.size(), slice.end);
      if (!client.append("shared", slice.end, record).value()) continue;
      acknowledged.at(slice.end) = record;
      ++written_count;
    }
  };
  std::vector<std::thread> writers(kWriterCount);
  for (size_t writer = 0; writer < kWriterCount; ++writer) writers[writer] = std::thread(write, writer);
  for (std::thread& writer : writers) writer.join();
  EXPECT_EQ(client.read("shared").records, acknowledged);
}

TEST_P(AnyJournal, DestructorCompletesCallsMadeByCallbacks) {
  Journal& journal = *client.journal;
  journal.append({{"a", 0, {"{}"}}}, [&](const auto&) {
    journal.read("a", 0, [&](const auto&) { journal.append({{"a", 1, {"{}"}}}, [](const auto&) {}); });
  });
  reopen();
  EXPECT_EQ(client.read("a").end, 2);
}

TEST_P(AnyJournal, RejectsCallsWhenTheQueueIsFull) {
  std::promise<void> blocked;
  std::promise<void> release;
  client.journal->erase("a", [&](const auto&) {
    blocked.set_value();
    release.get_future().wait();
  });
  blocked.get_future().wait();
  for (size_t i = 0; i < BatchingJournal::kMaxQueuedOperations; ++i)
    client.journal->append({{"a", 1, {"{}"}}}, [](const auto&) {});
  EXPECT_EQ(client.append("a", 0), std::nullopt);
  release.set_value();
  EXPECT_TRUE(wait_until([&] { return client.append("a", 0) == true; }));
  client.journal.reset();
}

TEST_P(AnyJournal, SlicesAreBoundedAndCompleteOnTheWorkerThread) {
  std::vector<std::string> records(3000);
  for (size_t i = 0; i < records.size(); ++i) records[i] = make_numbered_record(i, i % 300 < 3 ? 200'000 : 0);
  client.await<std::vector<bool>>(
      [&](const auto& callback) { client.journal->append({{"a", 0, records}}, callback); });
  for (std::optional<std::uint64_t> from = 0; from;) {
    std::thread::id callback_thread;
    const StreamSlice slice = *client.await<StreamSlice>([&](const auto& callback) {
      client.journal->read("a", *from, [&, callback](const Result<StreamSlice>& result) {
        callback_thread = std::this_thread::get_id();
        callback(result);
      });
    });
    ASSERT_EQ(slice.records,
              std::vector(records.begin() + *from, records.begin() + slice.next_position.value_or(3000)));
    size_t bytes = 0;
    for (const std::string& record : slice.records) bytes += record.size();
    EXPECT_LT(bytes, 1'000'000);
    if (slice.next_position) {
      EXPECT_NE(callback_thread, std::this_thread::get_id());
    }
    from = slice.next_position;
  }
}

TEST_P(AnyJournal, RetentionDeletesOldDecisionsAndIdleStreamsButNotTheControlStream) {
  reopen(std::chrono::seconds(1));
  ASSERT_EQ(client.append(control, 0), true);
  std::vector<std::string> records;
  std::map<size_t, std::string> retained;
  Random random(2);
  for (size_t position = 0; position < 600; ++position) {
    const bool is_decision = random.uniform_index(2) == 0;
    records.push_back(R"({"type":")" + std::string(is_decision ? "decision" : "feedback") + R"(","n":)" +
                      std::to_string(position) + std::string(4000, ' ') + "}");
    if (!is_decision) retained[position] = records.back();
  }
  client.await<std::vector<bool>>(
      [&](const auto& callback) { client.journal->append({{"a", 0, records}}, callback); });
  std::atomic<std::uint64_t> end = records.size();
  std::jthread activity([&](const std::stop_token& stop) {
    for (; !stop.stop_requested(); std::this_thread::sleep_for(std::chrono::milliseconds(20)))
      ASSERT_EQ(client.append("a", end++), true);
  });
  const auto read_initial_records = [&](size_t from) {
    std::vector<std::string> found = client.read("a", from).records;
    std::erase(found, "{}");
    return found;
  };
  ASSERT_TRUE(wait_until([&] { return read_initial_records(0).size() <= retained.size(); }));
  for (size_t from = 0; from < records.size(); from += 1 + random.uniform_index(20)) {
    const auto expected =
        std::ranges::subrange(retained.lower_bound(from), retained.end()) | std::views::values;
    ASSERT_TRUE(std::ranges::equal(read_initial_records(from), expected)) << from;
  }
  activity = {};
  const StreamSlice slice = client.read("a");
  EXPECT_GT(slice.first, 0);
  EXPECT_EQ(slice.end, end);

  ASSERT_TRUE(wait_until([&] { return client.read("a").end == 0; }));
  const StreamVersion last{slice.first, slice.end, StreamVersion::hash_record(slice.records.back())};
  EXPECT_TRUE(wait_until([&] { return !client.journal->is_current("a", last, 1); }));
  EXPECT_EQ(client.read("a").first, 0);
  EXPECT_EQ(client.append("a", slice.end), false);
  reopen();
  EXPECT_EQ(client.append("a", 0), true);
  EXPECT_THAT(client.read("a").records, ElementsAre("{}"));
  EXPECT_THAT(client.read(control).records, ElementsAre("{}"));
}

}  // namespace
}  // namespace tpgr
