// Most requests find their stream unchanged since the previous request. The database has a single writer, so
// an in-memory cache can confirm that, which saves a query for both the read and the append.
#pragma once

#include <mutex>

#include "store/journal.h"

namespace tpgr {

struct StreamHead {
  StreamVersion version;
  std::int64_t oldest_time = 0;  ///< Of the oldest record. The head is stale once `expired_to` reaches it.
};

/// A direct-mapped cache of kSlotCount stream heads. A collision evicts the old entry. Thread-safe.
class StreamHeadCache {
 public:
  std::optional<StreamHead> find(std::string_view stream, std::int64_t expired_to) const {
    const Slot& slot = slots_[get_slot_index(stream)];
    const std::scoped_lock lock(mutex_);
    if (slot.head.oldest_time <= expired_to || slot.stream != stream) return std::nullopt;
    return slot.head;
  }

  void put(std::string_view stream, const StreamHead& head) {
    if (stream.size() > kMaxNameBytes) return;
    Slot& slot = slots_[get_slot_index(stream)];
    const std::scoped_lock lock(mutex_);
    slot.stream = stream;
    slot.head = head;
  }

  void invalidate(std::string_view stream) { put(stream, {}); }

 private:
  static constexpr std::size_t kSlotCount = 1 << 15;
  static constexpr std::size_t kMaxNameBytes = 256;

  struct Slot {
    std::string stream;
    StreamHead head;
  };

  static std::size_t get_slot_index(std::string_view stream) {
    return std::hash<std::string_view>()(stream) % kSlotCount;
  }

  mutable std::mutex mutex_;
  std::vector<Slot> slots_{kSlotCount};
};

}  // namespace tpgr
