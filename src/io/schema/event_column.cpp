// Infers the column that holds event types, such as "view" and "buy".
#include <fmt/core.h>

#include <algorithm>
#include <ranges>

#include "io/schema/column_profile.h"
#include "io/schema/log_schema.h"

namespace tpgr {
namespace {

/// Returns the types in all rows by descending frequency, or none if there are over kMaxEventTypes.
std::vector<std::string> collect_event_types(const Table& table, size_t column) {
  using TypeCount = std::pair<std::string, size_t>;
  std::vector<TypeCount> counts;
  const bool has_too_many = table.any_row([&](const Row& row) {
    std::string type = normalize_event_type(trim(row.cell(column)));
    if (const auto known = std::ranges::find(counts, type, &TypeCount::first); known != counts.end()) {
      ++known->second;
    } else if (!type.empty()) {
      counts.emplace_back(std::move(type), 1);
    }
    return counts.size() > kMaxEventTypes;
  });
  if (has_too_many) return {};
  std::ranges::stable_sort(counts, std::greater(), &TypeCount::second);
  return {std::from_range, counts | std::views::keys};
}

bool is_mostly_filled(const Table& table, size_t column) {
  return 2 * table.get_sample(column).size() > table.get_aligned_sample(column).size();
}

bool holds_words(const Table& table, size_t column) {
  return is_majority(table.get_sample(column), [](std::string_view cell) {
    return !has_digit(cell) && !is_boolean(cell) && !is_null_literal(cell);
  });
}

/// Returns kNone if no column appears to hold event types.
size_t find_event_column(const ColumnMapping& mapping) {
  const Table& table = mapping.get_table();
  if (mapping.is_assigned(Role::kEvent)) return mapping.get_column(Role::kEvent);
  if (const size_t value = mapping.get_column(Role::kValue); holds_words(table, value)) return value;
  for (const size_t column : mapping.find_named(Role::kEvent, NameMatch::kExact)) {
    // If there is a value column, numbers under a name such as `event` are usually ids.
    if (!holds_numbers(table, column) || !mapping.has_column(Role::kValue)) return column;
  }
  const auto found = mapping.find_free([&](size_t column) {
    constexpr size_t kMaxUnnamedTypes = 8;
    const std::vector<std::string_view> cells = table.get_sample(column);
    const bool has_dislikes =
        count_distinct_cells(cells) <= kMaxUnnamedTypes && std::ranges::any_of(cells, is_negative_event_word);
    const bool holds_codes = normalize_name(mapping.get_name(column)) == "type" &&
                             !mapping.has_column(Role::kValue) && holds_short_scale(table, column) &&
                             !is_determined_by(table, column, mapping.get_column(Role::kItem));
    return is_mostly_filled(table, column) &&
           (has_dislikes || holds_codes || is_majority(cells, is_event_word));
  });
  return found.empty() ? kNone : found[0];
}

std::string describe_event_column(std::string_view name) {
  return fmt::format("column {} holds types of event", quote_excerpt(name));
}

std::string format_event_option(std::span<const std::string> types) {
  return format_option("events", suggest_event_values(types));
}

}  // namespace

void UnusedEvents::check_distinct(std::string_view file_name) const {
  if (override_option.empty() || types.size() < 2) return;
  throw InputError(fmt::format(
      "{}: {}, which would all count as likes; give each a value, as in {}, or to ignore them pass {}",
      file_name, describe_event_column(column), format_event_option(types), override_option));
}

std::string UnusedEvents::format_note() const {
  return fmt::format("{}, which are treated alike; to train on them, give each a value, as in {}",
                     describe_event_column(column), format_event_option(types));
}

bool assign_event_column(ColumnMapping& mapping, const EventValues& events, const ReadOptions& options) {
  const Table& table = mapping.get_table();
  const bool is_required = !options.events.empty();
  if (mapping.has_column(Role::kValue)) {
    if (!is_required && !mapping.has_column(Role::kEvent)) return false;
    table.throw_error("the rewards come from the event types; pass {}, not a value column",
                      format_option("columns", "event=NAME"));
  }
  mapping.assign_named(Role::kEvent, {NameMatch::kExact});
  mapping.assign_candidate(Role::kEvent, mapping.find_free([&](size_t column) {
    return std::ranges::any_of(table.get_sample(column),
                               [&](auto cell) { return events.find(cell).has_value(); });
  }));
  if (is_required && !mapping.has_column(Role::kEvent)) {
    table.throw_error("no column holds a type that {} lists; correct the types, or pass {}",
                      format_option("events"), format_option("columns", "event=NAME"));
  }
  return mapping.has_column(Role::kEvent);
}

UnusedEvents find_unused_events(ColumnMapping& mapping, const ReadOptions& options,
                                const LogContext& context) {
  const Table& table = mapping.get_table();
  const size_t column = find_event_column(mapping);
  if (column == kNone) return {};
  const size_t value = mapping.get_column(Role::kValue);
  UnusedEvents unused{table.get_column_name(column), collect_event_types(table, column)};
  if (unused.types.empty()) {
    if (column == value && !mapping.is_given(Role::kValue))
      mapping.propose(Role::kValue, kNone,
                      fmt::format("column {} holds text, not numbers", quote_excerpt(unused.column)));
    return {};
  }

  const bool has_rewards = mapping.is_given(Role::kValue) ||
                           (is_rating_name(mapping.get_name(value)) && is_mostly_filled(table, value)) ||
                           options.feedback == "likes" || (value != kNone && options.feedback != "auto");
  if (!has_rewards)
    unused.override_option =
        value == kNone ? format_option("feedback", "likes") : mapping.format_columns_option();
  // Without a header, a third column with a single type may be the value column.
  const bool replaces_value = column == value || mapping.is_given(Role::kEvent) ||
                              (!table.has_header() && !has_rewards && value == kNone && column == 2);
  if (replaces_value || (!has_rewards && unused.types.size() > 1 && mapping.is_ambiguous())) {
    if (context.scale != nullptr && context.scale->kind != FeedbackKind::kEvents) {
      table.throw_error(
          "{0}, but the model's feedback is {1}; convert the events to {1}, or train a new model",
          describe_event_column(unused.column), context.scale->name());
    }
    mapping.assign(Role::kValue, kNone);
    mapping.assign(Role::kEvent, column);
    if (mapping.is_given(Role::kValue))
      mapping.propose(Role::kEvent, column, "the value column holds no numbers");
    mapping.require_option(format_event_option(unused.types), describe_event_column(unused.column));
  } else {
    mapping.ignore(column);
  }
  return unused;
}

}  // namespace tpgr
