/// @file
/// Option metadata. Each option is declared once, in its struct's `for_each_option`, from which command-line
/// flags, Python keywords, range checks and the model file's record are derived.
#pragma once

#include <limits>
#include <string>
#include <string_view>
#include <vector>

#include "tpgr/source.h"

namespace tpgr {

/// The name, help text and allowed values of an option.
struct Option {
  std::string_view name;                                  ///< The flag without its leading dashes.
  std::string_view help;                                  ///< A one-line description.
  double low = -std::numeric_limits<double>::infinity();  ///< The inclusive minimum of a number.
  double high = std::numeric_limits<double>::infinity();  ///< The inclusive maximum of a number.
  std::string_view choices;  ///< The allowed strings, separated by '|'. Empty allows any.
  bool recorded = true;      ///< Whether the model file stores the value.

  /// Throws InputError if `value` is outside [`low`, `high`].
  void check(double value) const;
  /// Throws InputError if `value` is not one of `choices`.
  void check(std::string_view value) const;
  /// Accepts any Source.
  template <std::same_as<Source> Input>
  void check(const Input& /*source*/) const {}
  /// Checks each of `values`.
  void check(const std::vector<std::string>& values) const {
    for (const std::string& value : values) check(value);
  }
};

/// The `threads` option, which several calls share.
inline constexpr Option kThreadsOption{.name = "threads",
                                       .help = "Maximum number of threads; 0: one per core",
                                       .low = 0,
                                       .high = 4096,
                                       .recorded = false};

/// Returns the printable form of an option's value: the name of a Source, or else the value itself.
template <class Value>
const auto& shown(const Value& value) {
  if constexpr (std::is_same_v<Value, Source>) {
    return value.name();
  } else {
    return value;
  }
}

/// Throws InputError if any field of `options` has a value that its Option does not allow.
template <class Options>
void check_options(const Options& options) {
  Options::for_each_option(options, [](const Option& option, const auto& value) { option.check(value); });
}

/// How errors and notes refer to an option.
enum class OptionSyntax {
  kKeyword,      ///< As in Python and C++: `time_format="%d/%m/%Y"`. The default.
  kCommandLine,  ///< As a flag: `--time-format %d/%m/%Y`.
};

/// Sets the syntax for the whole process, like a locale. A front end calls it once, at startup.
void set_option_syntax(OptionSyntax syntax);

/// Returns `name`, such as "time-format", in the current syntax.
std::string format_option(std::string_view name);
/// Returns a Boolean option that is set: `--force` or `force=True`.
std::string format_switch(std::string_view name);
/// Returns the option with `value`, quoted so that a user can paste it into a shell or a call.
std::string format_option(std::string_view name, std::string_view value);

}  // namespace tpgr
