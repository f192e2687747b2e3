#include <fmt/format.h>

#include <algorithm>
#include <functional>
#include <random>

#include "store/model_registry.h"
#include "store/redis/connection.h"

namespace tpgr {
namespace {

/// Redis is single-threaded, so models are transferred in chunks that interleave with other commands.
constexpr std::size_t kChunkBytes = 128 << 10;

constexpr const char* kManifestKey = "tpgr:promotions";
constexpr const char* kLeaseKey = "tpgr:learner";
constexpr const char* kModelNamesKey = "tpgr:models";

/// KEYS: the promotions. ARGV: the known revision. Returns {revision, manifest} if the revision differs.
constexpr std::string_view kPollScript = R"lua(
local stamp = redis.call('HGET', KEYS[1], 'stamp') or ''
if stamp == ARGV[1] then return {} end
return {stamp, redis.call('HGET', KEYS[1], 'record') or ''}
)lua";

/// KEYS: the lease. ARGV: the server id. A renewal costs a sync, so it happens only after the lease has run
/// for a second. A TTL above the lease duration means that Redis's clock went back.
constexpr std::string_view kLeaseScript = R"lua(
if redis.call('PTTL', KEYS[1]) > 4000 then redis.call('PEXPIRE', KEYS[1], 4000) end
if (redis.call('GET', KEYS[1]) or ARGV[1]) ~= ARGV[1] then return 0 end
if redis.call('PTTL', KEYS[1]) < 3000 then redis.call('SET', KEYS[1], ARGV[1], 'PX', 4000) end
return 1
)lua";

/// KEYS: the upload. ARGV: its next chunk.
constexpr std::string_view kUploadScript = R"lua(
redis.call('RPUSH', KEYS[1], ARGV[1])
return redis.call('EXPIRE', KEYS[1], 60)
)lua";

constexpr std::string_view kReleaseScript = R"lua(
return redis.call('GET', KEYS[1]) == ARGV[1] and redis.call('DEL', KEYS[1]) or 0
)lua";

/// KEYS: the lease, the promotions, the model names, the upload, the added model, and the models to delete.
/// ARGV: the lease holder's id or '', the old revision, the new revision, the manifest, the uploaded chunk
/// count, and the names of the models in KEYS. The set of names changes only with the revision.
constexpr std::string_view kCommitScript = R"lua(
local lease, promotions, names, upload = KEYS[1], KEYS[2], KEYS[3], KEYS[4]
local learner, chunks = ARGV[1], tonumber(ARGV[5])
if learner ~= '' and redis.call('GET', lease) ~= learner then return 0 end
if (redis.call('HGET', promotions, 'stamp') or '') ~= ARGV[2] then return 0 end
if chunks > 0 then
  if redis.call('LLEN', upload) ~= chunks then return 0 end
  redis.call('SADD', names, ARGV[6])
  redis.call('PERSIST', upload)
  redis.call('RENAME', upload, KEYS[5])
end
redis.call('HSET', promotions, 'stamp', ARGV[3], 'record', ARGV[4])
for i = 6, #KEYS do
  redis.call('UNLINK', KEYS[i])
  redis.call('SREM', names, ARGV[i + 1])
end
return 1
)lua";

std::string make_model_key(std::string_view name) {
  return fmt::format("tpgr:model:{}", name);
}

std::string generate_random_id() {
  std::random_device random;
  return fmt::format("{:08x}{:08x}", random(), random());
}

class RedisRegistry : public ModelRegistry {
 public:
  explicit RedisRegistry(const std::string& url) : address_(parse_redis_url(url)) {}

  std::optional<std::string> poll_manifest() override {
    const RedisReply reply = run_script(kPollScript, {kManifestKey}, {revision_});
    if (reply->elements == 0) return std::nullopt;
    revision_ = get_reply_text(*reply->element[0]);
    return std::string(get_reply_text(*reply->element[1]));
  }

  bool commit(const Change& change) override {
    if (change.requires_lease && !acquire_lease()) return false;
    if (!change.new_model_bytes.empty()) call({"UNLINK", upload_key_});
    std::size_t chunk_count = 0;
    for (; chunk_count * kChunkBytes < change.new_model_bytes.size(); ++chunk_count) {
      const std::string_view chunk = change.new_model_bytes.substr(chunk_count * kChunkBytes, kChunkBytes);
      run_script(kUploadScript, {upload_key_}, {chunk});
      if (change.requires_lease && !acquire_lease()) return false;  // A long upload would outlast the lease.
    }
    const std::string revision = generate_random_id();
    const std::string count = std::to_string(chunk_count);
    const std::string_view learner = change.requires_lease ? server_id_ : std::string_view("");
    const std::string_view added_name =
        chunk_count > 0 ? change.retained_models.back() : std::string_view("");
    RedisKeys keys{kLeaseKey, kManifestKey, kModelNamesKey, upload_key_, make_model_key(added_name)};
    RedisArguments arguments{learner, revision_, revision, change.manifest, count, added_name};
    const RedisReply stored_names = call({"SMEMBERS", kModelNamesKey});
    for (const redisReply* name : get_elements(*stored_names)) {
      if (std::ranges::contains(change.retained_models, get_reply_text(*name))) continue;
      keys.push_back(make_model_key(get_reply_text(*name)));
      arguments.push_back(get_reply_text(*name));
    }
    if (run_script(kCommitScript, keys, arguments)->integer == 0) return false;
    revision_ = revision;
    return true;
  }

  StoredModel fetch_model(const std::string& name) override {
    const std::string key = make_model_key(name);
    const long long chunk_count = call({"LLEN", key})->integer;
    std::string bytes;
    bytes.reserve(chunk_count * kChunkBytes);
    for (long long chunk = 0; chunk < chunk_count; ++chunk)
      bytes += get_reply_text(*call({"LINDEX", key, std::to_string(chunk)}));
    return bytes;
  }

  bool acquire_lease() override { return run_script(kLeaseScript, {kLeaseKey}, {server_id_})->integer != 0; }
  void release_lease() override { run_script(kReleaseScript, {kLeaseKey}, {server_id_}); }

 private:
  /// Drops the connection on any failure. The next call reopens it.
  RedisReply use_connection(auto member_function, const auto&... arguments) try {
    if (!connection_) connection_.emplace(address_);
    return std::invoke(member_function, *connection_, arguments...);
  } catch (const std::exception& error) {
    connection_.reset();
    throw StoreUnavailable(error);
  }

  RedisReply call(const RedisArguments& command) { return use_connection(&RedisConnection::call, command); }
  RedisReply run_script(std::string_view script, const RedisKeys& keys, const RedisArguments& arguments) {
    return use_connection(&RedisConnection::run_script, script, keys, arguments);
  }

  RedisAddress address_;
  std::optional<RedisConnection> connection_;
  std::string server_id_ = generate_random_id();
  std::string upload_key_ = "tpgr:upload:" + server_id_;
  std::string revision_;  // Of the manifest that was last read or written.
};

}  // namespace

std::unique_ptr<ModelRegistry> open_redis_registry(const std::string& url) {
  return std::make_unique<RedisRegistry>(url);
}

}  // namespace tpgr
