// Applies retention.h to Redis by scanning the keys. Key TTLs cannot do it: they follow Redis's wall clock,
// and would keep the retention setting that was in force at the last write.
#pragma once

#include <algorithm>
#include <limits>

#include "store/redis/schema.h"
#include "store/retention.h"

namespace tpgr {

class RedisExpiry {
 public:
  /// Examines a bounded number of keys and bytes, and deletes what has expired up to the time `cutoff`.
  /// Returns true if enough keys changed that the next step should follow immediately.
  bool run_step(RedisConnection& redis, std::int64_t cutoff) {
    constexpr long long kMaxKeysPerChange = 20;
    if (pending_keys_.empty()) {
      if (cursor_ == "0") pass_cutoff_ = cutoff;
      pending_keys_ = scan_stream_keys(redis, cursor_);
    }
    pass_cutoff_ = std::min(pass_cutoff_, cutoff);
    bool is_behind = false;
    if (!pending_keys_.empty()) {
      static const std::string script = make_stream_script(kExpiryScript);
      const RedisReply reply = redis.run_script(script, pending_keys_,
                                                {std::to_string(expired_to_), std::to_string(cutoff),
                                                 std::to_string(resume_position_), kDecisionPrefix});
      const long long finished_count = reply->element[0]->integer;
      pending_keys_.erase(pending_keys_.begin(), pending_keys_.begin() + finished_count);
      resume_position_ = reply->element[1]->integer;
      oldest_time_ = std::min<std::int64_t>(oldest_time_, reply->element[3]->integer);
      is_behind = resume_position_ > 0 || kMaxKeysPerChange * reply->element[2]->integer > finished_count;
    }
    if (!pending_keys_.empty() || cursor_ != "0") return is_behind || !has_finished_pass_;
    expired_to_ = pass_cutoff_;
    has_finished_pass_ = true;
    return false;
  }

  /// Returns the oldest record time seen, once a pass has finished. It is far in the future without records.
  std::optional<std::int64_t> get_oldest_time() const {
    return has_finished_pass_ ? std::optional(oldest_time_) : std::nullopt;
  }

 private:
  /// Returns {finished key count, position to resume from in the next key, changed key count, oldest time}.
  /// It uses only commands that Redis allows when it is out of memory.
  static constexpr std::string_view kExpiryScript = R"lua(
local expired_to, cutoff, resume_position = tonumber(ARGV[1]), tonumber(ARGV[2]), tonumber(ARGV[3])
local decision_prefix, max_bytes = ARGV[4], 4 * slice_bytes

-- Returns the position to resume from, or 0. The newest entry is later than the cutoff.
local function delete_decisions(key, length, from)
  local index = from > 0 and find_index(key, 0, length - 1, 1, from) or
                find_index(key, 0, length - 1, 2, expired_to + 1)
  while true do
    local entry = load_entry(key, index)
    local position, time, start = parse_entry(entry)
    if time > cutoff then return 0 end
    if string.sub(entry, start, start + #decision_prefix - 1) ~= decision_prefix then
      index = index + 1
    elseif index == 0 then
      redis.call('LPOP', key)
    else
      redis.call('LREM', key, 1, entry)
      loaded_bytes = loaded_bytes + 4 * index  -- LREM is linear in the index.
    end
    if loaded_bytes >= max_bytes then return position + 1 end
  end
end

local changed_count, oldest_time = 0, 2 ^ 62
for i, key in ipairs(KEYS) do
  if loaded_bytes >= max_bytes then return {i - 1, 0, changed_count, oldest_time} end
  changed_count = changed_count + redis.call('PERSIST', key)  -- Release 0.1 set TTLs.
  local length = redis.call('LLEN', key)
  local first_time = length > 0 and load_time(key, 0) or math.huge
  oldest_time = math.min(oldest_time, first_time)
  if first_time <= cutoff then
    if length == 1 or load_time(key, -1) <= cutoff then
      changed_count = changed_count + redis.call('DEL', key)
    else
      local position = delete_decisions(key, length, i == 1 and resume_position or 0)
      if position > 0 then return {i - 1, position, changed_count, oldest_time} end
    end
  end
end
return {#KEYS, 0, changed_count, oldest_time}
)lua";

  std::string cursor_ = "0";
  std::vector<std::string> pending_keys_;
  std::int64_t resume_position_ = 0;  // In the first of `pending_keys_`.
  std::int64_t pass_cutoff_ = 0;      // The lowest cutoff of the current pass.
  std::int64_t expired_to_ = 0;       // No decision is left up to this time.
  std::int64_t oldest_time_ = std::numeric_limits<std::int64_t>::max();
  bool has_finished_pass_ = false;
};

}  // namespace tpgr
