#include "store/sqlite/state_file.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/file.h>
#include <sys/stat.h>

#include <algorithm>
#include <array>
#include <system_error>

namespace tpgr {
namespace {

constexpr std::int64_t kApplicationId = 0x54504752;  // "TPGR"
constexpr std::int64_t kFileVersion = 1;
/// Records are keyed by time, so that both appends and expiry access the file sequentially.
constexpr const char* kSchema = R"(
CREATE TABLE records (
  time INTEGER PRIMARY KEY,  -- Microseconds since 1970, made unique.
  list TEXT NOT NULL,
  position INTEGER NOT NULL,
  record TEXT NOT NULL  -- JSON
);
CREATE TABLE places (  -- The server's index. It may lack new records, and name expired ones.
  list TEXT, time INTEGER, PRIMARY KEY (list, time)
) WITHOUT ROWID;
CREATE TABLE progress (placed_to INTEGER NOT NULL);  -- Records up to this time are all in places.
INSERT INTO progress VALUES (0);
)";
/// The table is optional in format 1.
constexpr const char* kSettingsSchema = R"(
CREATE TABLE IF NOT EXISTS settings (name TEXT PRIMARY KEY, value NOT NULL) WITHOUT ROWID)";

constexpr std::array kFileSuffixes{"", "-wal", "-shm"};
constexpr mode_t kPrivateMode = S_IRUSR | S_IWUSR;

/// `database` must be canonical, since SQLite derives the names of the other files from that path.
void restrict_permissions(const std::string& database, const LogSink& log) {
  for (const char* suffix : kFileSuffixes) {
    const std::string path = database + suffix;
    if (chmod(path.c_str(), kPrivateMode) == 0 || errno == ENOENT) continue;
    log(fmt::format("{}: cannot set mode 600: {}; make the server's user its owner", path,
                    std::generic_category().message(errno)));
  }
}

}  // namespace

bool needs_schema(const sqlite::Connection& connection) {
  const std::int64_t application = connection.query_integer("PRAGMA application_id");
  if (application == 0 && connection.query_integer("SELECT count(*) FROM sqlite_schema") == 0) return true;
  if (application != kApplicationId) throw std::runtime_error("it is another program's database");
  if (const std::int64_t version = connection.query_integer("PRAGMA user_version"); version != kFileVersion) {
    throw std::runtime_error(
        fmt::format("it has format {}, and this tpgr reads format {}; upgrade tpgr", version, kFileVersion));
  }
  return false;
}

StoreClock read_store_clock(const sqlite::Connection& connection) {
  if (connection.query_integer("SELECT count(*) FROM sqlite_schema WHERE name = 'settings'") == 0) return {};
  const sqlite::Statement select(connection, "SELECT value FROM settings WHERE name = 'clock'");
  const sqlite::Rows row = select.query();
  return StoreClock::parse(row.next() ? row.get_view(0) : "");
}

StateFile::StateFile(const std::filesystem::path& file, const LogSink& log)
    : path(std::filesystem::absolute(file)) {
  const std::filesystem::path directory = path.parent_path();
  if (std::filesystem::create_directories(directory))
    std::filesystem::permissions(directory, std::filesystem::perms::owner_all);
  const int descriptor = locked_directory_.emplace(directory, O_RDONLY | O_DIRECTORY).get();
  if (descriptor < 0 || flock(descriptor, LOCK_EX | LOCK_NB) != 0) {
    if (errno != EWOULDBLOCK) throw std::system_error(errno, std::generic_category());
    throw std::runtime_error("another server is using it, and only a Redis store can be shared");
  }

  // SQLite gives the -wal and -shm files the mode of the database. O_EXCL avoids opening an existing file,
  // since closing it would release this process's locks on it.
  std::ignore = FileDescriptor(path, O_WRONLY | O_CREAT | O_EXCL, kPrivateMode);
  const sqlite::Connection connection(path);
  const bool is_empty = needs_schema(connection);
  restrict_permissions(std::filesystem::canonical(path), log);
  connection.execute("PRAGMA journal_mode = WAL");
  if (is_empty) {
    connection.execute(fmt::format("BEGIN; {} PRAGMA application_id = {}; PRAGMA user_version = {}; COMMIT",
                                   kSchema, kApplicationId, kFileVersion));
  }
  connection.execute(kSettingsSchema);

  const sqlite::Statement unindexed(connection, R"(
      SELECT list, time FROM records WHERE time > (SELECT placed_to FROM progress)
      AND NOT EXISTS (SELECT 1 FROM places WHERE list = records.list AND time = records.time) ORDER BY time)");
  for (const sqlite::Rows rows = unindexed.query(); rows.next();)
    pending_index.add(rows.get_string(0), rows.get_integer(1));
}

void StateFile::check_attached() {
  struct stat status{};
  if (open_files_.empty()) {
    for (const std::string suffix : kFileSuffixes) {
      const std::string name =
          suffix.empty() ? path.string() : std::filesystem::canonical(path).string() + suffix;
      if (stat(name.c_str(), &status) != 0) throw std::system_error(errno, std::generic_category(), name);
      open_files_.push_back({name, status.st_dev, status.st_ino});
    }
  }
  detached_ = !std::ranges::all_of(open_files_, [&](const OpenFile& file) {
    if (stat(file.path.c_str(), &status) != 0 || status.st_dev != file.device || status.st_ino != file.inode)
      return false;
    if (&file != &open_files_.front()) return true;
    database_bytes_ = std::max(database_bytes_, status.st_size);
    return status.st_size == database_bytes_;  // The server never shrinks it.
  });
  throw_if_detached();
}

void StateFile::throw_if_detached() const {
  if (!detached_) return;
  throw std::runtime_error(
      "state.db, its -wal or -shm file, or the state directory was deleted or replaced; move it back or "
      "restart the server");
}

}  // namespace tpgr
