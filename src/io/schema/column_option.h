// Parses and formats the `columns` and `item_columns` options.
#pragma once

#include <map>
#include <span>
#include <string>
#include <string_view>

#include "io/schema/column_names.h"
#include "io/tables/table.h"
#include "tpgr/option.h"

namespace tpgr {

struct ColumnKey {
  Role role;
  std::string_view name;
};

/// Parses KEY=COLUMN,KEY=COLUMN, and returns the columns by index into `keys`. `aliases` maps other spellings
/// to keys. With `allows_positional`, omitted keys follow the order of `keys`. Throws InputError.
std::map<size_t, std::string_view> parse_column_assignments(
    std::string_view option_name, std::string_view text, std::span<const std::string_view> keys,
    const std::map<std::string_view, std::string_view>& aliases, bool allows_positional);

/// An option whose keys are column roles.
struct ColumnOption {
  std::string_view name;  ///< As `format_option` takes it.
  std::span<const ColumnKey> keys;

  /// Returns the unresolved column of each role. Throws InputError.
  std::map<Role, std::string_view> parse(std::string_view text) const;
  /// Returns the option's value, which needs no shell quoting. A column of kNone is written as `none`.
  std::string format(const Table& table, const std::map<Role, size_t>& columns) const;
  std::string_view get_key(Role role) const;
};

/// Joins results of `format_option` so that they can be pasted into a command line or a call.
std::string join_options(std::span<const std::string> options);

/// Returns the index of `name`, or kNone. Ignores letter case and type suffixes.
size_t find_name(Cells names, std::string_view name);

/// Resolves a column name or a 1-based column number. Returns kNone if there is no such column.
size_t resolve_column(const Table& table, std::string_view name);

/// Returns the quoted names of the first few `columns`.
std::string format_column_names(const Table& table, std::span<const size_t> columns);

}  // namespace tpgr
