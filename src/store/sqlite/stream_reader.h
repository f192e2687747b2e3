#pragma once

#include <algorithm>
#include <limits>
#include <numeric>
#include <ranges>

#include "store/journal.h"
#include "store/sqlite/state_file.h"

namespace tpgr {

/// Reads streams through the pending index and the index table `places`. Entries whose record is not in the
/// connection's snapshot are ignored. The pending index is read first, so a concurrent flush hides no entry.
class StreamReader {
 public:
  explicit StreamReader(const StateFile& file) : file_(file), connection_(file.path, SQLITE_OPEN_READWRITE) {}

  sqlite::Connection& connection() { return connection_; }

  /// Runs in its own transaction.
  StreamSlice read(std::string_view stream, std::uint64_t from) const {
    constexpr std::uint64_t kMaxLinearSearch = 16;
    StreamSlice slice{.control_end = file_.control_end};
    const SearchRange range = make_search_range(stream);
    begin_.run();
    Key key;
    scan_backward(range, [&](const sqlite::Rows& row) {
      key = Key::read(row);
      slice.end = std::max(slice.end, key.position + 1);
      return key.position > from && key.position - from <= kMaxLinearSearch;
    });
    if (slice.end > 0) slice.first = find_next_key(range, range.expired_to).position;
    if (from < slice.end) {
      const std::int64_t after =
          key.position == from ? key.time - 1 : find_time_before(range, from, key.time);
      std::size_t bytes = 0;
      scan_forward(range, records_, after, [&](const sqlite::Rows& row) {
        const std::uint64_t next = Key::read(row).position + 1;
        if (next <= from) return true;
        bytes += slice.records.emplace_back(row.get_view(2)).size() + StreamSlice::kRecordOverheadBytes;
        if (bytes >= StreamSlice::kTargetBytes && slice.records.size() > 1 && next < slice.end)
          slice.next_position = next;
        return !slice.next_position;
      });
    }
    commit_.run();
    return slice;
  }

  /// Runs in the caller's transaction. Does not set `newest_hash`.
  StreamHead read_head(std::string_view stream) const {
    const SearchRange range = make_search_range(stream);
    std::uint64_t end = 0;
    scan_backward(range, [&](const sqlite::Rows& row) {
      end = Key::read(row).position + 1;
      return false;
    });
    if (end == 0) return {};
    const Key oldest = find_next_key(range, range.expired_to);
    return {{oldest.position, end}, oldest.time};
  }

 private:
  struct SearchRange {
    std::string_view stream;
    std::vector<std::int64_t> pending;  // The times in the pending index.
    std::int64_t expired_to;            // The stream's newest record is later than this.
    std::int64_t index_end;  // The exclusive upper bound of the times to read from the index table.
  };
  /// The first two columns of every query.
  struct Key {
    std::uint64_t position = 0;
    std::int64_t time = 0;

    static Key read(const sqlite::Rows& row) {
      return {static_cast<std::uint64_t>(row.get_integer(0)), row.get_integer(1)};
    }
  };
  /// Two queries for the same `columns`: one record by time, and a stream's indexed records in a time range.
  struct Queries {
    Queries(const sqlite::Connection& connection, const std::string& columns)
        : by_time(connection, "SELECT " + columns + " FROM records WHERE time = ?"),
          by_stream(connection, "SELECT " + columns + R"( FROM places CROSS JOIN records USING (list, time)
              WHERE list = ? AND time > ? AND time < ? ORDER BY time)") {}

    sqlite::Statement by_time;
    sqlite::Statement by_stream;
  };

  SearchRange make_search_range(std::string_view stream) const {
    std::vector<std::int64_t> pending = file_.pending_index.get_times(stream);
    const std::int64_t index_end =
        pending.empty() ? std::numeric_limits<std::int64_t>::max() : pending.front();
    return {stream, std::move(pending), stream == kControlStream ? 0 : file_.expired_to.load(), index_end};
  }

  /// Calls `visit` for each key, newest first, until it returns false.
  void scan_backward(const SearchRange& range, const auto& visit) const {
    for (const std::int64_t time : range.pending | std::views::reverse) {
      if (const sqlite::Rows row = keys_.by_time.query(time); row.next() && !visit(row)) return;
    }
    for (const sqlite::Rows rows = newest_keys_.query(range.stream, range.expired_to, range.index_end);
         rows.next();) {
      if (!visit(rows)) return;
    }
  }

  /// Calls `visit` for each row later than `after`, oldest first, until it returns false.
  static void scan_forward(const SearchRange& range, const Queries& queries, std::int64_t after,
                           const auto& visit) {
    if (after + 1 < range.index_end) {
      for (const sqlite::Rows rows = queries.by_stream.query(range.stream, after, range.index_end);
           rows.next();) {
        if (!visit(rows)) return;
      }
    }
    for (auto time = std::ranges::upper_bound(range.pending, after); time != range.pending.end(); ++time) {
      if (const sqlite::Rows row = queries.by_time.query(*time); row.next() && !visit(row)) return;
    }
  }

  Key find_next_key(const SearchRange& range, std::int64_t after) const {
    Key key;
    scan_forward(range, keys_, after, [&](const sqlite::Rows& row) {
      key = Key::read(row);
      return false;
    });
    return key;
  }

  /// Binary search for a time before the first record at or after `position`, with at most one other record
  /// in between. `upper_time` is that of an existing record, at the earliest the last one before `position`.
  std::int64_t find_time_before(const SearchRange& range, std::uint64_t position,
                                std::int64_t upper_time) const {
    std::int64_t lower_time = 0;
    for (std::int64_t middle = 0; upper_time - lower_time > 1;
         middle = std::midpoint(lower_time, upper_time)) {
      const Key key = find_next_key(range, middle);
      if (key.position == position) return middle;
      if (key.position < position) {
        lower_time = key.time;
      } else {
        upper_time = middle;
      }
    }
    return lower_time;
  }

  const StateFile& file_;
  sqlite::Connection connection_;
  sqlite::Statement begin_{connection_, "BEGIN"};
  sqlite::Statement commit_{connection_, "COMMIT"};
  Queries keys_{connection_, "position, time"};
  Queries records_{connection_, "position, time, record"};
  sqlite::Statement newest_keys_{connection_, R"(
      SELECT position, time FROM places CROSS JOIN records USING (list, time)
      WHERE list = ? AND time > ? AND time < ? ORDER BY time DESC)"};
};

}  // namespace tpgr
