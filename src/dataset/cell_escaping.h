// Reversible escaping for CSV output, which prevents formula injection in spreadsheets and removes NUL
// bytes. docs/commands.md specifies it.
#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace tpgr {

/// Returns nullopt if `text` needs no escaping.
std::optional<std::string> escape_cell(std::string_view text);
/// Inverts `escape_cell`. Returns nullopt if `cell` is not one of its results.
std::optional<std::string> unescape_cell(std::string_view cell);

}  // namespace tpgr
