// Memory mapping lets inputs exceed RAM, because the kernel can reclaim their pages. Another process can then
// change the bytes during a read, so readers must verify the file before they return a result.
#pragma once

#include <sys/stat.h>

#include <atomic>
#include <csignal>
#include <cstdint>
#include <functional>
#include <string>
#include <string_view>

namespace tpgr {

/// A read-only mapping of a regular file. After a truncation, reads return zeros instead of raising SIGBUS.
/// The SIGBUS handler is installed only while a mapping exists, and forwards unrelated faults.
class MappedFile {
 public:
  /// Throws InputError if `path` is not a readable regular file.
  explicit MappedFile(std::string path);
  MappedFile(const MappedFile&) = delete;
  MappedFile& operator=(const MappedFile&) = delete;
  ~MappedFile();

  /// Excludes bytes that were appended after the file was opened.
  std::string_view get_bytes() const { return bytes_; }
  /// Throws InputError if a read has faulted. It costs one atomic load, so call it for each chunk.
  void check_no_fault() const;
  /// Throws InputError if the file was truncated or overwritten. Appends, renames and deletion are allowed.
  void check_unchanged() const;

 private:
  static void handle_bus_error(int signal, siginfo_t* info, void* context);
  void register_mapping();
  void unregister_mapping();
  std::uint64_t hash_samples() const;
  bool has_overwrite_metadata() const;
  [[noreturn]] void throw_changed() const;

  std::string path_;
  struct stat initial_status_{};
  std::string_view bytes_;
  std::uint64_t sample_hash_ = 0;
  std::atomic<bool> has_faulted_ = false;
};

/// Calls `read`, and then verifies `file` unless it is null. An error about a changed file replaces any
/// exception from `read`, which the change may have caused.
void read_and_verify(const MappedFile* file, const std::function<void()>& read);

}  // namespace tpgr
