#include <fmt/ranges.h>
#include <toml++/toml.h>

#include <sstream>

#include "base/files.h"
#include "experiment/settings.h"
#include "tpgr/error.h"

namespace tpgr {
namespace {

/// Also bounds the nesting depth of dotted keys, which the parser handles recursively.
constexpr size_t kMaxConfigBytes = 16 << 10;

template <class Value>
constexpr std::string_view kTomlTypeName = std::is_same_v<Value, bool>          ? "true or false"
                                           : std::is_same_v<Value, std::string> ? "a quoted string"
                                           : std::is_same_v<Value, double>      ? "a number"
                                                                                : "an integer";

template <class Value>
void parse_toml_value(const Option& option, const toml::node& node, Value& value) {
  const std::optional<Value> parsed =
      std::is_same_v<Value, double> && node.is_integer() ? node.value<Value>() : node.value_exact<Value>();
  if (!parsed)
    throw InputError(fmt::format("{} has the wrong type; expected {}", option.name, kTomlTypeName<Value>));
  value = *parsed;
}

void parse_toml_value(const Option& option, const toml::node& node, Source& source) {
  std::string path;
  parse_toml_value(option, node, path);
  source = path;
}

/// A scalar is read as a list of one value.
template <class Value>
void parse_toml_value(const Option& option, const toml::node& node, std::vector<Value>& values) {
  values.clear();
  if (!node.is_array()) return parse_toml_value(option, node, values.emplace_back());
  for (const toml::node& element : *node.as_array()) parse_toml_value(option, element, values.emplace_back());
}

void set_option(std::string_view key, const toml::node& node, CompareOptions& options) {
  std::vector<std::string_view> keys;
  for_each_setting(options, [&](const Option& option, auto& value) {
    keys.push_back(option.name);
    if (option.name != key) return;
    parse_toml_value(option, node, value);
    check_setting(option, value);
  });
  if (!std::ranges::contains(keys, key))
    throw InputError(fmt::format("{:?} is not a setting; use one of {}", key, fmt::join(keys, ", ")));
  for (const std::string& name : options.methods) check_method_name(name);
}

std::string format_toml_value(const auto& value) {
  return fmt::to_string(value);
}

std::string format_toml_value(const std::string& text) {
  std::ostringstream quoted;
  quoted << toml::toml_formatter(toml::value<std::string>(text), toml::format_flags::allow_unicode_strings);
  return quoted.str();
}

template <class Value>
std::string format_toml_value(const std::vector<Value>& values) {
  std::string text;
  for (const Value& value : values) text += (text.empty() ? "" : ", ") + format_toml_value(value);
  return '[' + text + ']';
}

}  // namespace

void read_config(const std::filesystem::path& path, CompareOptions& options) {
  if (std::error_code size_error;
      std::filesystem::file_size(path, size_error) > kMaxConfigBytes && !size_error) {
    throw InputError(fmt::format("{}: a configuration file may not exceed {} KB; check the path",
                                 path.string(), kMaxConfigBytes >> 10));
  }
  const Array<char> text = read_file(path);
  toml::table table;
  try {
    table = toml::parse(std::string_view(text.data(), text.size()));
  } catch (const toml::parse_error& error) {
    throw InputError(fmt::format("{}:{}: {}; write each setting as TOML, like seeds = 3", path.string(),
                                 error.source().begin.line, error.description()));
  }
  for (const auto& [key, node] : table) {
    try {
      set_option(key.str(), node, options);
    } catch (const InputError& error) {
      throw InputError(fmt::format("{}:{}: {}", path.string(), key.source().begin.line, error.what()));
    }
  }
}

std::string render_config(const CompareOptions& options) {
  std::string text;
  for_each_recorded_setting(options, [&](const Option& option, const auto& value) {
    text += fmt::format("{} = {}\n", option.name, format_toml_value(value));
  });
  return text;
}

}  // namespace tpgr
