#include "base/files.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <mutex>
#include <random>
#include <system_error>
#include <thread>

#include "base/archive.h"
#include "base/parallel.h"
#include "tpgr/error.h"
#include "tpgr/option.h"

namespace tpgr {
namespace {

namespace fs = std::filesystem;

constexpr size_t kReadBlockBytes = 2 << 20;
/// Two PathLocks that are created together can both back off, so a few failed attempts do not imply a holder.
constexpr size_t kAttemptsBeforeContention = 4;
constexpr unsigned kMaxBackoffMicroseconds = 20'000;

std::string describe_errno() {
  return std::generic_category().message(errno);
}

/// Throws InputError unless `file` is an open regular file.
size_t get_file_size(const FileDescriptor& file, const fs::path& path) {
  struct stat status{};
  if (file.get() < 0 || fstat(file.get(), &status) != 0)
    throw InputError(fmt::format("{}: {}; check the path", path.string(), describe_errno()));
  if (!S_ISREG(status.st_mode))
    throw InputError(fmt::format("{}: not a file; check the path", path.string()));
  return status.st_size;
}

void check_writable(const fs::path& path) {
  const fs::path target = resolve_path(path);
  if (!path.has_filename() || (fs::exists(target) && !fs::is_regular_file(target)))
    throw InputError(fmt::format("\"{}\": not a file; give the name of the file to write", path.string()));
  if (access((target.parent_path() / ".").c_str(), W_OK) != 0) {
    throw InputError(fmt::format("{}: cannot write in its directory ({}); create it or choose another",
                                 path.string(), describe_errno()));
  }
}

struct flock make_byte_lock(short type, std::int64_t offset) {
  return {.l_type = type, .l_whence = SEEK_SET, .l_start = offset, .l_len = 1};
}

}  // namespace

FileDescriptor::FileDescriptor(const fs::path& path, int flags, unsigned mode)
    : descriptor_(open(path.c_str(), flags | O_CLOEXEC, mode)) {}

FileDescriptor::~FileDescriptor() {
  if (descriptor_ >= 0) close(descriptor_);
}

fs::path resolve_path(const fs::path& path) {
  std::error_code error;
  fs::path resolved = fs::weakly_canonical(fs::absolute(path, error), error);
  if (error) throw InputError(fmt::format("{}: {}; choose another path", path.string(), error.message()));
  return resolved;
}

void check_replaceable(const fs::path& path, std::string_view signature, std::string_view file_type,
                       bool force) {
  check_writable(path);
  if (force || !fs::exists(path) || fs::is_empty(path) || read_prefix(path, signature.size()) == signature)
    return;
  const std::string problem =
      access(path.c_str(), R_OK) == 0 ? fmt::format("not a {}", file_type) : "unreadable";
  throw InputError(
      fmt::format("{}: the existing file is {}, and would be overwritten; choose another path, or set {}",
                  path.string(), problem, format_switch("force")));
}

Array<char> read_file(const fs::path& path) {
  return read_file(FileDescriptor(path, O_RDONLY | O_NONBLOCK), path);
}

Array<char> read_file(const FileDescriptor& file, const fs::path& path) {
  Array<char> content(get_file_size(file, path));
  std::mutex mutex;
  size_t size = content.size();
  parallel_blocks(content.size(), kReadBlockBytes, [&](size_t offset, size_t end) {
    while (offset < end) {
      const ssize_t count =
          pread(file.get(), content.data() + offset, end - offset, static_cast<off_t>(offset));
      if (count < 0 && errno != EINTR) throw std::system_error(errno, std::generic_category(), path.string());
      if (count > 0) offset += count;
      if (count == 0) {
        const std::scoped_lock lock(mutex);
        size = std::min(size, offset);
        return;
      }
    }
  });
  content.resize(size);
  return content;
}

std::string read_prefix(const fs::path& path, size_t size) {
  // Opening a pipe would disturb its writer and its real reader.
  if (std::error_code ignored; !fs::is_regular_file(path, ignored)) return "";
  return read_prefix(FileDescriptor(path, O_RDONLY), size);
}

std::string read_prefix(const FileDescriptor& file, size_t size) {
  std::string prefix(size, '\0');
  prefix.resize(std::max<ssize_t>(pread(file.get(), prefix.data(), size, 0), 0));
  return prefix;
}

void sync_directory(const fs::path& directory) {
  fsync(FileDescriptor(directory, O_RDONLY | O_DIRECTORY).get());
}

void write_atomically(const fs::path& path, std::span<const std::string_view> chunks, FileAccess access,
                      std::chrono::milliseconds pause) {
  check_writable(path);
  const fs::path target = resolve_path(path);
  const fs::path temporary = target.parent_path() / fmt::format(".tpgr-{:08x}.tmp", std::random_device()());
  const auto require = [&](bool succeeded) {
    if (succeeded) return;
    const std::string reason = describe_errno();
    unlink(temporary.c_str());
    throw std::runtime_error(
        fmt::format("{}: cannot write ({}); any earlier file is unchanged", path.string(), reason));
  };

  const bool is_private = access == FileAccess::kOwnerOnly;
  const FileDescriptor file(temporary, O_WRONLY | O_CREAT | O_EXCL, is_private ? 0600 : 0666);
  require(file.get() >= 0);
  if (struct stat old{}; !is_private && stat(target.c_str(), &old) == 0) fchmod(file.get(), old.st_mode);
  for (std::string_view chunk : chunks) {
    while (!chunk.empty()) {
      const ssize_t written = write(file.get(), chunk.data(), chunk.size());
      require(written >= 0 || errno == EINTR);
      if (written > 0) chunk.remove_prefix(written);
    }
    if (pause.count() == 0) continue;
    require(fdatasync(file.get()) == 0);
    std::this_thread::sleep_for(pause);
  }
  require(fsync(file.get()) == 0);
  require(rename(temporary.c_str(), target.c_str()) == 0);
  sync_directory(target.parent_path());
}

PathLock::PathLock(const std::filesystem::path& resolved_path, const std::function<void()>& on_contention)
    : directory_(resolved_path.parent_path(), O_RDONLY | O_DIRECTORY),
      offset_(static_cast<std::int64_t>(hash_bytes(resolved_path.filename().native()) >> 2)) {
  for (size_t attempt = 1; !try_lock(); ++attempt) {
    if (attempt == kAttemptsBeforeContention && on_contention) on_contention();
    check_interrupt();
    std::this_thread::sleep_for(std::chrono::microseconds(std::random_device()() % kMaxBackoffMicroseconds));
  }
}

/// A directory supports only read locks, so a caller sets one and succeeds if it then finds no other.
bool PathLock::try_lock() const {
  struct flock own = make_byte_lock(F_RDLCK, offset_);
  struct flock other = make_byte_lock(F_WRLCK, offset_);
  if (fcntl(directory_.get(), F_OFD_SETLK, &own) != 0 || fcntl(directory_.get(), F_OFD_GETLK, &other) != 0 ||
      other.l_type == F_UNLCK)
    return true;
  unlock();
  return false;
}

void PathLock::unlock() const {
  struct flock own = make_byte_lock(F_UNLCK, offset_);
  fcntl(directory_.get(), F_OFD_SETLK, &own);
}

}  // namespace tpgr
