// Feedback values for logs whose rows have an event type, such as "view" or "buy", instead of a number.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace tpgr {

/// Maps event types to values. Types are compared after `normalize_event_type`.
class EventValues {
 public:
  EventValues() = default;
  /// Parses the `events` option. Throws InputError.
  explicit EventValues(std::string_view option);

  bool empty() const { return types_.empty(); }
  std::optional<float> find(std::string_view type) const;
  /// Throws InputError, without a location, if `type` is not listed.
  float at(std::string_view type) const;
  /// At most 0.
  float get_min_value() const;
  float get_max_magnitude() const;
  /// Returns the canonical value of the `events` option.
  std::string to_string() const;

 private:
  struct Type {
    std::string name;
    float value;
  };

  std::vector<Type> types_;  ///< Sorted by value, then by name.
};

inline constexpr size_t kMaxEventTypes = 100;

/// Matches common event types, such as `view` or `add_to_cart`.
bool is_event_word(std::string_view cell);
/// Matches common event types whose default value is at most 0, such as `skip` or `refund`.
bool is_negative_event_word(std::string_view cell);

/// Returns a value for the `events` option. `types` are in descending order of frequency.
std::string suggest_event_values(std::span<const std::string> types);

/// Converts to lower case, and replaces spaces, control characters and shell metacharacters with `_`.
std::string normalize_event_type(std::string_view type);

}  // namespace tpgr
