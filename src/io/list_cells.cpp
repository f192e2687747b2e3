#include "io/list_cells.h"

#include <algorithm>
#include <map>
#include <ranges>
#include <set>

#include "dataset/cells.h"

namespace tpgr {
namespace {

bool is_quote(char byte) {
  return byte == '"' || byte == '\'';
}

/// Splits at each `delimiter` that is outside quotes and nested brackets.
std::vector<std::string_view> split_top_level(std::string_view text, char delimiter) {
  std::vector<std::string_view> elements;
  size_t begin = 0;
  size_t depth = 0;
  char open_quote = 0;
  for (size_t index = 0; index < text.size(); ++index) {
    const char byte = text[index];
    if (open_quote != 0) {
      if (byte == '\\') ++index;
      if (byte == open_quote) open_quote = 0;
    } else if (is_quote(byte) && (index == 0 || std::string_view(" ,:[{(").contains(text[index - 1]))) {
      open_quote = byte;
    } else if (std::string_view("[{(").contains(byte)) {
      ++depth;
    } else if (std::string_view("]})").contains(byte) && depth > 0) {
      --depth;
    } else if (byte == delimiter && depth == 0) {
      elements.push_back(trim(text.substr(begin, index - begin)));
      begin = index + 1;
    }
  }
  elements.push_back(trim(text.substr(begin)));
  std::erase(elements, "");
  return elements;
}

bool is_list_literal(std::string_view cell) {
  return is_bracketed(cell) || (cell.starts_with('(') && cell.ends_with(')') && cell.contains(','));
}

bool is_self_delimited(std::string_view cell) {
  return cell.starts_with(kElementPrefix) || is_list_literal(cell);
}

/// Statistics of a column's cells after splitting them at one delimiter.
struct SplitStatistics {
  size_t list_count = 0;  ///< Cells with several elements.
  bool do_lengths_vary = false;
  bool are_codes = true;  ///< All elements have digits and the same format, unlike the words of a title.
  /// Most elements occur at several positions, unlike the parts of "Shirt, blue".
  bool do_positions_vary = false;

  SplitStatistics(Cells cells, char delimiter) {
    std::set<size_t> lengths;
    std::map<std::string_view, std::set<size_t>> indices_by_element;
    for (const std::string_view cell : cells) {
      const std::vector<std::string_view> elements = split(cell, delimiter);
      list_count += static_cast<size_t>(elements.size() > 1);
      lengths.insert(elements.size());
      for (const auto [index, element] : std::views::enumerate(elements)) {
        indices_by_element[element].insert(index);
        const bool has_same_prefix_kind =
            has_digit(element.substr(0, 1)) == has_digit(elements[0].substr(0, 1));
        are_codes &=
            has_digit(element) && !element.contains(' ') && (has_same_prefix_kind || delimiter != ' ');
      }
    }
    do_lengths_vary = lengths.size() > 1;
    const size_t multi_position_count =
        std::ranges::count_if(indices_by_element, [](const auto& entry) { return entry.second.size() > 1; });
    do_positions_vary = 2 * multi_position_count > indices_by_element.size();
  }
};

}  // namespace

bool is_bracketed(std::string_view cell) {
  return (cell.starts_with('[') && cell.ends_with(']')) || (cell.starts_with('{') && cell.ends_with('}'));
}

std::vector<std::string_view> split_bracketed(std::string_view cell) {
  const std::string_view content = cell.substr(1, cell.size() - 2);
  std::vector<std::string_view> elements = split_top_level(content, ',');
  if (elements.size() == 1) {  // NumPy prints an array without commas.
    std::vector<std::string_view> spaced = split_top_level(content, ' ');
    if (std::ranges::all_of(spaced, [](auto element) { return is_quote(element[0]) || has_digit(element); }))
      elements = std::move(spaced);
  }
  for (std::string_view& element : elements) {
    if (element.size() >= 2 && is_quote(element[0]) && element.back() == element[0])
      element = element.substr(1, element.size() - 2);
  }
  return elements;
}

std::vector<std::string_view> split_list(std::string_view cell, char delimiter) {
  if (delimiter != kSelfDelimited) return split(cell, delimiter);
  if (is_list_literal(cell)) return split_bracketed(cell);
  if (cell.empty()) return {};
  std::vector<std::string_view> elements;
  for (const auto element : std::views::split(cell, kElementPrefix)) elements.emplace_back(element);
  if (cell[0] == kElementPrefix) elements.erase(elements.begin());
  return elements;
}

std::optional<char> find_list_delimiter(Cells cells, ListEvidence evidence) {
  if (2 * std::ranges::count_if(cells, is_self_delimited) > std::ssize(cells)) {
    // A GUID also has brackets, so without other evidence some cell must have several elements.
    const auto is_list = [](std::string_view cell) {
      return cell.starts_with(kElementPrefix) || split_list(cell, kSelfDelimited).size() > 1;
    };
    if (evidence != ListEvidence::kCellsOnly || std::ranges::any_of(cells, is_list)) return kSelfDelimited;
  }
  for (const char delimiter : {'|', ';', ',', ' '}) {
    const SplitStatistics parts(cells, delimiter);
    if (parts.list_count == 0) continue;
    const bool are_ids = parts.are_codes || delimiter == '|';
    if (evidence == ListEvidence::kDeclared || parts.do_positions_vary) return delimiter;
    if (evidence == ListEvidence::kName && are_ids) return delimiter;
    // Some titles have a comma, as in "Matrix, The", and most have spaces.
    const bool are_common = are_ids ? 5 * parts.list_count > cells.size()
                                    : delimiter != ' ' && 2 * parts.list_count > cells.size();
    if (evidence == ListEvidence::kCellsOnly && are_common && parts.do_lengths_vary) return delimiter;
  }
  return {};
}

}  // namespace tpgr
