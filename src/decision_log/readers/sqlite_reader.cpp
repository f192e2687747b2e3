// Record times only increase, so the records up to the newest time at the start form a snapshot, even when
// read in many short transactions. One long transaction would prevent the WAL from being reset.
#include <fmt/core.h>
#include <unistd.h>

#include "base/clock.h"
#include "decision_log/readers/state_reader.h"
#include "store/sqlite/state_file.h"

namespace tpgr {
namespace {

/// SQLite creates the WAL files even for reading. If they are absent and the directory is read-only, no
/// server is running, so the database is opened as immutable.
std::string make_read_only_uri(const std::filesystem::path& file) {
  const std::filesystem::path path = std::filesystem::canonical(file);
  std::string uri = "file:";
  for (const char byte : path.string())
    uri += byte == '%' || byte == '?' || byte == '#' ? fmt::format("%{:x}", int{byte}) : std::string(1, byte);
  const bool is_immutable =
      access(path.parent_path().c_str(), W_OK) != 0 && !std::filesystem::exists(path.string() + "-wal");
  return is_immutable ? uri + "?immutable=1" : uri;
}

class SqliteReader : public StateReader {
 public:
  explicit SqliteReader(const std::filesystem::path& file)
      : db_(make_read_only_uri(file), SQLITE_OPEN_READONLY | SQLITE_OPEN_URI) {
    if (needs_schema(db_)) throw std::runtime_error("no server has written to it");
    newest_ = db_.query_integer("SELECT max(time) FROM records");
    now_ = std::max(newest_,
                    read_store_clock(db_).estimate_time(get_wall_time<std::chrono::microseconds>().count()));
  }

  void find_streams(Microseconds from, Microseconds to, IdTable& names) override {
    searched_range_ = {from, std::max(from, to)};
    scan_records(from, to, nullptr, [&](std::string_view stream) {
      if (is_decision_stream(stream)) names.intern(stream);
      return false;
    });
  }

  /// The index is complete up to `indexed_to`, and the server bounds the tail after it. In `searched_range_`
  /// nearly all records belong to the requested streams, so a scan is much faster there than index lookups.
  void read_streams(const IdTable& names, size_t first, RecordParser& parser) override {
    const Microseconds indexed_to = std::min(newest_, db_.query_integer("SELECT placed_to FROM progress"));
    const auto [from, to] = std::exchange(searched_range_, {});
    const auto is_requested = [&](std::string_view stream) {
      const std::uint32_t index = names.find(stream);
      return index != kNone && index >= first;
    };
    read_indexed(names, first, 0, std::min(from, indexed_to), parser);
    scan_records(from, std::min(to, indexed_to), &parser, is_requested);
    read_indexed(names, first, to, indexed_to, parser);
    scan_records(indexed_to, newest_, &parser, is_requested);
  }

  void read_all(RecordParser& parser) override { scan_records(0, newest_, &parser, is_decision_stream); }

 private:
  static constexpr size_t kStepRows = 16384;
  static constexpr size_t kStepBytes = 8 << 20;

  static Microseconds add_row(const sqlite::Rows& row, RecordParser& parser) {
    const Microseconds time = row.get_integer(0);
    parser.add(row.get_view(1), row.get_integer(2), time, row.get_view(3));
    return time;
  }

  /// Passes the streams' records in (from, to] to `parser`, using the index table.
  void read_indexed(const IdTable& names, size_t first, Microseconds from, Microseconds to,
                    RecordParser& parser) const {
    if (from >= to) return;
    const sqlite::Statement select_indexed(db_, R"(
        SELECT time, list, position, record FROM places CROSS JOIN records USING (list, time)
        WHERE list = ? AND time > ? AND time <= ? ORDER BY time)");
    Microseconds after = from;
    for (size_t stream = first; stream < names.size(); parser.flush()) {
      db_.execute("BEGIN");
      for (size_t step = 0; step < kStepRows && stream < names.size() && !parser.is_full(); ++step) {
        const sqlite::Rows rows = select_indexed.query(names[stream], after, to);
        while (!parser.is_full() && rows.next()) after = add_row(rows, parser);
        if (parser.is_full()) break;
        ++stream;
        after = from;
      }
      db_.execute("COMMIT");
    }
  }

  /// Calls `is_requested(stream)` for each record in (after, to], and passes the accepted ones to `parser`.
  void scan_records(Microseconds after, Microseconds to, RecordParser* parser,
                    const auto& is_requested) const {
    const sqlite::Statement range(
        db_,
        parser != nullptr
            ? "SELECT time, list, position, record FROM records WHERE time > ? AND time <= ? ORDER BY time"
            : "SELECT time, list FROM records WHERE time > ? AND time <= ? ORDER BY time");
    for (bool has_more = true; has_more;) {
      {
        const sqlite::Rows rows = range.query(after, std::min(to, newest_));
        for (size_t step = 0, bytes = 0;
             step < kStepRows && bytes < kStepBytes && (parser == nullptr || !parser->is_full()); ++step) {
          has_more = rows.next();
          if (!has_more) break;
          if (parser != nullptr) bytes += rows.get_view(3).size();
          after = is_requested(rows.get_view(1)) && parser != nullptr ? add_row(rows, *parser)
                                                                      : rows.get_integer(0);
        }
      }
      if (parser != nullptr) parser->flush();
    }
  }

  sqlite::Connection db_;
  Microseconds newest_ = 0;
  // Of the last `find_streams`; `read_streams` resets it.
  std::pair<Microseconds, Microseconds> searched_range_;
};

}  // namespace

std::unique_ptr<StateReader> open_sqlite_reader(const std::filesystem::path& file) {
  return std::make_unique<SqliteReader>(file);
}

}  // namespace tpgr
