// Parsing and formatting of table cells. The parsers throw InputError without a location; the caller adds it.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "tpgr/error.h"

namespace tpgr {

using Cells = std::span<const std::string_view>;

/// An ambiguous or mistyped cell. Unlike a malformed row, it is never skipped.
class FatalCellError : public InputError {
 public:
  using InputError::InputError;
};

/// The other character separates thousands. With kUnknown, "1,234" is a FatalCellError.
enum class DecimalSeparator : std::uint8_t { kUnknown, kPoint, kComma };

DecimalSeparator detect_decimal_separator(Cells cells);

bool is_number(std::string_view cell);
bool has_digit(std::string_view cell);
/// Parses true, false, yes or no, case-insensitively.
std::optional<bool> parse_boolean(std::string_view cell);
bool is_boolean(std::string_view cell);
bool is_majority(Cells cells, bool (*predicate)(std::string_view));
/// Matches NULL, NA and similar markers of a missing value, case-insensitively.
bool is_null_literal(std::string_view cell);
/// Returns whether a cell of a matrix or of a padded list has no value.
bool is_absent_cell(std::string_view cell);
/// A case-sensitive `is_null_literal` for user ids, where a marker would merge all guests into one user.
bool is_null_user_literal(std::string_view id);
/// Runs for every row, so it rules out most ids by their first byte.
inline bool is_null_user(std::string_view id) {
  if (id.empty()) return true;
  const char first = id[0];
  const bool may_be_literal = (first | 0x20) == 'n' || first < '0' || first == '<' || first == '\\' ||
                              (first == 'u' && id.back() == 'd');
  return may_be_literal && is_null_user_literal(id);
}

/// Parses a finite number, or a boolean as 0 or 1. `column_name` is for error messages.
float parse_value(std::string_view cell, DecimalSeparator decimal, std::string_view column_name);
/// Throws InputError if `cell` is empty or longer than kMaxIdBytes. `id_kind` is "user", "item" or similar.
void check_id(std::string_view cell, std::string_view id_kind);
/// Returns whether `id` is a signed or unsigned 64-bit integer in canonical form, unlike 007 or +7.
bool is_integer_id(std::string_view id);

/// Parses all of `text` as a finite number.
std::optional<double> parse_number(std::string_view text);
/// Also accepts thousands separators.
std::optional<double> parse_localized_number(std::string_view cell, DecimalSeparator decimal);
std::string to_lower(std::string_view text);
/// Removes leading and trailing spaces.
std::string_view trim(std::string_view text);
/// Also removes tabs and line breaks.
std::string_view trim_whitespace(std::string_view text);
/// Returns the trimmed, non-empty parts of `text`.
std::vector<std::string_view> split(std::string_view text, char delimiter);
std::string escape_control_bytes(std::string_view text);
/// Quotes, escapes and truncates `cell` for an error message.
std::string quote_excerpt(std::string_view cell);

}  // namespace tpgr
