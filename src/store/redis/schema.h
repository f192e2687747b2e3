// The Redis key schema, and the Lua functions that the scripts share.
#pragma once

#include <optional>

#include "store/redis/connection.h"
#include "store/store_clock.h"

namespace tpgr {

inline constexpr std::string_view kFormatKey = "tpgr:format";
inline constexpr std::string_view kKeyFormat = "1";
/// A hash with the fields `retention_ms`, `clock` and `newest_time`.
inline constexpr std::string_view kSettingsKey = "tpgr:settings";
inline constexpr std::string_view kStreamKeyPrefix = "tpgr:list:";

inline std::string make_stream_key(std::string_view stream) {
  return std::string(kStreamKeyPrefix).append(stream);
}

/// Prepends the Lua functions that read stream entries, kStreamFunctions in schema.cpp, to `body`.
std::string make_stream_script(std::string_view body);

/// Returns whether a server has written to the database. Throws if the format is not kKeyFormat.
bool check_key_format(RedisConnection& redis);

struct RedisSettings {
  std::optional<std::chrono::milliseconds> retention;
  StoreClock clock;
  std::int64_t newest_time = 0;  ///< Of the newest record.
  std::int64_t wall_time = 0;    ///< By Redis's clock, so that the replicas' clocks do not matter.
};

RedisSettings read_redis_settings(RedisConnection& redis);

/// Returns the next batch of stream keys, except the control stream's, and updates `cursor`, which is "0"
/// before the first batch and after the last. A key may be returned twice.
std::vector<std::string> scan_stream_keys(RedisConnection& redis, std::string& cursor);

}  // namespace tpgr
