#include "base/memory.h"

#include <fmt/core.h>
#include <sys/mman.h>

#include <cstring>

#include "base/resource_limits.h"
#include "tpgr/error.h"

namespace tpgr {

std::shared_ptr<void> allocate_zeroed(std::size_t bytes) {
  constexpr std::size_t kHugePage = 2 << 20;
  constexpr std::align_val_t kCacheLine{64};
  if (bytes < kHugePage) {
    return {std::memset(operator new(bytes, kCacheLine), 0, bytes),
            [](void* block) { operator delete(block, kCacheLine); }};
  }
  void* pages = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (pages == MAP_FAILED) throw std::bad_alloc();
  // Large arrays are read at random, where TLB misses would cost as much as the cache misses.
  madvise(pages, bytes, MADV_HUGEPAGE);
  return {pages, [bytes](void* block) { munmap(block, bytes); }};
}

void require_memory(double bytes) {
  constexpr double kMiB = 1 << 20;
  const double needed = bytes + 64 * kMiB;  // Allows for thread stacks and scratch buffers.
  if (const double available = read_available_memory(); needed > available) {
    throw InputError(
        fmt::format("this job needs about {:.0f} MiB of memory and {:.0f} MiB is available; free some, use a "
                    "larger machine, or leave out the rarest items",
                    needed / kMiB, available / kMiB));
  }
}

}  // namespace tpgr
