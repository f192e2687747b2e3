#include "server/journal_client.h"
#include "store/redis/address.h"

namespace tpgr {
namespace {

using ::testing::HasSubstr;
using testing::RedisServer;
using testing::ThrowsInputError;
using testing::wait_until;

testing::JournalClient connect_to(const std::string& url) {
  return {open_redis_journal(url, testing::kLongRetention)};
}

TEST(RedisUrl, HasOptionalParts) {
  using ::testing::FieldsAre;
  EXPECT_THAT(parse_redis_url("redis://localhost"), FieldsAre("", "", "localhost", 6379, 0, true));
  EXPECT_THAT(parse_redis_url("redis://:a@b/c@[::1]/"), FieldsAre("", "a@b/c", "::1", 6379, 0, true));
  EXPECT_THAT(parse_redis_url("redis://me:a%25%3ab@[::1]:7/3?durability=unchecked"),
              FieldsAre("me", "a%:b", "::1", 7, 3, false));
}

TEST(RedisUrl, ErrorsDoNotQuoteTheUrl) {
  for (const char* url : {"hunter2", "rediss://:hunter2@h", "redis://hunter2@h", "redis://:hunter2@",
                          "redis://me:hunter2", "redis://:hunter2%@h", "redis://:hunter2@h:70000",
                          "redis://h/hunter2", "redis://h?password=hunter2"}) {
    EXPECT_THAT([&] { parse_redis_url(url); },
                ::testing::ThrowsMessage<InputError>(::testing::Not(HasSubstr("hunter2"))))
        << url;
  }
}

TEST(RedisJournal, AuthenticatesAndIsolatesDatabases) {
  const RedisServer redis("requirepass hunter2\nuser me on >other ~tpgr:* +@all");
  EXPECT_THAT([&] { connect_to(redis.url()); }, ThrowsInputError("needs a password"));
  EXPECT_THAT([&] { connect_to(redis.url(":wrong@")); }, ThrowsInputError("refused the user or password"));
  EXPECT_EQ(connect_to(redis.url(":hunter2@") + "/1").append("a", 0), true);
  EXPECT_EQ(connect_to(redis.url("me:other@") + "/1").read("a").end, 1);
  EXPECT_EQ(connect_to(redis.url("me:other@")).read("a").end, 0);
}

TEST(RedisJournal, RejectsSettingsThatCouldLoseWrites) {
  for (const auto& [setting, hint] : {std::pair{"appendonly no", "appendonly yes"},
                                      {"appendfsync everysec", "appendfsync always"},
                                      {"no-appendfsync-on-rewrite yes", "no-appendfsync-on-rewrite no"},
                                      {"maxmemory-policy volatile-lru", "maxmemory-policy noeviction"},
                                      {"rename-command CONFIG \"\"", "?durability=unchecked"}}) {
    const RedisServer redis(setting);
    EXPECT_THAT([&] { connect_to(redis.url()); }, ThrowsInputError(hint));
    EXPECT_EQ(connect_to(redis.url() + "?durability=unchecked").append("a", 0), true);
  }
}

TEST(RedisJournal, RejectsAnotherFormat) {
  const RedisServer redis;
  redis.run_command({"SET", "tpgr:format", "2"});
  EXPECT_THAT([&] { connect_to(redis.url()); }, ThrowsInputError("upgrade tpgr"));
}

TEST(RedisJournal, DetectsSettingsChangedAtRuntime) {
  const RedisServer redis;
  auto client = connect_to(redis.url());
  redis.run_command({"CONFIG", "SET", "appendfsync", "no"});
  ASSERT_TRUE(wait_until([&] { return !client.journal->is_healthy(); }));
  EXPECT_EQ(client.append("a", 0), std::nullopt);
  EXPECT_THAT(client.last_failure, HasSubstr("appendfsync always"));
}

TEST(RedisJournal, RecoversAfterARedisCrash) {
  RedisServer redis;
  auto client = connect_to(redis.url());
  ASSERT_EQ(client.create_streams("s", 100, 0), 100);
  redis.kill();
  EXPECT_EQ(client.append("s99", 1), std::nullopt);
  EXPECT_FALSE(client.try_read("s99"));
  EXPECT_FALSE(client.journal->is_healthy());
  EXPECT_THAT([&] { connect_to(redis.url()); }, ThrowsInputError("cannot connect"));
  redis.start();
  ASSERT_TRUE(wait_until([&] { return client.journal->is_healthy(); }));
  EXPECT_EQ(client.append("s99", 1), true);
}

TEST(RedisJournal, TimesOutOnAHungRedisAndIgnoresItsLateReply) {
  const RedisServer redis;
  auto client = connect_to(redis.url());
  ASSERT_EQ(client.append("a", 0), true);
  ASSERT_EQ(client.read("a").end, 1);
  redis.send_signal(SIGSTOP);
  EXPECT_EQ(client.append("b", 0), std::nullopt);
  redis.send_signal(SIGCONT);
  EXPECT_THAT(client.last_failure, HasSubstr("in time"));
  EXPECT_EQ(client.append("a", 0), false);
}

}  // namespace
}  // namespace tpgr
