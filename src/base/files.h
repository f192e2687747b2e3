#pragma once

#include <chrono>
#include <cstdint>
#include <filesystem>
#include <span>
#include <string>
#include <string_view>

#include "base/array.h"

namespace tpgr {

/// Owns the result of open(2), which is negative on failure.
class FileDescriptor {
 public:
  FileDescriptor(const std::filesystem::path& path, int flags, unsigned mode = 0);
  FileDescriptor(const FileDescriptor&) = delete;
  FileDescriptor& operator=(const FileDescriptor&) = delete;
  ~FileDescriptor();

  int get() const { return descriptor_; }

 private:
  int descriptor_;
};

/// Copies a regular file into memory with parallel reads, so that later writes to the file have no effect.
/// The result is shorter if it is truncated concurrently. Throws InputError if it cannot be opened.
Array<char> read_file(const std::filesystem::path& path);
/// Reads an open file. `path` is used only in error messages.
Array<char> read_file(const FileDescriptor& file, const std::filesystem::path& path);

/// Returns up to `size` leading bytes, or an empty string unless the path is a readable regular file.
std::string read_prefix(const std::filesystem::path& path, std::size_t size);
std::string read_prefix(const FileDescriptor& file, std::size_t size);

/// Returns the absolute path with symbolic links resolved: the file that `write_atomically` replaces.
std::filesystem::path resolve_path(const std::filesystem::path& path);

enum class FileAccess : std::uint8_t {
  kInherit,   ///< The mode of the replaced file, or 0666 masked by the umask.
  kOwnerOnly  ///< Mode 0600, for user data.
};

/// Writes `chunks` to a temporary file in the same directory, syncs it and renames it to `path`, so that
/// readers see the old or the new content even after a crash. Follows symbolic links. A nonzero `pause` syncs
/// and sleeps after each chunk, so that a large file does not delay other writers' syncs.
void write_atomically(const std::filesystem::path& path, std::span<const std::string_view> chunks,
                      FileAccess access = FileAccess::kInherit, std::chrono::milliseconds pause = {});

/// Makes renames and removals in `directory` durable.
void sync_directory(const std::filesystem::path& directory);

/// Throws the InputError that `write_atomically` would, so that a long job can fail before it starts.
void check_writable(const std::filesystem::path& path);

/// Calls `check_writable`. Unless `force` is set, also throws InputError if `path` is a non-empty file that
/// does not start with `signature`. `file_type` names the expected type in the message.
void check_replaceable(const std::filesystem::path& path, std::string_view signature,
                       std::string_view file_type, bool force);

}  // namespace tpgr
