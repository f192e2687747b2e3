// The raw attributes of users and contexts of requests. Most rows repeat a few combinations of values, so
// each combination is stored once, as a tuple: its values in key order, each followed by a NUL byte.
#pragma once

#include <string>
#include <vector>

#include "dataset/id_table.h"
#include "tpgr/request.h"

namespace tpgr {

/// Appends the next value to `tuple`. A value over kMaxContextValueBytes becomes empty, which means missing.
void append_context_value(std::string& tuple, std::string_view value);
/// Returns the value at `key_index`, which is empty if it is missing.
std::string_view get_context_value(std::string_view tuple, size_t key_index);

struct ContextTable {
  std::vector<std::string> keys;
  IdTable tuples;
  Array<std::uint32_t> tuple_indices;  ///< Per row: an index into `tuples`, or kNone. Empty without keys.

  /// Returns an empty string if every value is missing.
  std::string_view get_tuple(size_t row) const {
    return keys.empty() || tuple_indices[row] == kNone ? "" : tuples[tuple_indices[row]];
  }
  /// Adds the row's values for the keys that `context` lacks.
  void add_to_context(size_t row, Context& context) const;
  /// For checkpoint fingerprints. It cannot be read back.
  static void serialize(const ContextTable& self, auto& archive) {
    for (size_t index = 0; const std::string& key : self.keys) archive("key" + std::to_string(index++), key);
    archive("tuples", self.tuples);
    archive("tuple_indices", self.tuple_indices);
  }
};

/// The contexts of a Dataset's interactions.
struct DatasetContexts {
  const ContextTable& by_user;
  const ContextTable& by_entry;  ///< One row per entry of `Dataset::interactions`.

  bool empty() const { return by_user.keys.empty() && by_entry.keys.empty(); }
  Context get_context(UserId user, size_t entry) const;
};

}  // namespace tpgr
