// The server's state is a set of append-only record streams, one per session. An append succeeds only at the
// position that the writer expects (optimistic concurrency), so threads and replicas need no shared lock.
#pragma once

#include <chrono>
#include <filesystem>
#include <memory>
#include <optional>
#include <string_view>
#include <vector>

#include "store/result.h"

namespace tpgr {

/// The stream of hide and unhide records. Retention does not apply to it.
inline constexpr std::string_view kControlStream = "control";

/// Receives one line of the server's log. Must be thread-safe and must not throw.
using LogSink = std::function<void(const std::string&)>;

/// If set, it must be positive and replaces the stored retention period (see retention.h).
using OptionalRetention = std::optional<std::chrono::milliseconds>;

/// The result of one read. Positions are not contiguous after retention has deleted records.
struct StreamSlice {
  /// The approximate size limit, including the overhead per record. The first two records are exempt.
  static constexpr std::size_t kTargetBytes = 256 << 10;
  static constexpr std::size_t kRecordOverheadBytes = 256;

  std::uint64_t first = 0;  ///< 0 for a new stream. Increases whenever retention deletes one of its records.
  std::uint64_t end = 0;    ///< The position after the newest record. 0 if the stream is empty.
  std::vector<std::string> records;            ///< From the requested position on.
  std::uint64_t control_end = 0;               ///< `end` of the control stream, which saves a second read.
  std::optional<std::uint64_t> next_position;  ///< Where to continue, if the stream has more records.
};

/// Identifies the contents of a stream. `first` and `end` are as in StreamSlice.
struct StreamVersion {
  std::uint64_t first = 0;
  std::uint64_t end = 0;
  std::size_t newest_hash = 0;  ///< Of the newest record. Detects a stream that was erased and refilled.

  static std::size_t hash_record(std::string_view record) { return std::hash<std::string_view>()(record); }
  void advance(std::string_view record) {
    ++end;
    newest_hash = hash_record(record);
  }
  bool operator==(const StreamVersion&) const = default;
};

/// Records to append atomically at `position`. Each is one JSON object.
struct AppendRequest {
  std::string stream;
  std::uint64_t position = 0;
  std::vector<std::string> records;
};

/// Thread-safe. A callback runs either synchronously or on the journal's thread, and must not block. While
/// the store is failing, calls complete with kUnavailable within a few seconds. Recovery is automatic.
class Journal {
 public:
  /// Completes all pending calls.
  virtual ~Journal() = default;
  /// Returns every acknowledged append, and none that is not yet durable. A slice with `next_position` is
  /// reported on the journal's thread, so that an event loop can serve other requests between slices.
  virtual void read(const std::string& stream, std::uint64_t from, Callback<StreamSlice> callback) = 0;
  /// Returns true if the store knows, without a read, that both arguments are current. Does not block.
  virtual bool is_current(std::string_view /*stream*/, const StreamVersion& /*version*/,
                          std::uint64_t /*control_end*/) const {
    return false;
  }
  /// Reports per request true once it is durable, or false if its position was not the stream's end.
  virtual void append(std::vector<AppendRequest> appends, Callback<std::vector<bool>> callback) = 0;
  /// Reports whether the stream had records, once the erase is durable.
  virtual void erase(std::string stream, Callback<bool> callback) = 0;
  /// Returns false while the store is known to be failing. Does not block.
  virtual bool is_healthy() const = 0;
};

inline void discard_log_line(const std::string& /*line*/) {}

/// `log` receives each change of health. Both throw InputError if the store is unusable or not durable.
std::unique_ptr<Journal> open_sqlite_journal(const std::filesystem::path& directory,
                                             OptionalRetention retention,
                                             const LogSink& log = discard_log_line);
std::unique_ptr<Journal> open_redis_journal(const std::string& url, OptionalRetention retention,
                                            const LogSink& log = discard_log_line);

}  // namespace tpgr
