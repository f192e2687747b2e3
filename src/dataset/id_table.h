#pragma once

#include <cstdint>
#include <cstring>
#include <span>
#include <string_view>

#include "base/array.h"
#include "base/types.h"

namespace tpgr {

/// Equivalent to `==`, but inlined as two overlapping word comparisons for ids of 4 to 16 bytes.
[[gnu::always_inline]] inline bool are_ids_equal(std::string_view left, std::string_view right) {
  const size_t size = left.size();
  if (size != right.size()) return false;
  const auto are_ends_equal = [&](auto word) {
    const auto is_equal_at = [&](size_t offset) {
      return std::memcmp(left.data() + offset, right.data() + offset, sizeof word) == 0;
    };
    return is_equal_at(0) && is_equal_at(size - sizeof word);
  };
  if (size >= 8 && size <= 16) return are_ends_equal(std::uint64_t{});
  return size >= 4 && size < 8 ? are_ends_equal(std::uint32_t{}) : left == right;
}

/// A list of strings, stored as concatenated bytes and end offsets.
class TextList {
 public:
  size_t size() const { return ends_.size(); }
  std::string_view operator[](size_t index) const {
    const std::uint64_t begin = index == 0 ? 0 : ends_[index - 1];
    return {bytes_.data() + begin, ends_[index] - begin};
  }
  bool has_text() const { return !bytes_.empty(); }
  bool has_only_digits() const;
  void push_back(std::string_view text);

  static void serialize(auto& self, auto& archive) {
    archive("bytes", self.bytes_);
    archive("ends", self.ends_);
  }
  bool is_valid() const;

 private:
  friend class IdTable;  // To prefetch.

  Array<char> bytes_;
  Array<std::uint64_t> ends_;
};

/// Interns string ids as consecutive indices, in order of first appearance. The hash table is serialized too,
/// so loading does not rehash.
class IdTable {
 public:
  size_t size() const { return ids_.size(); }
  std::string_view operator[](size_t index) const { return ids_[index]; }
  const TextList& texts() const { return ids_; }
  /// Returns the index of `id`, or kNone.
  std::uint32_t find(std::string_view id) const;
  /// Returns the index of `id`, and adds it if it is new.
  std::uint32_t intern(std::string_view id);

  /// Interns the ids "0", "1", ... up to `count - 1`.
  void intern_integers(size_t count);

  /// Calls `find` for each id. Prefetching makes it several times faster on a large table.
  void find_all(std::span<const std::string_view> ids, std::span<std::uint32_t> indices) const;
  /// Interns, in order, each id whose element of `indices` is kNone, and stores its index there.
  void intern_missing(std::span<const std::string_view> ids, std::span<std::uint32_t> indices);

  static void serialize(auto& self, auto& archive) {
    archive("texts", self.ids_);
    archive("index", self.slots_);
  }
  bool is_valid() const;

 private:
  /// Returns the slot that holds `id`, or the empty slot where it would be inserted.
  size_t find_slot(std::string_view id, std::uint32_t hash) const;
  std::uint32_t intern(std::string_view id, std::uint32_t hash);
  void grow_slots();

  TextList ids_;
  /// Linear probing, at most half full. A slot is 0 if empty, and otherwise hash << 32 | (index + 1).
  Array<std::uint64_t> slots_;
};

}  // namespace tpgr
