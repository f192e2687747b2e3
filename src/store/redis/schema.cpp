#include "store/redis/schema.h"

#include <fmt/core.h>

#include <stdexcept>

#include "store/journal.h"

namespace tpgr {
namespace {

/// Redis runs one script at a time, so each stops once `loaded_bytes` reaches its budget.
constexpr std::string_view kStreamFunctions = R"lua(
local loaded_bytes = 0

-- Returns the position and time of an entry, and the offset of its record.
local function parse_entry(entry)
  local position, time, start = string.match(entry, '^{"position":(%d+),"time":(%d+),"record":()')
  return tonumber(position), tonumber(time), start
end

local function load_entry(key, index)
  local entry = redis.call('LINDEX', key, index)
  loaded_bytes = loaded_bytes + overhead_bytes + (entry and #entry or 0)
  return entry
end

local function load_time(key, index)
  return (select(2, parse_entry(load_entry(key, index))))
end

-- Returns the entry count, the position after the newest entry, and that entry.
local function load_bounds(key)
  local newest = load_entry(key, -1)
  if not newest then return 0, 0 end
  return redis.call('LLEN', key), parse_entry(newest) + 1, newest
end

-- Returns the first index in [low, high) whose `field` (1: position, 2: time) is at least `value`, else high.
local function find_index(key, low, high, field, value)
  local middle = low
  while low < high do
    if select(field, parse_entry(load_entry(key, middle))) >= value then high = middle else low = middle + 1 end
    middle = math.floor((low + high) / 2)
  end
  return low
end

-- Returns about `max_bytes` of the entries from position `from` on, but at least two if there are two. The
-- second result is the position to continue from, or 0. Retention leaves holes between the positions.
local function load_entries(key, from, max_bytes, length, after, newest)
  if from >= after then return {}, 0 end
  if from == after - 1 then return {newest}, 0 end
  local index = find_index(key, math.max(from - (after - length), 0), math.min(from, length - 1), 1, from)
  local entries, limit, count = {}, loaded_bytes + max_bytes, 2
  while index < length and (loaded_bytes < limit or #entries == 0) do
    for _, entry in ipairs(redis.call('LRANGE', key, index, index + count - 1)) do
      entries[#entries + 1] = entry
      loaded_bytes = loaded_bytes + overhead_bytes + #entry
    end
    index = index + count
    count = math.min(math.ceil((limit - loaded_bytes) / #entries[#entries]), 8)
  end
  return entries, index < length and parse_entry(entries[#entries]) + 1 or 0
end
)lua";

std::int64_t parse_integer_reply(const redisReply& reply) {
  return reply.type == REDIS_REPLY_NIL ? 0 : std::stoll(std::string(get_reply_text(reply)));
}

}  // namespace

std::string make_stream_script(std::string_view body) {
  return fmt::format("local overhead_bytes, slice_bytes = {}, {}{}{}", StreamSlice::kRecordOverheadBytes,
                     StreamSlice::kTargetBytes, kStreamFunctions, body);
}

bool check_key_format(RedisConnection& redis) {
  const RedisReply format = redis.call({"GET", kFormatKey});
  if (format->type == REDIS_REPLY_NIL) return false;
  if (get_reply_text(*format) == kKeyFormat) return true;
  throw std::runtime_error(fmt::format(
      "the key {} is not {}, the format that this tpgr reads; upgrade tpgr or use another database",
      kFormatKey, kKeyFormat));
}

RedisSettings read_redis_settings(RedisConnection& redis) {
  const RedisReply fields = redis.call({"HMGET", kSettingsKey, "retention_ms", "clock", "newest_time"});
  const RedisReply time = redis.call({"TIME"});
  RedisSettings settings{.clock = StoreClock::parse(get_reply_text(*fields->element[1])),
                         .newest_time = parse_integer_reply(*fields->element[2]),
                         .wall_time = parse_integer_reply(*time->element[0]) * 1'000'000 +
                                      parse_integer_reply(*time->element[1])};
  if (fields->element[0]->type != REDIS_REPLY_NIL)
    settings.retention = std::chrono::milliseconds(parse_integer_reply(*fields->element[0]));
  return settings;
}

std::vector<std::string> scan_stream_keys(RedisConnection& redis, std::string& cursor) {
  const RedisReply reply = redis.call({"SCAN", cursor, "MATCH", make_stream_key("*"), "COUNT", "200"});
  cursor = get_reply_text(*reply->element[0]);
  std::vector<std::string> keys;
  for (const redisReply* key : get_elements(*reply->element[1])) {
    if (get_reply_text(*key).substr(kStreamKeyPrefix.size()) != kControlStream)
      keys.emplace_back(get_reply_text(*key));
  }
  return keys;
}

}  // namespace tpgr
