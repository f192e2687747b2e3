#pragma once

#include <memory>

namespace tpgr {

/// Returns zeroed memory aligned to a cache line. Large blocks use huge pages.
std::shared_ptr<void> allocate_zeroed(std::size_t bytes);

/// Throws InputError unless the process can allocate `bytes` more, by `read_available_memory`.
void require_memory(double bytes);

}  // namespace tpgr
