#include "tpgr/option.h"

#include <fmt/format.h>

#include <algorithm>
#include <atomic>
#include <boost/algorithm/string/replace.hpp>
#include <cmath>

#include "tpgr/error.h"

namespace tpgr {
namespace {

std::atomic option_syntax = OptionSyntax::kKeyword;

std::string to_keyword(std::string_view name) {
  return boost::replace_all_copy(std::string(name), "-", "_");
}

std::string quote_for_shell(std::string_view text) {
  const auto is_safe = [](unsigned char byte) {
    return std::isalnum(byte) != 0 || std::string_view("%+,-./:=@_").contains(static_cast<char>(byte));
  };
  if (!text.empty() && std::ranges::all_of(text, is_safe)) return std::string(text);
  return fmt::format("'{}'", boost::replace_all_copy(std::string(text), "'", R"('\'')"));
}

}  // namespace

void Option::check(double value) const {
  if (value >= low && value <= high) return;
  const std::string range =
      std::isinf(high) ? fmt::format("of at least {}", low) : fmt::format("from {} to {}", low, high);
  throw InputError(fmt::format("{} is {}; give a number {}", format_option(name), value, range));
}

void Option::check(std::string_view value) const {
  if (choices.empty()) return;
  if (!value.contains('|') && fmt::format("|{}|", choices).contains(fmt::format("|{}|", value))) return;
  throw InputError(fmt::format("{} is {:?}; give one of {}", format_option(name), value, choices));
}

void set_option_syntax(OptionSyntax syntax) {
  option_syntax = syntax;
}

std::string format_option(std::string_view name) {
  if (option_syntax == OptionSyntax::kKeyword) return fmt::format("`{}`", to_keyword(name));
  return fmt::format("{}{}", name.size() == 1 ? "-" : "--", name);
}

std::string format_switch(std::string_view name) {
  return option_syntax == OptionSyntax::kKeyword ? to_keyword(name) + "=True" : format_option(name);
}

std::string format_option(std::string_view name, std::string_view value) {
  if (option_syntax == OptionSyntax::kCommandLine)
    return fmt::format("{} {}", format_option(name), quote_for_shell(value));
  const bool is_number = !value.empty() && value.find_first_not_of("-.0123456789") == std::string_view::npos;
  return is_number ? fmt::format("{}={}", to_keyword(name), value)
                   : fmt::format("{}={:?}", to_keyword(name), value);
}

}  // namespace tpgr
