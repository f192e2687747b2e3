// Cells that hold several values, such as `11 12 13`, `a|b` or `['a', 'b']`.
#pragma once

#include <optional>
#include <vector>

#include "dataset/cells.h"
#include "dataset/id_table.h"

namespace tpgr {

/// Precedes each element when a list from JSON or Python is stored in a log's cell.
inline constexpr char kElementPrefix = '\x1f';
/// A pseudo-delimiter for list literals and for cells with kElementPrefix.
inline constexpr char kSelfDelimited = '[';

/// Returns whether `cell` is enclosed in square or curly brackets.
bool is_bracketed(std::string_view cell);
/// Returns the elements of a list literal, without their quotes. A nested list or object is one element.
std::vector<std::string_view> split_bracketed(std::string_view cell);

/// Prior evidence that a column holds lists. With stronger evidence, fewer cells need to look like lists.
enum class ListEvidence : std::uint8_t { kCellsOnly, kName, kDeclared };

/// Returns the delimiter of the lists of ids that the cells hold, or nullopt if they hold single values.
std::optional<char> find_list_delimiter(Cells cells, ListEvidence evidence);
/// Returns the elements of a cell. Only a self-delimited list keeps empty ones.
std::vector<std::string_view> split_list(std::string_view cell, char delimiter);

/// The syntax of a multi-valued attribute. `|` separates values in every format.
enum class ListFormat : std::uint8_t { kPipe, kSpace, kComma, kSemicolon, kBrackets };

/// Infers the format of the attribute `key` from its whole column, because one cell does not show whether
/// "Doe, Jane" is one value or two.
ListFormat detect_list_format(std::string_view key, const TextList& cells);

/// Returns the values in `cell`. For an inferred format they include the unsplit cell, so that a filter on it
/// still matches if the inference was wrong.
std::vector<std::string_view> split_attribute_cell(std::string_view cell, ListFormat format);

}  // namespace tpgr
