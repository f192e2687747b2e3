// Redis has no index by time, so one pass over the keys collects each stream's time range, and only the
// requested streams are then fetched. Each script call blocks Redis for a millisecond or two.
#include <charconv>

#include "decision_log/readers/state_reader.h"
#include "store/journal.h"
#include "store/redis/schema.h"

namespace tpgr {
namespace {

/// Returns the first and last time of as many of KEYS as fit the byte budget. Both are 0 for a stream that is
/// missing or ends before ARGV[1].
constexpr std::string_view kTimeRangesScript = R"lua(
local spans, earliest = {}, math.max(ARGV[1], 1)
for _, key in ipairs(KEYS) do
  local newest = load_entry(key, -1)
  local last = newest and select(2, parse_entry(newest)) or 0
  spans[#spans + 1] = last >= earliest and load_time(key, 0) or 0
  spans[#spans + 1] = last >= earliest and last or 0
  if loaded_bytes >= 2 * slice_bytes then break end
end
return spans
)lua";

/// ARGV[1] is a position in the first of KEYS. Returns the position to continue from in the last stream that
/// was reached, or 0 if that stream is complete, followed by each stream's entries.
constexpr std::string_view kEntriesScript = R"lua(
local result, max_bytes = {0}, 2 * slice_bytes
for i, key in ipairs(KEYS) do
  result[i + 1], result[1] =
      load_entries(key, i == 1 and tonumber(ARGV[1]) or 0, max_bytes - loaded_bytes, load_bounds(key))
  if result[1] > 0 or loaded_bytes >= max_bytes then break end
end
return result
)lua";

/// Removes `label` and the following integer from the front of `entry`, and returns the integer.
std::int64_t consume_integer_field(std::string_view& entry, std::string_view label) {
  std::int64_t number = 0;
  if (!entry.starts_with(label)) throw std::runtime_error("a Redis list holds an entry in an unknown format");
  const char* const end = entry.data() + entry.size();
  entry = {std::from_chars(entry.data() + label.size(), end, number).ptr, end};
  return number;
}

class RedisReader : public StateReader {
 public:
  RedisReader(const RedisAddress& address, Microseconds earliest) : redis_(address) {
    if (!check_key_format(redis_))
      throw std::runtime_error("no server has written to this database; check the URL's /DATABASE");
    const RedisSettings settings = read_redis_settings(redis_);
    now_ = std::max(settings.newest_time, settings.clock.estimate_time(settings.wall_time));
    const std::string script = make_stream_script(kTimeRangesScript);
    std::string cursor = "0";
    do {
      for (std::vector<std::string> keys = scan_stream_keys(redis_, cursor); !keys.empty();) {
        const RedisReply reply = redis_.run_script(script, keys, {std::to_string(earliest)});
        const size_t key_count = reply->elements / 2;
        for (size_t index = 0; index < key_count; ++index) {
          const std::string_view stream = std::string_view(keys[index]).substr(kStreamKeyPrefix.size());
          const Microseconds last = reply->element[2 * index + 1]->integer;
          if (last == 0 || !is_decision_stream(stream)) continue;
          streams_.push_back(stream);
          time_ranges_.emplace_back(reply->element[2 * index]->integer, last);
        }
        keys.erase(keys.begin(), keys.begin() + static_cast<std::ptrdiff_t>(key_count));
      }
    } while (cursor != "0");
  }

  void find_streams(Microseconds from, Microseconds to, IdTable& names) override {
    for (size_t stream = 0; stream < time_ranges_.size(); ++stream) {
      if (time_ranges_[stream].first <= to && time_ranges_[stream].second > from)
        names.intern(streams_[stream]);
    }
  }

  void read_streams(const IdTable& names, size_t first, RecordParser& parser) override {
    constexpr size_t kStreamsPerCall = 250;
    const std::string script = make_stream_script(kEntriesScript);
    std::int64_t next_position = 0;
    for (size_t stream = first; stream < names.size();) {
      std::vector<std::string> keys;
      for (size_t index = stream; index < std::min(names.size(), stream + kStreamsPerCall); ++index)
        keys.push_back(make_stream_key(names[index]));
      const RedisReply reply = redis_.run_script(script, keys, {std::to_string(next_position)});
      for (size_t index = 1; index < reply->elements; ++index, ++stream) {
        for (const redisReply* entry : get_elements(*reply->element[index]))
          add_entry(names[stream], get_reply_text(*entry), parser);
      }
      next_position = reply->element[0]->integer;
      if (next_position > 0) --stream;
      if (parser.is_full()) parser.flush();
    }
    parser.flush();
  }

  void read_all(RecordParser& parser) override {
    IdTable names;
    find_streams(-kMaxTime, kMaxTime, names);
    read_streams(names, 0, parser);
  }

 private:
  static void add_entry(std::string_view stream, std::string_view entry, RecordParser& parser) {
    const std::int64_t position = consume_integer_field(entry, R"({"position":)");
    const Microseconds time = consume_integer_field(entry, R"(,"time":)");
    consume_integer_field(entry, R"(,"record":)");
    parser.add(stream, position, time, entry.substr(0, entry.size() - 1));
  }

  RedisConnection redis_;
  TextList streams_;  // May contain duplicates, which SCAN allows.
  std::vector<std::pair<Microseconds, Microseconds>> time_ranges_;
};

}  // namespace

std::unique_ptr<StateReader> open_redis_reader(const RedisAddress& address, Microseconds earliest) {
  return std::make_unique<RedisReader>(address, earliest);
}

}  // namespace tpgr
