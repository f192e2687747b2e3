#include "dataset/id_table.h"

#include <fmt/core.h>
#define XXH_INLINE_ALL
#include <xxhash.h>

#include <array>
#include <bit>

#include "base/memory.h"
#include "dataset/limits.h"
#include "tpgr/error.h"

namespace tpgr {
namespace {

/// The number of ids whose slots `intern_missing` prefetches together.
constexpr size_t kBatchSize = 64;

std::uint32_t hash_id(std::string_view id) {
  return static_cast<std::uint32_t>(XXH3_64bits(id.data(), id.size()));
}

std::uint32_t get_slot_hash(std::uint64_t slot) {
  return slot >> 32;
}

/// Returns kNone for an empty slot.
std::uint32_t get_slot_index(std::uint64_t slot) {
  return static_cast<std::uint32_t>(slot) - 1;
}

/// Returns the first slot from `start` on that is empty or has `hash`.
size_t probe(const Array<std::uint64_t>& slots, size_t start, std::uint32_t hash) {
  const size_t mask = slots.size() - 1;
  size_t slot = start & mask;
  while (slots[slot] != 0 && get_slot_hash(slots[slot]) != hash) slot = (slot + 1) & mask;
  return slot;
}

void prefetch_slot(const Array<std::uint64_t>& slots, std::uint32_t hash) {
  if (!slots.empty()) __builtin_prefetch(&slots[hash & (slots.size() - 1)]);
}

}  // namespace

void TextList::push_back(std::string_view text) {
  bytes_.append(text);
  ends_.push_back(bytes_.size());
}

bool TextList::has_only_digits() const {
  unsigned char max_digit = 0;
  for (const char byte : bytes_) max_digit = std::max<unsigned char>(max_digit, byte - '0');
  return max_digit <= 9;
}

bool TextList::is_valid() const {
  return std::ranges::is_sorted(ends_) && (ends_.empty() ? 0 : ends_.back()) == bytes_.size();
}

size_t IdTable::find_slot(std::string_view id, std::uint32_t hash) const {
  size_t slot = probe(slots_, hash, hash);
  while (slots_[slot] != 0 && !are_ids_equal(ids_[get_slot_index(slots_[slot])], id))
    slot = probe(slots_, slot + 1, hash);
  return slot;
}

std::uint32_t IdTable::find(std::string_view id) const {
  return slots_.empty() ? kNone : get_slot_index(slots_[find_slot(id, hash_id(id))]);
}

std::uint32_t IdTable::intern(std::string_view id) {
  return intern(id, hash_id(id));
}

std::uint32_t IdTable::intern(std::string_view id, std::uint32_t hash) {
  if (slots_.empty()) grow_slots();
  const size_t slot = find_slot(id, hash);
  if (slots_[slot] != 0) return get_slot_index(slots_[slot]);
  if (size() == kMaxIds) throw InputError(fmt::format("more than {} distinct ids; split the data", kMaxIds));
  slots_.reserve(slots_.size());  // Copies the slots if they are borrowed from a read-only model file.
  ids_.push_back(id);
  slots_[slot] = std::uint64_t{hash} << 32 | size();
  if (2 * size() > slots_.size()) grow_slots();
  return size() - 1;
}

void IdTable::intern_integers(size_t count) {
  if (count > 0) require_memory(64.0 * count);  // Bytes per id for its text, offset and slots, during growth.
  for (size_t index = 0; index < count; ++index) intern(std::to_string(index));
}

void IdTable::grow_slots() {
  Array<std::uint64_t> grown(std::max<size_t>(16, 2 * slots_.size()));
  const size_t mask = grown.size() - 1;
  for (const std::uint64_t content : slots_) {
    if (content == 0) continue;
    size_t slot = get_slot_hash(content) & mask;
    while (grown[slot] != 0) slot = (slot + 1) & mask;
    grown[slot] = content;
  }
  slots_ = std::move(grown);
}

[[gnu::flatten]] void IdTable::find_all(std::span<const std::string_view> ids,
                                        std::span<std::uint32_t> indices) const {
  if (slots_.empty()) return std::fill(indices.begin(), indices.end(), kNone);
  // A software pipeline of four stages: hash, read the slot, read the offsets, compare the text. Each stage
  // prefetches for the next, and runs kPrefetchDistance ids ahead of it.
  constexpr size_t kPrefetchDistance = 16;
  const size_t count = ids.size();
  for (size_t step = 0; step < count + 3 * kPrefetchDistance; ++step) {
    if (step < count) prefetch_slot(slots_, indices[step] = hash_id(ids[step]));
    // While the pipeline fills, `position` wraps around and exceeds `count`.
    if (const size_t position = step - kPrefetchDistance; position < count) {
      indices[position] = get_slot_index(slots_[probe(slots_, indices[position], indices[position])]);
      if (const std::uint32_t index = indices[position]; index != kNone) {
        __builtin_prefetch(&ids_.ends_[index - (index > 0 ? 1 : 0)]);
        __builtin_prefetch(&ids_.ends_[index]);
      }
    }
    if (const size_t position = step - 2 * kPrefetchDistance;
        position < count && indices[position] != kNone) {
      const std::string_view text = ids_[indices[position]];
      __builtin_prefetch(text.data());
      __builtin_prefetch(text.data() + text.size());
    }
    if (const size_t position = step - 3 * kPrefetchDistance;
        position < count && indices[position] != kNone) {
      if (!are_ids_equal(ids_[indices[position]], ids[position])) indices[position] = find(ids[position]);
    }
  }
}

void IdTable::intern_missing(std::span<const std::string_view> ids, std::span<std::uint32_t> indices) {
  std::array<std::pair<size_t, std::uint32_t>, kBatchSize> batch;
  for (size_t next = 0; next < ids.size();) {
    size_t count = 0;
    for (; next < ids.size() && count < kBatchSize; ++next) {
      if (indices[next] != kNone) continue;
      batch[count] = {next, hash_id(ids[next])};
      prefetch_slot(slots_, batch[count++].second);
    }
    for (const auto& [position, hash] : std::span(batch).first(count))
      indices[position] = intern(ids[position], hash);
  }
}

bool IdTable::is_valid() const {
  if (slots_.empty()) return size() == 0;
  size_t used_count = 0;
  std::uint32_t max_index = 0;
  for (const std::uint64_t slot : slots_) {
    used_count += slot != 0;
    max_index = std::max(max_index, slot == 0 ? 0 : get_slot_index(slot));
  }
  return std::has_single_bit(slots_.size()) && 2 * used_count <= slots_.size() && used_count == size() &&
         max_index < size();
}

}  // namespace tpgr
