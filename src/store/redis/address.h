#pragma once

#include <string>
#include <string_view>

#include "tpgr/option.h"

namespace tpgr {

struct RedisAddress {
  std::string user;
  std::string password;
  std::string host;
  int port = 6379;
  int database = 0;
  bool check_durability = true;
};

/// Also true for variants that `parse_redis_url` rejects, so that none is treated as a path and printed.
bool is_redis_url(std::string_view text);

/// Reads the password from TPGR_REDIS_PASSWORD if `url` has none. Throws an InputError that starts with
/// `error_prefix` and quotes no part of `url`, since any part might be a misplaced password.
RedisAddress parse_redis_url(std::string_view url, std::string_view error_prefix = format_option("store"));

}  // namespace tpgr
