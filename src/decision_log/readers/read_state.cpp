#include "decision_log/readers/read_state.h"

#include <fmt/core.h>

#include "decision_log/readers/log_window_reader.h"
#include "decision_log/readers/state_reader.h"
#include "decision_log/sessions.h"
#include "io/formats/parquet_source.h"
#include "store/journal.h"
#include "tpgr/error.h"

namespace tpgr {
namespace {

/// Covers the rounding between seconds and microseconds.
constexpr Microseconds kRoundingMargin = 2;

struct TimeWindow {
  Microseconds since;
  Microseconds until;
  Microseconds wait;

  /// Earlier records affect the window only as part of a stream that continues after this time.
  Microseconds get_earliest_time() const { return since - 2 * wait - kRoundingMargin; }
};

/// Doubles the lookback until the records determine which decisions were finalized before the window.
RewardAttribution read_window(StateReader& reader, TimeWindow window, RecordParser& parser,
                              const StoredRecords& stored, LowResponseInterval& low_response) {
  constexpr Microseconds kInitialLookback = 250'000;
  const auto get_start = [&](Microseconds lookback) {
    return std::max(window.since - lookback, window.get_earliest_time());
  };
  IdTable names;
  reader.find_streams(window.since - window.wait,
                      std::min(window.until - window.wait, get_start(kInitialLookback)), names);
  std::optional<RewardAttribution> attribution;
  size_t read_count = 0;
  Microseconds to = window.until;
  for (Microseconds lookback = kInitialLookback;; lookback *= 2) {
    const Microseconds from = get_start(lookback);
    reader.find_streams(from, std::exchange(to, from), names);
    if (!attribution || read_count < names.size()) {
      reader.read_streams(names, std::exchange(read_count, names.size()), parser);
      attribution.emplace(stored, window.wait, low_response);
    }
    if (from == window.get_earliest_time() ||
        attribution->is_window_determined(from, window.since, window.until)) {
      low_response = attribution->get_low_response_interval(from, std::min(window.until, reader.get_time()));
      return std::move(*attribution);
    }
  }
}

void read_store(StateReader& reader, TimeWindow window, StoredRecords& stored,
                LowResponseInterval& low_response) {
  stored.now = to_seconds(reader.get_time());
  RecordParser parser(stored);
  if (window.since <= 0) reader.read_all(parser);
  const RewardAttribution attribution = window.since > 0
                                            ? read_window(reader, window, parser, stored, low_response)
                                            : RewardAttribution(stored, window.wait);
  parallel_blocks(stored.slates.size(), 1 << 14, [&](size_t begin, size_t end) {
    for (size_t slate = begin; slate < end; ++slate) {
      stored.slates[slate].finalized_at = attribution.get_finalization_time(slate, reader.get_time());
      stored.slates[slate].finalized_at_without_timeout =
          attribution.get_finalization_time_without_timeout(slate);
    }
  });
  // Read last, so that it includes every change that a decision refers to.
  IdTable control;
  control.intern(kControlStream);
  reader.read_streams(control, 0, parser);
  if (parser.get_trimmed_stream_count() > 0) {
    stored.notes.push_back(
        fmt::format("sessions whose start has expired, and whose histories hold only what is left: {}",
                    parser.get_trimmed_stream_count()));
  }
}

}  // namespace

bool is_service_state(const Source& source) {
  const std::filesystem::path path = source.name();
  std::error_code ignored;
  return source.frame() == nullptr &&
         (is_redis_url(source.name()) || path.extension() == ".db" ||
          (std::filesystem::is_directory(path, ignored) && !is_parquet_path(path)));
}

StoredRecords read_state(const std::string& state, const LogOptions& options,
                         LowResponseInterval* low_response) {
  const TimeWindow window{to_microseconds(options.since) - kRoundingMargin,
                          to_microseconds(options.until) + kRoundingMargin, to_microseconds(options.wait)};
  StoredRecords stored{.name = state};
  std::optional<RedisAddress> address;
  if (is_redis_url(state)) {
    address = parse_redis_url(state, "the log's URL");
    stored.name = fmt::format("redis://{}:{}/{}", address->host, address->port, address->database);
  }
  const auto open_reader = [&] {
    if (address) return open_redis_reader(*address, window.get_earliest_time());
    const std::filesystem::path path = state;
    const auto file = std::filesystem::is_directory(path) ? path / "state.db" : path;
    if (!is_service_state(state) || !std::filesystem::is_regular_file(file))
      throw std::runtime_error("it has no state.db; give the state directory or the Redis URL of tpgr serve");
    return open_sqlite_reader(file);
  };
  try {
    LowResponseInterval empty_interval;
    read_store(*open_reader(), window, stored, low_response != nullptr ? *low_response : empty_interval);
  } catch (const std::runtime_error& error) {
    // Other subclasses come from the caller's interrupt handler.
    if (typeid(error) != typeid(std::runtime_error) &&
        dynamic_cast<const std::system_error*>(&error) == nullptr)
      throw;
    throw InputError(fmt::format("{}: cannot read the service's state: {}", stored.name, error.what()));
  }
  return stored;
}

DecisionTable LogWindowReader::read(const RewardScale& scale, const LogOptions& window) {
  return build_decision_table(read_state(state_, window, &low_response_), scale, window);
}

}  // namespace tpgr
