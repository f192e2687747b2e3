#include "io/tables/times.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <chrono>
#include <cmath>
#include <ctime>

#include "dataset/cells.h"
#include "tpgr/option.h"
#include "tpgr/request.h"

namespace tpgr {
namespace {

struct ZoneAbbreviation {
  std::string_view name;
  double offset_hours;
};

/// Abbreviations with a single offset in the IANA database since 2015. CST, CDT, PST, IST, BST, AST and SST
/// are omitted because they are ambiguous, and MSK because its offset changed in 2014.
constexpr auto kZoneAbbreviations = std::to_array<ZoneAbbreviation>(
    {{"utc", 0},    {"gmt", 0},     {"ut", 0},    {"z", 0},     {"", 0},      {"est", -5},  {"edt", -4},
     {"mst", -7},   {"mdt", -6},    {"pdt", -7},  {"akst", -9}, {"akdt", -8}, {"hst", -10}, {"nst", -3.5},
     {"ndt", -2.5}, {"wet", 0},     {"west", 1},  {"cet", 1},   {"cest", 2},  {"eet", 2},   {"eest", 3},
     {"wat", 1},    {"cat", 2},     {"sast", 2},  {"eat", 3},   {"pkt", 5},   {"wib", 7},   {"wita", 8},
     {"wit", 9},    {"hkt", 8},     {"sgt", 8},   {"jst", 9},   {"kst", 9},   {"awst", 8},  {"acst", 9.5},
     {"aest", 10},  {"acdt", 10.5}, {"aedt", 11}, {"nzst", 12}, {"nzdt", 13}});

/// Parses "+05", "-0800", "+5:30" and the like, optionally after "utc" or "gmt".
std::optional<std::chrono::seconds> parse_numeric_offset(std::string zone) {
  if (zone.starts_with("utc") || zone.starts_with("gmt")) zone.erase(0, 3);
  if (zone.size() == 2 || zone.find(':') == 2) zone.insert(1, "0");
  std::tm parts{};
  const char* const rest = strptime(zone.c_str(), "%z", &parts);
  if (rest == nullptr || *rest != '\0') return {};
  return std::chrono::seconds(parts.tm_gmtoff);
}

const std::chrono::time_zone* find_iana_zone(std::string_view name) {
  try {
    return name.contains('/') ? std::chrono::locate_zone(name) : nullptr;
  } catch (const std::runtime_error&) {
    return nullptr;
  }
}

/// Returns the prefix of `text` that has the syntax of a time zone, as in "CET", "UTC+05:30" or "Asia/Tokyo".
std::string_view find_zone_prefix(std::string_view text) {
  size_t length = 0;
  const auto skip_while = [&](const auto& predicate) {
    while (length < text.size() && predicate(static_cast<unsigned char>(text[length]))) ++length;
  };
  skip_while([](int byte) { return std::isalpha(byte) != 0; });
  const std::string_view rest = text.substr(length);
  if (rest.starts_with('/')) {
    skip_while([](int byte) { return std::isalnum(byte) != 0 || std::string_view("/_+-").contains(byte); });
  } else if (rest.starts_with('+') || rest.starts_with('-')) {
    ++length;
    skip_while([](int byte) { return std::isdigit(byte) != 0 || byte == ':'; });
  }
  return text.substr(0, length);
}

/// `zone` is an abbreviation, a numeric offset, an IANA name, or empty for UTC. Throws FatalCellError if its
/// offset at `local_time` is unknown or ambiguous.
std::chrono::seconds get_utc_offset(std::string_view zone, std::chrono::local_seconds local_time) {
  const std::string name = to_lower(zone);
  if (const auto* const found = std::ranges::find(kZoneAbbreviations, name, &ZoneAbbreviation::name);
      found != kZoneAbbreviations.end())
    return std::chrono::seconds(static_cast<int>(3600 * found->offset_hours));
  if (const auto offset = parse_numeric_offset(name)) return *offset;

  const std::chrono::time_zone* const iana_zone = find_iana_zone(zone);
  if (iana_zone == nullptr) {
    throw FatalCellError(
        fmt::format("time zone {} (%Z in {}) is ambiguous or unknown; replace it in the data with a "
                    "UTC offset such as -0800, or with an IANA name such as America/Chicago",
                    quote_excerpt(zone), format_option("time-format")));
  }
  const std::chrono::local_info info = iana_zone->get_info(local_time);
  if (info.result != std::chrono::local_info::unique) {
    throw FatalCellError(fmt::format(
        "a clock change in time zone {} {} this local time; replace the zone with a UTC offset such as -0800",
        quote_excerpt(zone), info.result == std::chrono::local_info::ambiguous ? "repeats" : "skips"));
  }
  return info.first.offset;
}

constexpr double kMinUnixTime = 1e8;  // 1973.

bool is_decimal_digit(char byte) {
  return byte >= '0' && byte <= '9';
}

std::optional<double> compute_unix_seconds(const std::tm& parts) {
  const auto date = std::chrono::year(parts.tm_year + 1900) / (parts.tm_mon + 1) / parts.tm_mday;
  if (!date.ok()) return {};
  const auto days = static_cast<double>(std::chrono::sys_days(date).time_since_epoch().count());
  return ((days * 24 + parts.tm_hour) * 60 + parts.tm_min) * 60 + parts.tm_sec - parts.tm_gmtoff;
}

/// The fast path for `2024-01-31` and `2024-01-31 12:00:00` in UTC, since strptime is slow.
std::optional<double> parse_plain_iso(std::string_view cell) {
  constexpr std::string_view kPattern = "0000-00-00 00:00:00";
  if (cell.size() > kPattern.size() && (cell.substr(19) == "Z" || cell.substr(19) == " UTC"))
    cell = cell.substr(0, kPattern.size());
  if (cell.size() != 10 && cell.size() != kPattern.size()) return {};
  for (size_t index = 0; index < cell.size(); ++index) {
    if (kPattern[index] == '0' ? !is_decimal_digit(cell[index])
                               : cell[index] != kPattern[index] && (index != 10 || cell[index] != 'T'))
      return {};
  }
  const auto read_two_digits = [&](size_t index) {
    return index < cell.size() ? (cell[index] - '0') * 10 + cell[index + 1] - '0' : 0;
  };
  if (read_two_digits(0) < 10 || read_two_digits(11) > 23 || read_two_digits(14) > 59 ||
      read_two_digits(17) > 59)
    return {};
  return compute_unix_seconds({.tm_sec = read_two_digits(17),
                               .tm_min = read_two_digits(14),
                               .tm_hour = read_two_digits(11),
                               .tm_mday = read_two_digits(8),
                               .tm_mon = read_two_digits(5) - 1,
                               .tm_year = read_two_digits(0) * 100 + read_two_digits(2) - 1900});
}

std::optional<double> parse_with_strptime(std::string_view cell, const std::string& format) {
  const std::string text(cell);
  const char* rest = text.c_str();
  std::tm parts{.tm_mday = 1};
  const auto consume = [&](const char* pattern) {
    std::tm parsed = parts;
    const char* const after = strptime(rest, pattern, &parsed);
    if (after == nullptr) return false;
    parts = parsed;
    rest = after;
    return true;
  };

  double fraction = 0;
  if (!format.empty()) {
    if (!consume(format.c_str())) return {};
  } else {
    // A first number with fewer than four digits could be a day or a month.
    const bool is_year_first = std::ranges::find_if_not(cell, is_decimal_digit) - cell.begin() == 4;
    if (!(is_year_first ? consume("%Y-%m-%d") || consume("%Y/%m/%d") || consume("%Y.%m.%d")
                        : consume("%d %b %Y") || consume("%d-%b-%Y") || consume("%b %d, %Y") ||
                              consume("%a, %d %b %Y")))
      return {};
    if (parts.tm_year < -900) return {};  // A two-digit year.
    const bool is_12_hour = consume(" %I:%M:%S %p") || consume(" %I:%M %p");
    const bool has_minutes = is_12_hour || consume(" %H:%M") || consume("T%H:%M");
    if (!has_minutes && !consume("T%H") && *rest == ' ' && is_decimal_digit(rest[1])) consume("%H");
    if (has_minutes && !is_12_hour && consume(":%S") && (consume(".") || consume(","))) {
      for (double unit = 0.1; is_decimal_digit(*rest); unit /= 10) fraction += unit * (*rest++ - '0');
    }
    if (*rest != '\0') consume(" %z");
    if (*rest != '\0' && parts.tm_gmtoff == 0 && !consume(" UTC")) consume(" GMT");
  }
  const std::optional<double> seconds = compute_unix_seconds(parts);
  if (*rest != '\0' || !seconds) return {};
  return round_to_microsecond(*seconds + fraction);
}

/// Returns the index of the conversion specification with this letter in a strptime format.
std::optional<size_t> find_conversion(std::string_view format, char letter) {
  for (size_t index = 0; index + 1 < format.size(); index += format[index] == '%' ? 2 : 1) {
    if (format[index] == '%' && format[index + 1] == letter) return index;
  }
  return {};
}

/// strptime ignores the zone that %Z matches, so this parses the local time and applies the zone's offset.
std::optional<double> parse_with_format(std::string_view cell, const std::string& format) {
  const auto zone_index = find_conversion(format, 'Z');
  // A numeric offset or a Unix time already determines the instant.
  if (!zone_index || find_conversion(format, 'z') || find_conversion(format, 's'))
    return parse_with_strptime(cell, format);

  const std::string text(cell);
  std::string local_format = format.substr(0, *zone_index) + ' ';
  std::tm ignored{};
  const char* const zone_start = strptime(text.c_str(), local_format.c_str(), &ignored);
  if (zone_start == nullptr) return {};
  const std::string_view zone = find_zone_prefix(zone_start);
  const auto local_time =
      parse_with_strptime(cell, local_format.append(zone).append(format, *zone_index + 2));
  if (!local_time) return {};
  const std::chrono::seconds local_seconds(static_cast<std::int64_t>(*local_time));
  return *local_time - get_utc_offset(zone, std::chrono::local_seconds(local_seconds)).count();
}

/// Accepts the decimal commas and thousands separators that spreadsheets add.
std::optional<double> parse_unix_number(std::string_view cell) {
  if (const auto number = parse_number(cell)) return number;
  for (const DecimalSeparator decimal : {DecimalSeparator::kPoint, DecimalSeparator::kComma}) {
    if (const auto number = parse_localized_number(cell, decimal); number >= kMinUnixTime) return number;
  }
  return {};
}

/// Returns the format of 20240131 or 20240131120000, or else an empty string.
std::string_view find_compact_format(std::string_view cell) {
  const char* const format = cell.size() == 8 ? "%Y%m%d" : "%Y%m%d%H%M%S";
  const bool fits = (cell.size() == 8 || cell.size() == 14) &&
                    (cell.starts_with("19") || cell.starts_with("20")) &&
                    std::ranges::all_of(cell, is_decimal_digit) && parse_with_strptime(cell, format);
  return fits ? format : "";
}

/// Returns the day-first and month-first formats that parse every cell. `year` is 'Y' or 'y'.
std::vector<std::string> find_day_month_formats(std::span<const std::string_view> cells, char year) {
  constexpr double kYear1000 = -3.06e10;  // %Y also matches a two-digit year.
  std::vector<std::string> formats;
  for (const char delimiter : {'/', '.', '-'}) {
    for (const std::string_view order : {"dm", "md"}) {
      for (const char* time_of_day : {"", " %H:%M", " %H:%M:%S", " %I:%M %p", " %I:%M:%S %p"}) {
        std::string format =
            fmt::format("%{1}{0}%{2}{0}%{3}{4}", delimiter, order[0], order[1], year, time_of_day);
        if (std::ranges::all_of(cells,
                                [&](auto cell) { return parse_with_strptime(cell, format) > kYear1000; }))
          formats.push_back(std::move(format));
      }
    }
  }
  return formats;
}

}  // namespace

bool is_time(std::string_view cell) {
  if (const auto number = parse_unix_number(cell))
    return *number >= kMinUnixTime || !find_compact_format(cell).empty();
  const std::string text(cell);
  constexpr std::array kDates{"%Y-%m-%d", "%Y/%m/%d", "%d/%d/%Y",  "%d.%d.%Y",    "%d-%d-%Y",
                              "%d %b %Y", "%d-%b-%Y", "%b %d, %Y", "%a, %d %b %Y"};
  return parse_with_strptime(cell, "") || std::ranges::any_of(kDates, [&](const char* pattern) {
           std::tm ignored{};
           return strptime(text.c_str(), pattern, &ignored) != nullptr;
         });
}

bool is_number_or_time(std::string_view cell) {
  return is_number(cell) || is_time(cell);
}

double round_to_microsecond(double seconds) {
  return seconds == std::floor(seconds) ? seconds : std::round(seconds * 1e6) / 1e6;
}

double to_unix_seconds(double number) {
  constexpr double kMaxUnixSeconds = 1e11;  // The year 5138, or 1973 in milliseconds.
  double unit = 1;
  while (number >= kMaxUnixSeconds * unit) unit *= 1000;
  return round_to_microsecond(number / unit);
}

std::optional<double> try_parse_time(std::string_view cell, const std::string& format) {
  if (!format.empty()) return parse_with_format(cell, format);
  if (const auto seconds = parse_plain_iso(cell)) return seconds;
  if (const auto number = parse_unix_number(cell)) return to_unix_seconds(*number);
  return parse_with_strptime(cell, format);
}

double parse_time(std::string_view cell, const std::string& format) {
  if (const auto seconds = try_parse_time(cell, format)) return *seconds;
  throw InputError(fmt::format("time {} is not {}", quote_excerpt(cell),
                               format.empty() ? "a Unix time or an ISO date" : "of the form " + format));
}

double parse_time(std::string_view text) {
  // As a Unix time, 20240131 would be in 1970.
  const std::string_view cell = trim(text);
  return parse_time(cell, std::string(find_compact_format(cell)));
}

TimeFormats find_time_formats(std::span<const std::string_view> cells) {
  if (cells.empty()) return {{""}};
  const std::string_view compact = find_compact_format(cells[0]);
  if (!compact.empty() &&
      std::ranges::all_of(cells, [&](auto cell) { return find_compact_format(cell) == compact; }))
    return {{std::string(compact)}};
  if (!is_majority(cells, is_time) ||
      std::ranges::any_of(cells, [](auto cell) { return try_parse_time(cell, "").has_value(); }))
    return {{""}};
  std::vector<std::string> formats = find_day_month_formats(cells, 'Y');
  if (!formats.empty()) return {std::move(formats)};
  return {find_day_month_formats(cells, 'y'), false};
}

}  // namespace tpgr
