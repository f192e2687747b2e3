#include "io/schema/column_option.h"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <cmath>
#include <ranges>

namespace tpgr {
namespace {

/// Returns the column's name, or its number if a shell or `ColumnOption::parse` would alter the name.
std::string get_column_reference(const Table& table, size_t column) {
  if (column == kNone) return "none";
  std::string name = table.get_column_name(column);
  const auto is_plain = [](unsigned char byte) {
    return std::isalnum(byte) != 0 || byte == '_' || byte == '-';
  };
  if (std::ranges::all_of(name, is_plain) && resolve_column(table, name) == column) return name;
  return std::to_string(column + 1);
}

}  // namespace

std::map<size_t, std::string_view> parse_column_assignments(
    std::string_view option_name, std::string_view text, std::span<const std::string_view> keys,
    const std::map<std::string_view, std::string_view>& aliases, bool allows_positional) {
  std::map<size_t, std::string_view> columns;
  for (const std::string_view part : split(text, ',')) {
    size_t index = allows_positional ? columns.size() : keys.size();
    const size_t equals = part.find('=');
    if (equals != std::string_view::npos) {
      const std::string_view key = trim(part.substr(0, equals));
      index = std::ranges::find(keys, aliases.contains(key) ? aliases.at(key) : key) - keys.begin();
    }
    if (index >= keys.size() || !columns.emplace(index, trim(part.substr(equals + 1))).second) {
      throw InputError(
          fmt::format("{}: cannot use {}; write it as {}=NAME, with a number or `none` for any NAME",
                      format_option(option_name), quote_excerpt(part), fmt::join(keys, "=NAME,")));
    }
  }
  return columns;
}

std::map<Role, std::string_view> ColumnOption::parse(std::string_view text) const {
  const std::vector key_names(std::from_range, keys | std::views::transform(&ColumnKey::name));
  std::map<Role, std::string_view> columns;
  for (const auto& [index, column] :
       parse_column_assignments(name, text, key_names, {{"rating", "value"}}, true))
    columns.emplace(keys[index].role, column);
  return columns;
}

std::string ColumnOption::format(const Table& table, const std::map<Role, size_t>& columns) const {
  std::vector<std::string> parts;
  for (const auto& [role, key] : keys) {
    if (columns.contains(role))
      parts.push_back(fmt::format("{}={}", key, get_column_reference(table, columns.at(role))));
  }
  return fmt::format("{}", fmt::join(parts, ","));
}

std::string_view ColumnOption::get_key(Role role) const {
  return std::ranges::find(keys, role, &ColumnKey::role)->name;
}

std::string join_options(std::span<const std::string> options) {
  return fmt::format("{}", fmt::join(options, options[0].starts_with('-') ? " " : ", "));
}

size_t find_name(Cells names, std::string_view name) {
  const std::string expected = to_lower(name);
  const auto is_expected = [&](std::string_view cell) {
    return to_lower(cell) == expected || to_lower(strip_type_suffix(cell)) == expected;
  };
  const auto found = std::ranges::find_if(names, is_expected);
  return found == names.end() ? kNone : found - names.begin();
}

size_t resolve_column(const Table& table, std::string_view name) {
  if (const size_t column = find_name(table.header(), name); column != kNone) return column;
  const double number = parse_number(name).value_or(0);
  const bool is_whole = number == std::floor(number) && !name.contains('.');
  return is_whole && number >= 1 && number <= table.width() ? static_cast<size_t>(number) - 1 : kNone;
}

std::string format_column_names(const Table& table, std::span<const size_t> columns) {
  constexpr size_t kMaxNames = 12;
  std::vector<std::string> names;
  for (const size_t column : columns.first(std::min(columns.size(), kMaxNames)))
    names.push_back(quote_excerpt(table.get_column_name(column)));
  return fmt::format("{}{}", fmt::join(names, ", "), columns.size() > kMaxNames ? ", ..." : "");
}

}  // namespace tpgr
