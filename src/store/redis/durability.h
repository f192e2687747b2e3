#pragma once

#include <cstdint>
#include <optional>

#include "store/redis/connection.h"

namespace tpgr {

/// Verifies that Redis syncs every write before acknowledging it. Keep one instance across reconnections.
class RedisDurabilityCheck {
 public:
  /// Throws std::runtime_error if Redis could lose an acknowledged write. The message gives the fix.
  void run(RedisConnection& redis);

 private:
  struct Counters {
    std::int64_t config_set_calls = 0;
    std::int64_t bgrewriteaof_calls = 0;
    std::int64_t rewrite_count = 0;
  };

  void check_settings(RedisConnection& redis);
  bool is_first_rewrite_pending(RedisConnection& redis);

  std::optional<Counters> baseline_;  // From the last check that found the AOF on and no rewrite pending.
  bool aof_incomplete_ = false;       // The AOF was off, and no rewrite has finished since.
};

}  // namespace tpgr
