// RAII wrappers for SQLite's C interface.
#pragma once

#include <sqlite3.h>

#include <chrono>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <stdexcept>
#include <string>
#include <string_view>
#include <thread>
#include <utility>

namespace tpgr::sqlite {

/// Not thread-safe. Errors throw std::runtime_error.
class Connection {
 public:
  explicit Connection(const std::filesystem::path& file,
                      int flags = SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE) {
    // Memory statistics would serialize all threads' allocations on one mutex.
    [[maybe_unused]] static const int configured = sqlite3_config(SQLITE_CONFIG_MEMSTATUS, 0);
    sqlite3* handle = nullptr;
    const int code = sqlite3_open_v2(file.c_str(), &handle, flags | SQLITE_OPEN_NOMUTEX, nullptr);
    handle_.reset(handle);
    check_code(code);
    sqlite3_busy_handler(handle, wait_for_lock, this);
    execute("PRAGMA synchronous = FULL; PRAGMA secure_delete = ON; PRAGMA temp_store = MEMORY");
  }

  Connection(const Connection&) = delete;
  Connection& operator=(const Connection&) = delete;

  sqlite3* get() const { return handle_.get(); }

  void execute(const std::string& sql) const {
    check_code(sqlite3_exec(get(), sql.c_str(), nullptr, nullptr, nullptr));
  }

  /// Returns the first column of the first row, or 0 if there is no row.
  std::int64_t query_integer(const char* sql) const;

  /// Returns `code` if it is a success code, and throws otherwise.
  int check_code(int code) const {
    if (code == SQLITE_OK || code == SQLITE_ROW || code == SQLITE_DONE) return code;
    const bool is_disk_error = code == SQLITE_IOERR || code == SQLITE_FULL;
    throw std::runtime_error(std::string(sqlite3_errmsg(get())) +
                             (is_disk_error ? "; check the free space" : ""));
  }

  /// Sets the timeout for another connection's lock, and returns the previous timeout.
  auto set_busy_timeout(std::chrono::milliseconds timeout) { return std::exchange(busy_timeout_, timeout); }

 private:
  /// SQLite's default busy handler sleeps for milliseconds, but these locks are held for microseconds.
  static int wait_for_lock(void* connection, int attempt_count) {
    auto& self = *static_cast<Connection*>(connection);
    const auto now = std::chrono::steady_clock::now();
    if (attempt_count == 0) self.deadline_ = now + self.busy_timeout_;
    if (now >= self.deadline_) return 0;
    std::this_thread::sleep_for(std::chrono::microseconds(50));
    return 1;
  }

  std::chrono::milliseconds busy_timeout_{2000};
  std::chrono::steady_clock::time_point deadline_;
  std::unique_ptr<sqlite3, int (*)(sqlite3*)> handle_{nullptr, sqlite3_close};
};

/// A cursor. While it is on a row, all statements of its connection see the same snapshot.
class Rows {
 public:
  Rows(const Connection& connection, sqlite3_stmt* statement)
      : connection_(connection), statement_(statement, sqlite3_reset) {}

  bool next() const { return connection_.check_code(sqlite3_step(statement_.get())) == SQLITE_ROW; }
  /// Returns 0 for NULL.
  std::int64_t get_integer(int column) const { return sqlite3_column_int64(statement_.get(), column); }
  std::string get_string(int column) const { return std::string(get_view(column)); }

  /// The view is valid until the next call of `next`.
  std::string_view get_view(int column) const {
    const auto* bytes = static_cast<const char*>(sqlite3_column_blob(statement_.get(), column));
    return {bytes, bytes + sqlite3_column_bytes(statement_.get(), column)};
  }

 private:
  const Connection& connection_;
  std::unique_ptr<sqlite3_stmt, int (*)(sqlite3_stmt*)> statement_;
};

class Statement {
 public:
  Statement(const Connection& connection, const std::string& sql) : connection_(connection) {
    sqlite3_stmt* handle = nullptr;
    connection.check_code(
        sqlite3_prepare_v3(connection.get(), sql.c_str(), -1, SQLITE_PREPARE_PERSISTENT, &handle, nullptr));
    handle_.reset(handle);
  }

  /// Binds `values` in order. Strings are not copied, and must outlive the cursor.
  Rows query(const auto&... values) const {
    [[maybe_unused]] int index = 0;
    (connection_.check_code(bind(++index, values)), ...);
    return {connection_, handle_.get()};
  }
  /// Executes the statement. Returns the first column of the first row, or 0 if there is no row.
  std::int64_t run(const auto&... values) const {
    const Rows result = query(values...);
    return result.next() ? result.get_integer(0) : 0;
  }

 private:
  int bind(int index, std::int64_t value) const { return sqlite3_bind_int64(handle_.get(), index, value); }
  int bind(int index, std::string_view text) const {
    return sqlite3_bind_text64(handle_.get(), index, text.data(), text.size(), SQLITE_STATIC, SQLITE_UTF8);
  }

  const Connection& connection_;
  std::unique_ptr<sqlite3_stmt, int (*)(sqlite3_stmt*)> handle_{nullptr, sqlite3_finalize};
};

inline std::int64_t Connection::query_integer(const char* sql) const {
  return Statement(*this, sql).run();
}

}  // namespace tpgr::sqlite
