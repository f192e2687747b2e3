// Timestamp parsing. Every format of one instant gives the same Unix time, rounded to a microsecond.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace tpgr {

/// Returns whether `cell` is a date, or a number large enough to be a Unix time.
bool is_time(std::string_view cell);
bool is_number_or_time(std::string_view cell);

double round_to_microsecond(double seconds);
/// Converts a finite Unix time in seconds or a smaller unit, which is inferred from its magnitude.
double to_unix_seconds(double number);
/// Returns Unix seconds. `format` is a strptime format, or empty for Unix times and ISO 8601 dates. Throws
/// FatalCellError if the zone that %Z matches is ambiguous or unknown.
std::optional<double> try_parse_time(std::string_view cell, const std::string& format);
/// Throws InputError, without a location, if `cell` does not match.
double parse_time(std::string_view cell, const std::string& format);

struct TimeFormats {
  std::vector<std::string> formats;  ///< An empty format means Unix times and ISO dates.
  /// A two-digit year could also be the first field, so even a unique format needs confirmation.
  bool has_full_year = true;
};

/// Returns the known formats that parse `cells`.
TimeFormats find_time_formats(std::span<const std::string_view> cells);

}  // namespace tpgr
