#include "dataset/cells.h"

#include <fast_float/fast_float.h>
#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>

#include "dataset/limits.h"
#include "tpgr/option.h"

namespace tpgr {
namespace {

constexpr size_t kNotFound = std::string_view::npos;

/// Returns whether `separator` divides `text` into groups of three digits.
bool has_digit_groups(std::string_view text, char separator) {
  if (text.starts_with('-')) text.remove_prefix(1);
  const size_t first = text.find(separator);
  if (first == 0 || first > 3 || text[0] == '0' || (text.size() - first) % 4 != 0) return false;
  for (size_t index = first; index < text.size(); ++index) {
    if ((text[index] == separator) != ((index - first) % 4 == 0)) return false;
  }
  return true;
}

}  // namespace

std::optional<double> parse_number(std::string_view text) {
  if (text.starts_with('+')) text.remove_prefix(1);
  double number = 0;
  const auto [end, error] = fast_float::from_chars(text.data(), text.data() + text.size(), number);
  if (error != std::errc() || end != text.data() + text.size() || !std::isfinite(number)) return {};
  return number;
}

std::optional<double> parse_localized_number(std::string_view cell, DecimalSeparator decimal) {
  const char separator = decimal == DecimalSeparator::kComma ? ',' : '.';
  const char group_separator = decimal == DecimalSeparator::kComma ? '.' : ',';
  if (separator == '.' && cell.find(group_separator) == kNotFound) return parse_number(cell);
  if (cell.find(group_separator) != kNotFound &&
      !has_digit_groups(cell.substr(0, cell.find(separator)), group_separator))
    return {};
  std::string plain(cell);
  std::erase(plain, group_separator);
  std::ranges::replace(plain, separator, '.');
  return parse_number(plain);
}

DecimalSeparator detect_decimal_separator(Cells cells) {
  bool has_points = false;
  bool has_hundreds = false;
  for (const std::string_view cell : cells) {
    const auto with_point = parse_localized_number(cell, DecimalSeparator::kPoint);
    const auto with_comma = parse_localized_number(cell, DecimalSeparator::kComma);
    if (with_point.has_value() != with_comma.has_value())
      return with_point ? DecimalSeparator::kPoint : DecimalSeparator::kComma;
    has_points |= has_digit_groups(cell, '.');
    has_hundreds |= with_point == with_comma && with_point >= 100;
  }
  // A column with thousands separators would also have integers from 100 to 999.
  return has_points && !has_hundreds ? DecimalSeparator::kPoint : DecimalSeparator::kUnknown;
}

bool is_number(std::string_view cell) {
  return parse_localized_number(cell, DecimalSeparator::kPoint) ||
         parse_localized_number(cell, DecimalSeparator::kComma);
}

bool has_digit(std::string_view cell) {
  return cell.find_first_of("0123456789") != kNotFound;
}

std::optional<bool> parse_boolean(std::string_view cell) {
  const std::string word = to_lower(cell);
  if (word == "true" || word == "yes") return true;
  return word == "false" || word == "no" ? std::optional(false) : std::nullopt;
}

bool is_boolean(std::string_view cell) {
  return parse_boolean(cell).has_value();
}

bool is_majority(Cells cells, bool (*predicate)(std::string_view)) {
  return 2 * static_cast<size_t>(std::ranges::count_if(cells, predicate)) > cells.size();
}

bool is_null_literal(std::string_view cell) {
  constexpr std::array<std::string_view, 7> kLiterals{"na", "n/a", "#n/a", "nan", "null", "none", "\\n"};
  return std::ranges::contains(kLiterals, to_lower(cell));
}

bool is_absent_cell(std::string_view cell) {
  return cell == "?" || is_null_user(cell);
}

bool is_null_user_literal(std::string_view id) {
  // Case-sensitive, because `Na` and `Nan` are personal names.
  constexpr std::array<std::string_view, 13> kLiterals{"NA",  "N/A",       "n/a",      "#N/A", "<NA>",
                                                       "NaN", "nan",       "NULL",     "null", "None",
                                                       "\\N", "undefined", "(not set)"};
  return std::ranges::contains(kLiterals, id);
}

float parse_value(std::string_view cell, DecimalSeparator decimal, std::string_view column_name) {
  // Fast path for ratings such as 4 or 4.5.
  const auto has_digit_at = [&](size_t index) { return cell[index] >= '0' && cell[index] <= '9'; };
  if (cell.size() == 1 && has_digit_at(0)) return cell[0] - '0';
  if (cell.size() == 3 && cell[1] == (decimal == DecimalSeparator::kComma ? ',' : '.') && has_digit_at(0) &&
      has_digit_at(2))
    return static_cast<float>(10 * (cell[0] - '0') + (cell[2] - '0')) / 10;
  auto number = parse_localized_number(
      cell, decimal == DecimalSeparator::kUnknown ? DecimalSeparator::kPoint : decimal);
  if (decimal == DecimalSeparator::kUnknown && cell.find_first_of(",.") != kNotFound) {
    const auto with_comma = parse_localized_number(cell, DecimalSeparator::kComma);
    if (number && with_comma) {
      throw FatalCellError(fmt::format("{} {} may have a decimal or a thousands separator; pass {} or {}",
                                       column_name, quote_excerpt(cell), format_option("decimal", "point"),
                                       format_option("decimal", "comma")));
    }
    if (with_comma) number = with_comma;
  }
  if (!number) {
    if (const std::optional<bool> boolean = parse_boolean(cell)) return *boolean ? 1 : 0;
    throw InputError(fmt::format("{} {} is not a number", column_name, quote_excerpt(cell)));
  }
  if (std::abs(*number) > kMaxValue)
    throw InputError(fmt::format("{} {} is too large", column_name, quote_excerpt(cell)));
  return static_cast<float>(*number);
}

void check_id(std::string_view cell, std::string_view id_kind) {
  if (cell.empty()) throw InputError(fmt::format("the {} id is missing", id_kind));
  if (cell.size() > kMaxIdBytes)
    throw InputError(
        fmt::format("{} id {} is longer than {} bytes", id_kind, quote_excerpt(cell), kMaxIdBytes));
}

bool is_integer_id(std::string_view id) {
  const bool is_negative = id.starts_with('-');
  if (id.substr(is_negative ? 1 : 0).starts_with('0')) return id == "0";
  const auto fits = [&](auto number) {
    const auto [end, error] = std::from_chars(id.data(), id.data() + id.size(), number);
    return error == std::errc() && end == id.data() + id.size();
  };
  return is_negative ? fits(std::int64_t{}) : fits(std::uint64_t{});
}

std::string to_lower(std::string_view text) {
  std::string lower(text);
  for (char& byte : lower) byte += byte >= 'A' && byte <= 'Z' ? 'a' - 'A' : 0;
  return lower;
}

std::string_view trim(std::string_view text) {
  text.remove_prefix(std::min(text.size(), text.find_first_not_of(' ')));
  return text.substr(0, text.find_last_not_of(' ') + 1);
}

std::string_view trim_whitespace(std::string_view text) {
  constexpr std::string_view kWhitespace = " \t\r\n";
  text.remove_prefix(std::min(text.size(), text.find_first_not_of(kWhitespace)));
  return text.substr(0, text.find_last_not_of(kWhitespace) + 1);
}

std::vector<std::string_view> split(std::string_view text, char delimiter) {
  std::vector<std::string_view> parts;
  for (size_t begin = 0, end = 0; begin < text.size(); begin = end + 1) {
    end = std::min(text.size(), text.find(delimiter, begin));
    if (const auto part = trim(text.substr(begin, end - begin)); !part.empty()) parts.push_back(part);
  }
  return parts;
}

std::string escape_control_bytes(std::string_view text) {
  std::string escaped;
  for (const char byte : text) {
    const bool is_control = (byte >= 0 && byte < ' ' && byte != '\t') || byte == 0x7F;
    escaped += is_control ? fmt::format("\\x{:02x}", int{byte}) : std::string(1, byte);
  }
  return escaped;
}

std::string quote_excerpt(std::string_view cell) {
  auto size = std::min<size_t>({cell.size(), cell.find_first_of("\r\n"), 40});
  while (size < cell.size() && (cell[size] & 0xC0) == 0x80) ++size;  // Do not split a UTF-8 sequence.
  return fmt::format("\"{}{}\"", escape_control_bytes(cell.substr(0, size)), size < cell.size() ? "..." : "");
}

}  // namespace tpgr
