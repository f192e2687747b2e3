// Read-only access to a service's store, in steps short enough not to block a running server.
#pragma once

#include "decision_log/readers/record_parser.h"
#include "store/redis/address.h"

namespace tpgr {

/// Errors throw std::runtime_error.
class StateReader {
 public:
  virtual ~StateReader() = default;

  /// Returns the store clock's time when the reader was opened.
  Microseconds get_time() const { return now_; }
  /// Adds to `names` the decision streams that have a record in (from, to], and possibly others.
  virtual void find_streams(Microseconds from, Microseconds to, IdTable& names) = 0;
  /// Reads each stream of `names` completely, starting at index `first`.
  virtual void read_streams(const IdTable& names, size_t first, RecordParser& parser) = 0;
  /// Reads every decision stream.
  virtual void read_all(RecordParser& parser) = 0;

 protected:
  Microseconds now_ = 0;
};

inline bool is_decision_stream(std::string_view stream) {
  return stream.starts_with("s:") || stream.starts_with("d:");
}

std::unique_ptr<StateReader> open_sqlite_reader(const std::filesystem::path& file);
/// Ignores streams that end before `earliest`.
std::unique_ptr<StateReader> open_redis_reader(const RedisAddress& address, Microseconds earliest);

}  // namespace tpgr
