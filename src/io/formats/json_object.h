// Tokenizes one JSON object lazily: numbers keep their original text, and unused strings are never unescaped.
#pragma once

#include <cstdint>
#include <forward_list>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/types.h"

namespace tpgr {

class JsonObject {
 public:
  enum class Kind : std::uint8_t { kScalar, kList, kObject };

  struct Field {
    std::string_view key;  ///< Valid until this thread parses another object.
    Kind kind = Kind::kScalar;
    size_t first = 0;
    size_t count = 0;
  };

  /// Throws InputError, without a location, unless `text` is one object. With `flattens`, nested members
  /// become fields such as `user.id`, and the members of a list of objects become parallel lists.
  void parse(std::string_view text, bool flattens);
  std::span<const Field> fields() const { return fields_; }
  /// Returns the field's scalar, or the scalars of its flattened list, as views of the parsed text.
  std::span<const std::string_view> tokens(const Field& field) const {
    return std::span(tokens_).subspan(field.first, field.count);
  }

 private:
  std::vector<Field> fields_;
  std::vector<std::string_view> tokens_;
  std::forward_list<std::string> nested_keys_;
};

/// Returns the token's cell text, which is empty for null and NaN. `storage` owns unescaped strings. Throws
/// InputError without a location.
std::string_view decode_json_token(std::string_view token, std::forward_list<std::string>& storage);

}  // namespace tpgr
