#include "store/redis/connection.h"

#include <fmt/format.h>
#include <sys/time.h>

#include <cerrno>
#include <stdexcept>

namespace tpgr {
namespace {

constexpr timeval kRedisTimeout{.tv_sec = 1, .tv_usec = 0};

RedisReply check_reply(RedisReply reply) {
  if (reply->type != REDIS_REPLY_ERROR) return reply;
  if (get_reply_text(*reply).starts_with("NOAUTH"))
    throw std::runtime_error("Redis needs a password; set TPGR_REDIS_PASSWORD");
  throw std::runtime_error(fmt::format("Redis answered \"{}\"", get_reply_text(*reply)));
}

}  // namespace

RedisConnection::RedisConnection(const RedisAddress& address)
    : context_(redisConnectWithTimeout(address.host.c_str(), address.port, kRedisTimeout), redisFree) {
  if (!context_) throw std::bad_alloc();
  if (context_->err != 0 || redisSetTimeout(context_.get(), kRedisTimeout) != REDIS_OK) {
    throw std::runtime_error(
        fmt::format("cannot connect to Redis ({}); check that it is running", context_->errstr));
  }
  if (!address.user.empty() || !address.password.empty()) authenticate(address);
  if (address.database != 0) call({"SELECT", std::to_string(address.database)});
}

void RedisConnection::authenticate(const RedisAddress& address) {
  RedisReply reply = address.user.empty() ? try_call({"AUTH", address.password})
                                          : try_call({"AUTH", address.user, address.password});
  if (reply->type != REDIS_REPLY_ERROR) return;
  // Quote only replies that are known not to contain the password.
  const std::string_view error = get_reply_text(*reply);
  if (error.starts_with("WRONGPASS") || error.starts_with("ERR invalid password"))
    throw std::runtime_error("Redis refused the user or password; check the URL and TPGR_REDIS_PASSWORD");
  for (const char* prefix : {"ERR max number of clients", "DENIED", "LOADING", "BUSY"}) {
    if (error.starts_with(prefix)) throw std::runtime_error(fmt::format("Redis answered \"{}\"", error));
  }
  throw std::runtime_error(
      "Redis does not accept the AUTH command; if it has no password, remove it from the URL and unset "
      "TPGR_REDIS_PASSWORD");
}

RedisReply RedisConnection::call(const RedisArguments& command) {
  return check_reply(try_call(command));
}

RedisReply RedisConnection::run_script(std::string_view script, const RedisKeys& keys,
                                       const RedisArguments& arguments) {
  auto digest = script_digests_.find(script);
  if (digest == script_digests_.end())
    digest = script_digests_.emplace(script, get_reply_text(*call({"SCRIPT", "LOAD", script}))).first;
  const std::string key_count = std::to_string(keys.size());
  std::vector<std::string_view> command{"EVALSHA", digest->second, key_count};
  command.insert(command.end(), keys.begin(), keys.end());
  command.insert(command.end(), arguments.begin(), arguments.end());
  RedisReply reply = try_call(command);
  const bool is_flushed = reply->type == REDIS_REPLY_ERROR && get_reply_text(*reply).starts_with("NOSCRIPT");
  if (!is_flushed) return check_reply(std::move(reply));
  call({"SCRIPT", "LOAD", script});
  return call(command);
}

RedisReply RedisConnection::try_call(const RedisArguments& command) {
  std::vector<const char*> starts;
  std::vector<std::size_t> sizes;
  for (const std::string_view argument : command) {
    starts.push_back(argument.data());
    sizes.push_back(argument.size());
  }
  void* reply =
      redisCommandArgv(context_.get(), static_cast<int>(command.size()), starts.data(), sizes.data());
  if (reply != nullptr) return {static_cast<redisReply*>(reply), freeReplyObject};
  if (context_->err == REDIS_ERR_IO && errno == EAGAIN)
    throw std::runtime_error("Redis did not answer in time");
  throw std::runtime_error(fmt::format("lost the connection to Redis ({})", context_->errstr));
}

}  // namespace tpgr
