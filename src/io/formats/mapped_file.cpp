#include "io/formats/mapped_file.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/mman.h>
#include <unistd.h>
#include <xxhash.h>
#if __has_include(<sanitizer/asan_interface.h>)
#include <sanitizer/asan_interface.h>
#else
#define ASAN_POISON_MEMORY_REGION(start, size) ((void)(start), (void)(size))
#define ASAN_UNPOISON_MEMORY_REGION ASAN_POISON_MEMORY_REGION
#endif

#include <mutex>
#include <system_error>
#include <thread>
#include <utility>
#include <vector>

#include "base/types.h"
#include "tpgr/error.h"

namespace tpgr {
namespace {

/// Safe to lock in the signal handler: the fault is synchronous, and no holder of the lock reads a mapping.
std::mutex mappings_mutex;
std::vector<MappedFile*> active_mappings;
struct sigaction previous_bus_action;

void forward_bus_error(int signal, siginfo_t* info, void* context) {
  const struct sigaction& previous = previous_bus_action;
  if (previous.sa_handler == SIG_DFL || previous.sa_handler == SIG_IGN) {
    sigaction(signal, &previous, nullptr);
    raise(signal);
  } else if ((previous.sa_flags & SA_SIGINFO) != 0) {
    previous.sa_sigaction(signal, info, context);
  } else {
    previous.sa_handler(signal);
  }
}

size_t count_padding_bytes(std::string_view bytes) {
  return round_up(bytes.size(), getpagesize()) - bytes.size();
}

}  // namespace

MappedFile::MappedFile(std::string path) : path_(std::move(path)) {
  const int descriptor = open(path_.c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC);
  const bool is_open = descriptor >= 0 && fstat(descriptor, &initial_status_) == 0;
  const size_t size = S_ISREG(initial_status_.st_mode) ? initial_status_.st_size : 0;
  void* const pages = size == 0 ? nullptr : mmap(nullptr, size, PROT_READ, MAP_SHARED, descriptor, 0);
  const std::error_code error(errno, std::generic_category());
  // A log may consist of more files than a process can keep open.
  if (descriptor >= 0) close(descriptor);
  if (!is_open) throw InputError(fmt::format("{}: {}; check the path", path_, error.message()));
  if (!S_ISREG(initial_status_.st_mode))
    throw InputError(fmt::format("{}: not a file; check the path", path_));
  if (pages == MAP_FAILED) throw std::system_error(error, path_);
  if (pages == nullptr) return;

  bytes_ = {static_cast<const char*>(pages), size};
  // The rest of the last page is readable, so AddressSanitizer must be told that it is out of bounds.
  ASAN_POISON_MEMORY_REGION(bytes_.data() + size, count_padding_bytes(bytes_));
  register_mapping();
  sample_hash_ = hash_samples();
}

MappedFile::~MappedFile() {
  if (bytes_.empty()) return;
  unregister_mapping();
  ASAN_UNPOISON_MEMORY_REGION(bytes_.data() + bytes_.size(), count_padding_bytes(bytes_));
  munmap(const_cast<char*>(bytes_.data()), bytes_.size());
}

void MappedFile::register_mapping() {
  const std::scoped_lock lock(mappings_mutex);
  active_mappings.push_back(this);
  struct sigaction action{};
  sigaction(SIGBUS, nullptr, &action);
  if (action.sa_sigaction == handle_bus_error) return;
  previous_bus_action = std::exchange(action, {});
  action.sa_sigaction = handle_bus_error;
  action.sa_flags = SA_SIGINFO | SA_ONSTACK;
  sigaction(SIGBUS, &action, nullptr);
}

void MappedFile::unregister_mapping() {
  const std::scoped_lock lock(mappings_mutex);
  std::erase(active_mappings, this);
  if (!active_mappings.empty()) return;
  // Keep a handler that the host program has installed in the meantime.
  struct sigaction action{};
  sigaction(SIGBUS, nullptr, &action);
  if (action.sa_sigaction == handle_bus_error) sigaction(SIGBUS, &previous_bus_action, nullptr);
}

void MappedFile::handle_bus_error(int signal, siginfo_t* info, void* context) {
  if (info->si_code == BUS_ADRERR) {
    const std::scoped_lock lock(mappings_mutex);
    for (MappedFile* const file : active_mappings) {
      char* const begin = const_cast<char*>(file->bytes_.data());
      const size_t size = file->bytes_.size();
      if (reinterpret_cast<std::uintptr_t>(info->si_addr) - reinterpret_cast<std::uintptr_t>(begin) >= size)
        continue;
      file->has_faulted_ = true;
      // The faulting instruction is retried, and reads a zero page.
      if (mmap(begin, size, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) != MAP_FAILED) return;
    }
  }
  forward_bus_error(signal, info, context);
}

/// Hashes 1 MiB of evenly spaced blocks, since a full hash would add a pass over a large file.
std::uint64_t MappedFile::hash_samples() const {
  constexpr size_t kSampleBytes = 16 << 10;
  constexpr size_t kSampleCount = 64;
  if (bytes_.size() <= kSampleCount * kSampleBytes) return XXH3_64bits(bytes_.data(), bytes_.size());
  std::uint64_t hash = 0;
  for (size_t index = 0; index < kSampleCount; ++index) {
    const size_t offset = (bytes_.size() - kSampleBytes) * index / (kSampleCount - 1);
    hash = XXH3_64bits_withSeed(bytes_.data() + offset, kSampleBytes, hash);
  }
  return hash;
}

/// Returns whether the file was modified without growing.
bool MappedFile::has_overwrite_metadata() const {
  struct stat status{};
  const struct stat& initial = initial_status_;
  if (stat(path_.c_str(), &status) != 0) return false;
  if (status.st_dev != initial.st_dev || status.st_ino != initial.st_ino) return false;
  if (status.st_size != initial.st_size) return status.st_size < initial.st_size;
  return status.st_mtim.tv_sec != initial.st_mtim.tv_sec || status.st_mtim.tv_nsec != initial.st_mtim.tv_nsec;
}

void MappedFile::check_no_fault() const {
  if (has_faulted_) throw_changed();
}

void MappedFile::check_unchanged() const {
  if (bytes_.empty()) return;
  if (hash_samples() != sample_hash_) throw_changed();
  check_no_fault();
  if (!has_overwrite_metadata()) return;
  // An append in progress has updated the modification time but not yet the size.
  constexpr std::chrono::milliseconds kAppendTimeout{200};
  std::this_thread::sleep_for(kAppendTimeout);
  if (has_overwrite_metadata() || hash_samples() != sample_hash_) throw_changed();
}

void MappedFile::throw_changed() const {
  throw InputError(fmt::format(
      "{}: the file was truncated or overwritten while it was being read; try again, or read a copy of it",
      path_));
}

void read_and_verify(const MappedFile* file, const std::function<void()>& read) {
  if (file == nullptr) return read();
  try {
    read();
  } catch (const std::exception&) {
    file->check_unchanged();
    throw;
  }
  file->check_unchanged();
}

}  // namespace tpgr
