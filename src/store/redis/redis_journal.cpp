// A batch is one script call, which is atomic across replicas and needs one sync of the append-only file. A
// pipeline would need a sync per 16 KB. A batch above kMaxScriptRecordBytes takes several calls.
#include <fmt/format.h>

#include <array>

#include "base/clock.h"
#include "store/batching_journal.h"
#include "store/redis/durability.h"
#include "store/redis/expiry.h"
#include "tpgr/error.h"

namespace tpgr {
namespace {

constexpr std::chrono::milliseconds kExpiryInterval{200};
constexpr std::chrono::milliseconds kExpiryBacklogInterval{5};
constexpr std::chrono::milliseconds kCheckInterval{500};
constexpr std::size_t kMaxScriptRecordBytes = 4 << 20;

/// KEYS: the settings, the control stream, and each operation's stream. ARGV: the store time (0 for a probe),
/// and each operation's kind, position, record count and records. Returns the results of as many operations
/// as fit the byte budget. The result of a read is {first, end, control end, next position, records...}.
constexpr std::string_view kBatchScript = R"lua(
local settings, control = KEYS[1], KEYS[2]

local control_end
local function read(key, from)
  local length, after, newest = load_bounds(key)
  local entries, next_position = load_entries(key, from, slice_bytes, length, after, newest)
  control_end = control_end or redis.call('LLEN', control)
  local result = {after - length, after, control_end, next_position}
  for i, entry in ipairs(entries) do result[4 + i] = string.sub(entry, select(3, parse_entry(entry)), -2) end
  return result
end

-- No entry is earlier than a time that another replica has stored.
local time_fields
local function get_time_fields()
  if not time_fields then
    local stored = redis.call('HMGET', settings, 'newest_time', 'clock')
    local time = math.max(ARGV[1], stored[1] or 0, string.match(stored[2] or '0', '%d+'))
    redis.call('HSET', settings, 'newest_time', ARGV[1] == '0' and (stored[1] or 0) or time)
    time_fields = string.format(',"time":%d,"record":', time)
  end
  return time_fields
end

local function append(key, position, from, to)
  local _, after = load_bounds(key)
  if position ~= after then return 0 end
  for i = from, to do
    redis.call('RPUSH', key, string.format('{"position":%d', after + i - from) .. get_time_fields() .. ARGV[i] .. '}')
  end
  if after > 0 then redis.call('PERSIST', key) end
  return 1
end

local results, i = {}, 2
while i <= #ARGV and loaded_bytes < 16 * slice_bytes do
  local kind, key, position = ARGV[i], KEYS[#results + 3], tonumber(ARGV[i + 1])
  local last = i + 2 + ARGV[i + 2]
  if kind == 'r' then
    results[#results + 1] = read(key, position)
  else
    results[#results + 1] = kind == 'a' and append(key, position, i + 3, last) or redis.call('DEL', key)
    if key == control then control_end = nil end
  end
  i = last + 1
end
return results
)lua";

/// ARGV: the serialized clock and its uptime. Does not overwrite another replica's later reading.
constexpr std::string_view kSaveClockScript = R"lua(
local stored_uptime = string.match(redis.call('HGET', KEYS[1], 'clock') or '0 0', ' (%d+)')
if tonumber(ARGV[2]) >= tonumber(stored_uptime) then redis.call('HSET', KEYS[1], 'clock', ARGV[1]) end
)lua";

StreamSlice parse_slice(const redisReply& reply) {
  const auto get_integer = [&](int index) {
    return static_cast<std::uint64_t>(reply.element[index]->integer);
  };
  StreamSlice slice{.first = get_integer(0), .end = get_integer(1), .control_end = get_integer(2)};
  if (get_integer(3) != 0) slice.next_position = get_integer(3);
  for (const redisReply* record : get_elements(reply).subspan(4))
    slice.records.emplace_back(get_reply_text(*record));
  return slice;
}

/// Runs a prefix of `batch` that is bounded in bytes, and returns its length, which is at least 1.
std::size_t run_batch_script(RedisConnection& redis, std::span<StoreOperation> batch, std::int64_t time) {
  static const std::string script = make_stream_script(kBatchScript);
  std::vector<std::string> keys{std::string(kSettingsKey), make_stream_key(kControlStream)};
  std::vector<std::string> numbers;
  numbers.reserve(2 * batch.size() + 1);  // `arguments` point into it.
  const auto format_number = [&](std::uint64_t number) -> std::string_view {
    return numbers.emplace_back(std::to_string(number));
  };
  std::vector<std::string_view> arguments{format_number(time)};
  for (std::size_t bytes = 0; const StoreOperation& operation : batch) {
    keys.push_back(make_stream_key(operation.stream));
    const std::string_view kind(reinterpret_cast<const char*>(&operation.kind), 1);
    arguments.insert(arguments.end(),
                     {kind, format_number(operation.position), format_number(operation.records.size())});
    for (const std::string& record : operation.records) bytes += arguments.emplace_back(record).size();
    if (bytes >= kMaxScriptRecordBytes) break;
  }
  const RedisReply reply = redis.run_script(script, keys, arguments);
  for (std::size_t i = 0; i < reply->elements; ++i) {
    if (batch[i].kind == StoreOperation::kRead) batch[i].slice = parse_slice(*reply->element[i]);
    batch[i].changed = reply->element[i]->integer != 0;
  }
  return reply->elements;
}

class RedisStore : public StoreBackend {
 public:
  RedisStore(RedisAddress address, OptionalRetention retention, LogSink log)
      : address_(std::move(address)), log_(std::move(log)) {
    use_connection([&](RedisConnection& redis) {
      if (retention) {
        redis.call({"HSET", kSettingsKey, "retention_ms", std::to_string(retention->count())});
        retention_ = retention;
      }
      if (retention_ == kUnlimitedRetention) log_(format_unlimited_retention_warning());
      run_expiry_step(redis);
      write_heartbeat(redis);
    });
  }

  void run_batch(std::span<StoreOperation> batch) override {
    if (batch.empty()) return;
    use_connection([&](RedisConnection& redis) {
      while (!batch.empty()) {
        // A long interval since the last reading may be a fault of the monotonic clock.
        if (get_uptime() - clock_.get_uptime() > std::chrono::microseconds(4 * kCheckInterval).count())
          refresh_settings(redis);
        const std::int64_t elapsed = std::max<std::int64_t>(get_uptime() - clock_.get_uptime(), 0);
        batch = batch.subspan(run_batch_script(redis, batch, clock_.get_time() + elapsed));
      }
    });
  }

  std::chrono::milliseconds run_maintenance() override {
    const auto now = std::chrono::steady_clock::now();
    // Expiry comes first, since it frees memory while Redis rejects other writes.
    if (now >= next_expiry_) use_connection([&](RedisConnection& redis) { run_expiry_step(redis); });
    if (now >= next_check_) probe_write();
    return std::chrono::ceil<std::chrono::milliseconds>(std::min(next_expiry_, next_check_) - now);
  }

  void probe_write() override {
    use_connection([&](RedisConnection& redis) {
      check_configuration(redis);
      refresh_settings(redis);
      write_heartbeat(redis);
    });
  }

 private:
  /// Drops the connection on any failure, so that a late reply is never matched to a later command.
  void use_connection(const std::function<void(RedisConnection&)>& action) try {
    if (!connection_) {
      check_configuration(connection_.emplace(address_));
      refresh_settings(*connection_);
    }
    action(*connection_);
  } catch (...) {
    connection_.reset();
    throw;
  }

  void check_configuration(RedisConnection& redis) {
    has_format_key_ = check_key_format(redis);
    if (address_.check_durability) durability_check_.run(redis);
  }

  /// Replicas share one uptime: each adds an offset to its own monotonic clock.
  std::int64_t get_uptime() const { return get_monotonic_time().count() + uptime_offset_; }

  void refresh_settings(RedisConnection& redis) {
    RedisSettings stored = read_redis_settings(redis);
    has_stored_retention_ = stored.retention.has_value();
    if (stored.retention) retention_ = stored.retention;
    const bool is_starting = clock_.get_time() == 0;
    if (is_starting || stored.clock.get_uptime() > clock_.get_uptime()) clock_ = std::move(stored.clock);
    if (const std::int64_t lag = clock_.get_uptime() - get_uptime(); is_starting || lag > 0)
      uptime_offset_ += lag;
    const StoreClock::Reading reading{stored.wall_time, get_uptime(), stored.newest_time};
    is_starting ? clock_.resume(reading) : clock_.advance(reading);
  }

  /// Saves the clock, and runs the same commands as a request to check that they succeed.
  void write_heartbeat(RedisConnection& redis) {
    if (!has_format_key_) redis.call({"SET", kFormatKey, kKeyFormat});
    if (retention_ && !has_stored_retention_)
      redis.call({"HSETNX", kSettingsKey, "retention_ms", std::to_string(retention_->count())});
    redis.run_script(kSaveClockScript, {std::string(kSettingsKey)},
                     {clock_.serialize(), std::to_string(clock_.get_uptime())});
    std::array<StoreOperation, 4> operations{{{StoreOperation::kAppend, "probe", 0, {"{}"}},
                                              {StoreOperation::kAppend, "probe", 1, {"{}"}},
                                              {StoreOperation::kRead, "probe"},
                                              {StoreOperation::kErase, "probe"}}};
    run_batch_script(redis, operations, 0);
    next_check_ = std::chrono::steady_clock::now() + kCheckInterval;
  }

  void run_expiry_step(RedisConnection& redis) {
    const bool is_behind =
        expiry_.run_step(redis, clock_.update_cutoff(retention_.value_or(kUnlimitedRetention)));
    next_expiry_ = std::chrono::steady_clock::now() + (is_behind ? kExpiryBacklogInterval : kExpiryInterval);
    if (const auto oldest_time = expiry_.get_oldest_time(); oldest_time && !retention_) {
      retention_ = infer_retention(clock_.get_time() - *oldest_time);
      if (retention_ == kUnlimitedRetention) log_(format_unlimited_retention_warning());
    }
  }

  RedisAddress address_;
  LogSink log_;
  std::optional<RedisConnection> connection_;
  RedisDurabilityCheck durability_check_;
  RedisExpiry expiry_;
  OptionalRetention retention_;  // Unset until it is stored, given or inferred.
  bool has_stored_retention_ = false;
  bool has_format_key_ = false;
  StoreClock clock_;
  std::int64_t uptime_offset_ = 0;
  std::chrono::steady_clock::time_point next_expiry_;
  std::chrono::steady_clock::time_point next_check_;
};

}  // namespace

std::unique_ptr<Journal> open_redis_journal(const std::string& url, OptionalRetention retention,
                                            const LogSink& log) {
  const RedisAddress address = parse_redis_url(url);
  try {
    return std::make_unique<BatchingJournal>(std::make_unique<RedisStore>(address, retention, log), log);
  } catch (const std::runtime_error& error) {
    throw InputError(
        fmt::format("{} {}:{}: {}", format_option("store"), address.host, address.port, error.what()));
  }
}

}  // namespace tpgr
