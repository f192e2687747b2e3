#include "dataset/cell_escaping.h"

#include <boost/algorithm/string/replace.hpp>

#include "dataset/cells.h"

namespace tpgr {
namespace {

/// The prefix of the percent-encoded form, which is used for text with a NUL byte.
constexpr std::string_view kPercentPrefix = "'%";

bool is_formula(std::string_view text) {
  text.remove_prefix(std::min(text.size(), text.find_first_not_of(' ')));
  if (text.empty() || !std::string_view("=+-@\t\r\n").contains(text[0])) return false;
  const bool is_negative_number = text[0] == '-' &&
                                  text.find_first_not_of("0123456789.", 1) == std::string_view::npos &&
                                  parse_number(text);
  return !is_negative_number;
}

/// Returns true for a formula, and for text that `unescape_cell` would otherwise change.
bool needs_apostrophe(std::string_view text) {
  const size_t apostrophe_count = std::min(text.size(), text.find_first_not_of('\''));
  text.remove_prefix(apostrophe_count);
  return is_formula(text) || (apostrophe_count > 0 && text.starts_with('%'));
}

}  // namespace

std::optional<std::string> escape_cell(std::string_view text) {
  if (!text.contains('\0'))
    return needs_apostrophe(text) ? std::optional('\'' + std::string(text)) : std::nullopt;
  std::string cell(kPercentPrefix);
  for (const char& byte : text)
    cell += byte == '\0' ? "%00" : byte == '%' ? "%25" : std::string_view(&byte, 1);
  return cell;
}

std::optional<std::string> unescape_cell(std::string_view cell) {
  if (!cell.starts_with('\'')) return {};
  std::string text(cell.substr(1));
  if (cell.starts_with(kPercentPrefix)) {
    text.erase(0, 1);
    boost::algorithm::replace_all(text, "%00", std::string(1, '\0'));
    boost::algorithm::replace_all(text, "%25", "%");
  }
  return escape_cell(text) == cell ? std::optional(std::move(text)) : std::nullopt;
}

}  // namespace tpgr
