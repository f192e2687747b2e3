#include "io/formats/parquet_source.h"

#include <fmt/core.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <ranges>
#include <span>
#include <string>
#include <system_error>
#include <vector>

#include "base/files.h"
#include "dataset/cells.h"
#include "io/formats/unsupported_formats.h"

namespace tpgr {
namespace {

/// A subprocess connected by a socket, and killed on destruction. All functions throw std::runtime_error on
/// failure, including when the subprocess has exited.
class ChildProcess {
 public:
  /// Runs `program` without a shell. Its arguments are the socket descriptor and then `arguments`.
  ChildProcess(std::string program, std::vector<std::string> arguments) : program_(std::move(program)) {
    std::array<int, 2> sockets{};
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, sockets.data()) != 0)
      throw std::system_error(errno, std::generic_category(), "cannot run " + program_);
    arguments.insert(arguments.begin(), {program_, std::to_string(sockets[1])});
    std::vector<char*> argv(arguments.size() + 1);
    for (size_t index = 0; index < arguments.size(); ++index) argv[index] = arguments[index].data();

    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, sockets[1], sockets[1]);  // Clears close-on-exec in the child.
    // A separate process group does not receive Ctrl-C, which the parent handles.
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP);
    const int error = posix_spawn(&process_id_, argv[0], &actions, &attributes, argv.data(), environ);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    close(sockets[1]);
    if (error != 0) {
      close(sockets[0]);
      throw std::system_error(error, std::generic_category(), "cannot run " + program_);
    }
    socket_ = sockets[0];
  }

  ChildProcess(const ChildProcess&) = delete;
  ChildProcess& operator=(const ChildProcess&) = delete;
  ~ChildProcess() {
    kill(process_id_, SIGKILL);
    close(socket_);
    TEMP_FAILURE_RETRY(waitpid(process_id_, nullptr, 0));
  }

  void send_bytes(std::span<const std::byte> bytes) const {
    while (!bytes.empty()) {
      const ssize_t count = TEMP_FAILURE_RETRY(send(socket_, bytes.data(), bytes.size(), MSG_NOSIGNAL));
      if (count <= 0) throw_disconnected();
      bytes = bytes.subspan(count);
    }
  }

  /// Blocks until `bytes` is full.
  void receive_bytes(std::span<std::byte> bytes) const {
    while (!bytes.empty()) {
      const ssize_t count = TEMP_FAILURE_RETRY(recv(socket_, bytes.data(), bytes.size(), MSG_WAITALL));
      if (count <= 0) throw_disconnected();
      bytes = bytes.subspan(count);
    }
  }

 private:
  [[noreturn]] void throw_disconnected() const {
    throw std::runtime_error(program_ + " failed or was killed before its response was complete");
  }

  std::string program_;
  pid_t process_id_ = 0;
  int socket_ = -1;
};

constexpr const char* kParquetScriptName = "tpgr-parquet";

bool is_parquet_file(const std::filesystem::path& path) {
  std::error_code ignored;
  return std::filesystem::is_regular_file(path, ignored) &&
         has_parquet_signature(read_prefix(path, kFormatHeadBytes));
}

/// Returns an empty path if the script is not installed.
std::filesystem::path find_parquet_script() {
  // auditwheel moves the executable out of the scripts directory, and leaves a launcher there as argv[0].
  for (const std::string_view program :
       {"/proc/self/exe", static_cast<const char*>(program_invocation_name)}) {
    std::error_code error;
    auto script = std::filesystem::canonical(program, error).replace_filename(kParquetScriptName);
    if (!error && program.contains('/') && std::filesystem::exists(script, error)) return script;
  }
  return {};
}

struct ColumnResponse {
  Array<char> type;
  Array<char> values;
  Array<char> text;
  Array<char> missing;
  std::vector<std::string_view> text_cells;
};

template <class Cell>
std::span<const Cell> view_cells(const Array<char>& bytes) {
  return {reinterpret_cast<const Cell*>(bytes.data()), bytes.size() / sizeof(Cell)};
}

Column receive_column(const ChildProcess& server) {
  const auto response = std::make_shared<ColumnResponse>();
  for (Array<char>* const buffer :
       {&response->type, &response->values, &response->text, &response->missing}) {
    std::uint64_t size = 0;
    server.receive_bytes(std::as_writable_bytes(std::span(&size, 1)));
    buffer->resize(size);
    server.receive_bytes(std::as_writable_bytes(std::span(buffer->data(), size)));
  }
  const std::string_view type(response->type.data(), response->type.size());
  const std::string_view text(response->text.data(), response->text.size());
  const Array<char>& values = response->values;
  // The first access to a column may come from a row, which must not be skipped as a bad row.
  if (type == "error") throw FatalCellError(std::string(text));

  Column column{Column::Unreadable{std::string(text)}, view_cells<bool>(response->missing), response};
  if (type == "int32") column.cells = view_cells<std::int32_t>(values);
  if (type == "int64") column.cells = view_cells<std::int64_t>(values);
  if (type == "uint64") column.cells = view_cells<std::uint64_t>(values);
  if (type == "float32") column.cells = view_cells<float>(values);
  if (type == "float64") column.cells = view_cells<double>(values);
  if (type == "bool") column.cells = view_cells<bool>(values);
  if (type == "times") column.cells = Column::Times{view_cells<double>(values)};
  if (type == "texts") {
    const auto offsets = view_cells<std::int64_t>(values);
    response->text_cells.reserve(offsets.size());
    for (const auto [begin, end] : offsets | std::views::pairwise)
      response->text_cells.push_back(text.substr(begin, end - begin));
    column.cells = std::span<const std::string_view>(response->text_cells);
  }
  return column;
}

}  // namespace

bool is_parquet_path(const std::filesystem::path& path) {
  constexpr size_t kMaxInspectedEntries = 1000;
  std::error_code error;
  if (!std::filesystem::is_directory(path, error)) return is_parquet_file(path);
  if (std::filesystem::exists(path / "state.db", error)) return false;
  std::filesystem::recursive_directory_iterator entry(path, error);
  for (size_t count = 0; !error && entry != std::default_sentinel && count < kMaxInspectedEntries; ++count) {
    if (is_parquet_file(entry->path())) return true;
    entry.increment(error);
  }
  return false;
}

Source resolve_parquet(const Source& source, const std::string& role) {
  std::vector<std::string> arguments = source.paths();
  const auto parquet_path = std::ranges::find_if(arguments, is_parquet_path);
  if (parquet_path == arguments.end()) return source;
  const std::filesystem::path script = find_parquet_script();
  if (script.empty()) {
    throw InputError(fmt::format(
        "{}: Parquet, which only the tpgr command of the Python package reads; install that package and "
        "pyarrow, or convert it to CSV, as with pandas.read_parquet(FILE).to_csv(OUTPUT)",
        *parquet_path));
  }
  arguments.insert(arguments.begin(), role);
  const auto server = std::make_shared<const ChildProcess>(script, std::move(arguments));

  const Column schema = receive_column(*server);
  const auto fields = std::get<std::span<const std::string_view>>(schema.cells);
  const auto fetch_column = [server](size_t column, size_t row_count) {
    const std::array<std::uint64_t, 2> request{column, row_count};
    server->send_bytes(std::as_bytes(std::span(request)));
    return receive_column(*server);
  };
  return {source.name(),
          Frame{{fields.begin() + 1, fields.end()}, std::stoull(std::string(fields[0])), fetch_column}};
}

}  // namespace tpgr
