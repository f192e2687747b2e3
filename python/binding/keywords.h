// Keyword arguments, derived from each struct's `for_each_option`. Dashes in a name become underscores.
#pragma once

#include <algorithm>
#include <cstdint>

#include "texts.h"
#include "tpgr/option.h"

namespace tpgr::python {

inline std::string to_keyword(const Option& option) {
  std::string keyword(option.name);
  std::ranges::replace(keyword, '-', '_');
  return keyword;
}

/// These throw a TypeError that names the keyword.
void read_keyword(const std::string& keyword, nb::handle object, bool& value);
void read_keyword(const std::string& keyword, nb::handle object, std::int64_t& value);
void read_keyword(const std::string& keyword, nb::handle object, double& value);
void read_keyword(const std::string& keyword, nb::handle object, std::string& value);
void read_keyword(const std::string& keyword, nb::handle object, Source& value);

/// Accepts a single value as a list of one.
template <class Value>
void read_keyword(const std::string& keyword, nb::handle object, std::vector<Value>& values) {
  values.clear();
  if (nb::isinstance<nb::str>(object) || !nb::hasattr(object, "__iter__"))
    return read_keyword(keyword, object, values.emplace_back());
  for (const nb::handle element : object) read_keyword(keyword, element, values.emplace_back());
}

void reject_unknown_keywords(const nb::dict& keywords, const std::vector<std::string>& known);

/// Sets the fields of `options` from `keywords`. None keeps the default. An unknown keyword is a TypeError,
/// and a value out of range is an InputError.
template <class... Options>
void set_options(const nb::dict& keywords, Options&... options) {
  std::vector<std::string> known;
  const auto set = [&](const Option& option, auto& value) {
    const std::string& keyword = known.emplace_back(to_keyword(option));
    if (!keywords.contains(keyword.c_str())) return;
    const nb::object object = keywords[keyword.c_str()];
    if (!object.is_none()) read_keyword(keyword, object, value);
    if constexpr (requires { option.check(value); }) option.check(value);
  };
  (Options::for_each_option(options, set), ...);
  reject_unknown_keywords(keywords, known);
}

template <class Value>
constexpr const char* kKind = "source";
template <>
inline constexpr const char* kKind<bool> = "bool";
template <>
inline constexpr const char* kKind<std::int64_t> = "int";
template <>
inline constexpr const char* kKind<double> = "float";
template <>
inline constexpr const char* kKind<std::string> = "str";
template <>
inline constexpr const char* kKind<std::vector<double>> = "floats";
template <>
inline constexpr const char* kKind<std::vector<std::string>> = "strs";

/// Returns (keyword, kind, default, choices, help) per option, from which tpgr._options builds docstrings.
template <class Options>
nb::list describe_options() {
  nb::list rows;
  const Options defaults;
  Options::for_each_option(defaults, [&]<class Value>(const Option& option, const Value& value) {
    nb::object default_value = nb::none();
    if constexpr (std::is_arithmetic_v<Value>) default_value = nb::cast(value);
    if constexpr (std::is_same_v<Value, std::string>) {
      if (!value.empty()) default_value = to_text(value);
    }
    rows.append(nb::make_tuple(to_text(to_keyword(option)), kKind<Value>, default_value,
                               to_text(option.choices), to_text(option.help)));
  });
  return rows;
}

}  // namespace tpgr::python
