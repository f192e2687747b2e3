#pragma once

#include <hiredis/hiredis.h>

#include <map>
#include <memory>
#include <span>
#include <vector>

#include "store/redis/address.h"

namespace tpgr {

using RedisKeys = std::vector<std::string>;
using RedisArguments = std::vector<std::string_view>;
using RedisReply = std::unique_ptr<redisReply, void (*)(void*)>;

/// Returns "" for a nil reply.
inline std::string_view get_reply_text(const redisReply& reply) {
  return {reply.str, reply.len};
}

inline std::span<redisReply* const> get_elements(const redisReply& reply) {
  return {reply.element, reply.elements};
}

/// A blocking connection with a timeout of one second per I/O call. It is unusable after it has thrown
/// std::runtime_error.
class RedisConnection {
 public:
  /// Connects, authenticates and selects the database.
  explicit RedisConnection(const RedisAddress& address);

  RedisReply call(const RedisArguments& command);
  /// Like `call`, but returns an error reply instead of throwing it.
  RedisReply try_call(const RedisArguments& command);
  /// Runs the Lua `script`, which must access only `keys`. Its text is sent once per connection.
  RedisReply run_script(std::string_view script, const RedisKeys& keys, const RedisArguments& arguments = {});

 private:
  void authenticate(const RedisAddress& address);

  std::map<std::string, std::string, std::less<>> script_digests_;
  std::unique_ptr<redisContext, void (*)(redisContext*)> context_;
};

}  // namespace tpgr
