#include "store/redis/durability.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <stdexcept>
#include <utility>

namespace tpgr {
namespace {

constexpr std::array<std::pair<std::string_view, std::string_view>, 4> kDurableSettings{{
    {"appendonly", "yes"},
    {"appendfsync", "always"},
    {"no-appendfsync-on-rewrite", "no"},
    {"maxmemory-policy", "noeviction"},
}};

[[noreturn]] void throw_unverifiable(std::string_view command) {
  throw std::runtime_error(
      fmt::format("Redis does not answer {}; allow that command, or make sure that Redis keeps every write "
                  "and add ?durability=unchecked to the URL",
                  command));
}

std::string get_setting(RedisConnection& redis, std::string_view name) {
  const RedisReply reply = redis.try_call({"CONFIG", "GET", name});
  if (reply->type != REDIS_REPLY_ARRAY || reply->elements != 2)
    throw_unverifiable(fmt::format("CONFIG GET {}", name));
  return std::string(get_reply_text(*reply->element[1]));
}

std::string get_info(RedisConnection& redis, std::string_view section) {
  const RedisReply reply = redis.try_call({"INFO", section});
  if (reply->type != REDIS_REPLY_STRING) throw_unverifiable(fmt::format("INFO {}", section));
  return std::string(get_reply_text(*reply));
}

/// Returns the integer after `label` in `text`, or 0 if there is none.
std::int64_t find_integer(std::string_view text, std::string_view label) {
  std::int64_t value = 0;
  if (const std::size_t start = text.find(label); start != std::string_view::npos) {
    text.remove_prefix(start + label.size());
    std::from_chars(text.data(), text.data() + text.size(), value);
  }
  return value;
}

std::int64_t count_successful_calls(std::string_view statistics, std::string_view command) {
  const std::size_t start = statistics.find(fmt::format("cmdstat_{}:", command));
  if (start == std::string_view::npos) return 0;
  const std::string_view line = statistics.substr(start, statistics.find('\n', start) - start);
  return find_integer(line, ":calls=") - find_integer(line, ",failed_calls=");
}

bool is_automatic_rewrite_due(RedisConnection& redis, std::int64_t size, std::int64_t base_size) {
  const std::int64_t percentage = std::stoll(get_setting(redis, "auto-aof-rewrite-percentage"));
  return percentage > 0 && size > std::stoll(get_setting(redis, "auto-aof-rewrite-min-size")) &&
         size * 100 / std::max<std::int64_t>(base_size, 1) - 100 >= percentage;
}

}  // namespace

void RedisDurabilityCheck::run(RedisConnection& redis) {
  check_settings(redis);
  aof_incomplete_ = is_first_rewrite_pending(redis);
  if (aof_incomplete_) {
    throw std::runtime_error(
        "Redis could lose acknowledged writes until its first AOF rewrite has finished; wait until INFO "
        "persistence shows aof_rewrite_in_progress:0 and aof_rewrite_scheduled:0");
  }
}

void RedisDurabilityCheck::check_settings(RedisConnection& redis) {
  std::vector<std::string> commands;
  bool is_aof_off = false;
  for (const auto& [name, required] : kDurableSettings) {
    if (get_setting(redis, name) == required) continue;
    commands.push_back(fmt::format("\"CONFIG SET {} {}\"", name, required));
    is_aof_off = is_aof_off || name == "appendonly";
  }
  if (commands.empty()) return;
  aof_incomplete_ = aof_incomplete_ || is_aof_off;
  throw std::runtime_error(fmt::format(
      "Redis could lose acknowledged writes; on the running Redis, run {}, {}then run \"CONFIG REWRITE\"{}",
      fmt::join(commands, " and "),
      is_aof_off ? "wait until INFO persistence shows aof_rewrite_in_progress:0 and aof_rewrite_scheduled:0, "
                 : "",
      is_aof_off ? ". Do not restart Redis before that: it would load an empty AOF and lose its data" : ""));
}

// The AOF is unusable until the rewrite that enabling it starts has finished, but INFO reports that rewrite
// like any other. So a pending rewrite counts as the first unless something else explains it.
bool RedisDurabilityCheck::is_first_rewrite_pending(RedisConnection& redis) {
  // In this order, a CONFIG SET between the two calls is not part of the baseline.
  const std::string earlier_statistics = get_info(redis, "commandstats");
  const std::string persistence = get_info(redis, "persistence");
  const auto read_counters = [&](std::string_view statistics) {
    return Counters{count_successful_calls(statistics, "config|set"),
                    count_successful_calls(statistics, "bgrewriteaof"),
                    find_integer(persistence, "aof_rewrites:")};
  };
  if (find_integer(persistence, "aof_rewrite_in_progress:") == 0 &&
      find_integer(persistence, "aof_rewrite_scheduled:") == 0) {
    baseline_ = read_counters(earlier_statistics);
    return false;
  }
  if (aof_incomplete_) return true;
  const std::int64_t base_size = find_integer(persistence, "aof_base_size:");
  if (!persistence.contains("aof_rewrites:")) return base_size == 0;  // Redis 6 lacks the counters.

  const Counters current = read_counters(get_info(redis, "commandstats"));
  const Counters baseline = baseline_.value_or(Counters());
  if (current.config_set_calls == 0 || current.config_set_calls == baseline.config_set_calls) return false;
  const std::int64_t requested = current.bgrewriteaof_calls - baseline.bgrewriteaof_calls;
  const std::int64_t started = current.rewrite_count - baseline.rewrite_count;
  // Without a baseline, `started` also counts rewrites that finished long ago.
  if (requested > 0 && (started <= requested || (!baseline_ && base_size > 0))) return false;
  return !is_automatic_rewrite_due(redis, find_integer(persistence, "aof_current_size:"), base_size);
}

}  // namespace tpgr
