#include "dataset/event_types.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "dataset/cells.h"
#include "dataset/limits.h"
#include "tpgr/option.h"

namespace tpgr {
namespace {

char normalize_event_byte(char byte) {
  if (byte >= 'A' && byte <= 'Z') return byte + ('a' - 'A');
  const bool is_allowed = (byte >= 'a' && byte <= 'z') || (byte >= '0' && byte <= '9') ||
                          (byte & 0x80) != 0 || byte == '-' || byte == '+' || byte == '.';
  return is_allowed ? byte : '_';
}

struct CommonEvents {
  std::string_view words;
  float value;
};

/// Used only for suggestions. The first match wins, so `remove_from_cart` does not match `cart`.
constexpr std::array<CommonEvents, 6> kCommonEvents{{
    {"remove removefromcart impression skip skipped cancel cancelled unlike", 0},
    {"refund return dislike hate down downvote negative bad", -1},
    {"view pageview pv click", 0.1},
    {"cart addtocart basket wishlist fav favorite favourite bookmark checkout", 0.5},
    {"buy bought purchase transaction order like love up upvote positive good star complete completion", 1},
    {"play watch listen share", 0.5},
}};

std::optional<float> find_default_event_value(std::string_view type) {
  std::string name = normalize_event_type(type);
  std::ranges::replace(name, '-', '_');
  const std::vector<std::string_view> parts = split(name, '_');
  for (const auto& [words, value] : kCommonEvents) {
    for (const std::string_view word : split(words, ' ')) {
      for (const std::string_view part : parts) {
        const std::string_view suffix = part.substr(std::min(part.size(), word.size()));
        if (part.starts_with(word) && (suffix.empty() || suffix == "s" || suffix == "d" || suffix == "ed"))
          return value;
      }
    }
  }
  return {};
}

}  // namespace

EventValues::EventValues(std::string_view option) {
  const auto make_error = [](const std::string& reason) {
    return InputError(format_option("events") + ": " + reason);
  };
  for (const std::string_view part : split(option, ',')) {
    const size_t equals = part.rfind('=');
    const std::optional<double> value = parse_number(trim(part.substr(equals + 1)));
    if (equals == std::string_view::npos || equals == 0 || !value || std::abs(*value) > kMaxValue)
      throw make_error("cannot use " + quote_excerpt(part) + "; list TYPE=NUMBER, as in view=0.1,buy=1");
    const std::string_view type = trim(part.substr(0, equals));
    if (find(type)) throw make_error(quote_excerpt(type) + " is given twice; keep one");
    if (types_.size() == kMaxEventTypes)
      throw make_error(fmt::format("more than {} types; merge some in the log", kMaxEventTypes));
    types_.push_back({normalize_event_type(type), static_cast<float>(*value)});
  }
  std::ranges::sort(types_, {}, [](const Type& type) { return std::tie(type.value, type.name); });
  if (!option.empty() && (empty() || types_.back().value <= 0))
    throw make_error("no type has a positive value; give at least one, as in buy=1");
}

std::optional<float> EventValues::find(std::string_view type) const {
  for (const auto& [name, value] : types_) {
    if (std::ranges::equal(type, name, {}, normalize_event_byte)) return value;
  }
  return {};
}

float EventValues::at(std::string_view type) const {
  if (const auto value = find(type)) return *value;
  throw InputError(
      fmt::format("event {} is not listed in {}", quote_excerpt(type), format_option("events", to_string())));
}

float EventValues::get_min_value() const {
  return empty() ? 0 : std::min(types_.front().value, 0.0F);
}

float EventValues::get_max_magnitude() const {
  return empty() ? 0 : std::max(-get_min_value(), types_.back().value);
}

std::string EventValues::to_string() const {
  std::string text;
  for (const auto& [name, value] : types_)
    text += fmt::format("{}{}={}", text.empty() ? "" : ",", name, value);
  return text;
}

bool is_event_word(std::string_view cell) {
  constexpr size_t kMaxTypeBytes = 24;
  // A cell with a space is more likely a name, such as "Google Play".
  return cell.size() <= kMaxTypeBytes && !cell.contains(' ') && cell >= "A" &&
         find_default_event_value(cell).has_value();
}

bool is_negative_event_word(std::string_view cell) {
  return is_event_word(cell) && find_default_event_value(cell).value_or(0) <= 0;
}

std::string suggest_event_values(std::span<const std::string> types) {
  // Among unknown types, such as numeric codes, rarer ones usually signal stronger preference.
  const bool are_all_unknown = std::ranges::none_of(
      types, [](const auto& type) { return find_default_event_value(type).has_value(); });
  std::vector<std::string> parts;
  for (const std::string& type : types) {
    const float unknown_value = !are_all_unknown || parts.empty() ? 0.1F : &type == &types.back() ? 1 : 0.5F;
    parts.push_back(fmt::format("{}={}", normalize_event_type(type),
                                find_default_event_value(type).value_or(unknown_value)));
  }
  return fmt::format("{}", fmt::join(parts, ","));
}

std::string normalize_event_type(std::string_view type) {
  std::string name(type);
  std::ranges::transform(name, name.begin(), normalize_event_byte);
  return name;
}

}  // namespace tpgr
