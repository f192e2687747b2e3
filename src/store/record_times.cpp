#include "store/record_times.h"

#include <algorithm>
#include <cmath>

#include "store/redis/schema.h"
#include "store/sqlite/state_file.h"

namespace tpgr {
namespace {

/// Returns the key count, and then a fixed number of keys drawn at random. It accesses no key.
constexpr std::string_view kSampleKeysScript = R"lua(
local result = {redis.call('DBSIZE')}
for i = 1, 200 do result[i + 1] = redis.call('RANDOMKEY') or '' end
return result
)lua";

/// Returns the time of a random entry and the stream's length, for as many of KEYS as fit the byte budget.
constexpr std::string_view kSampleTimesScript = R"lua(
local sample = {}
for _, key in ipairs(KEYS) do
  local length = redis.call('LLEN', key)
  sample[#sample + 1] = length > 0 and load_time(key, math.random(length) - 1) or 0
  sample[#sample + 1] = length
  if loaded_bytes >= 16 * slice_bytes then break end
end
return sample
)lua";

/// Redis has no index of times. Returns random records' times in order, each with its sampling weight.
std::vector<std::pair<std::int64_t, std::int64_t>> sample_record_times(RedisConnection& redis) {
  const RedisReply sampled_keys = redis.run_script(kSampleKeysScript, {});
  std::vector<std::string> keys;
  for (const redisReply* key : get_elements(*sampled_keys).subspan(1)) {
    if (get_reply_text(*key).starts_with(kStreamKeyPrefix)) keys.emplace_back(get_reply_text(*key));
  }
  const double stream_count =
      static_cast<double>(sampled_keys->element[0]->integer) * keys.size() / (sampled_keys->elements - 1);
  const RedisReply reply = redis.run_script(make_stream_script(kSampleTimesScript), keys);
  std::vector<std::pair<std::int64_t, std::int64_t>> sample(reply->elements / 2);
  for (std::size_t i = 0; i < sample.size(); ++i) {
    sample[i] = {reply->element[2 * i]->integer,
                 std::llround(std::ceil(reply->element[2 * i + 1]->integer * stream_count / sample.size()))};
  }
  std::ranges::sort(sample);
  return sample;
}

sqlite::Connection open_read_only(const StoreAddress& store) {
  return sqlite::Connection(std::filesystem::path(store.location) / "state.db", SQLITE_OPEN_READONLY);
}

}  // namespace

double read_store_time(const StoreAddress& store) {
  if (store.is_redis) {
    RedisConnection redis(parse_redis_url(store.location));
    const RedisSettings settings = read_redis_settings(redis);
    // A later record may have the same time as the newest one.
    return (std::max(settings.clock.get_time(), settings.newest_time) - 1) / 1e6;
  }
  const sqlite::Connection connection = open_read_only(store);
  const std::int64_t clock_time = read_store_clock(connection).get_time();
  return std::max(clock_time, connection.query_integer("SELECT max(time) FROM records")) / 1e6;
}

double find_window_end(const StoreAddress& store, double since, std::int64_t record_count) {
  const std::int64_t since_microseconds = std::llround(1e6 * std::max(since, 0.0));
  if (store.is_redis) {
    RedisConnection redis(parse_redis_url(store.location));
    for (const auto& [time, weight] : sample_record_times(redis)) {
      if (time <= since_microseconds) continue;
      record_count -= weight;
      if (record_count < 0) return time / 1e6;
    }
    return HUGE_VAL;
  }
  const sqlite::Connection connection = open_read_only(store);
  const sqlite::Statement query(connection,
                                "SELECT time FROM records WHERE time > ? ORDER BY time LIMIT 1 OFFSET ?");
  const std::int64_t time = query.run(since_microseconds, record_count);
  return time == 0 ? HUGE_VAL : time / 1e6;
}

}  // namespace tpgr
