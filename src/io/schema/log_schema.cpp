#include "io/schema/log_schema.h"

#include <fmt/format.h>

#include <algorithm>
#include <ranges>

#include "io/list_cells.h"
#include "io/schema/column_profile.h"
#include "io/schema/layouts.h"

namespace tpgr {
namespace {

std::vector<size_t> find_time_candidates(const ColumnMapping& mapping) {
  const Table& table = mapping.get_table();
  return mapping.find_free([&](size_t column) {
    const std::string_view name = mapping.get_name(column);
    const bool may_hold_dates = normalize_name(name) == "day" || normalize_name(name) == "month";
    // A date that the item determines, such as a release date, is not the interaction time.
    return (!table.has_header() || !is_metadata_name(name) || may_hold_dates) &&
           is_majority(table.get_sample(column), is_time) &&
           !is_determined_by(table, column, mapping.get_column(Role::kItem));
  });
}

void assign_remaining_time(ColumnMapping& mapping, const ReadOptions& options) {
  const Table& table = mapping.get_table();
  mapping.assign_candidate(Role::kTime, find_time_candidates(mapping));
  const size_t column = mapping.get_column(Role::kTime);
  if (column == kNone || table.get_sample(mapping.get_column(Role::kItem)).empty()) return;
  const std::vector<std::string_view> cells = table.get_sample(column);
  if (cells.empty()) {  // An export may have an unused time column.
    mapping.add_note("the time column starts empty, so rows are taken in file order");
    mapping.assign(Role::kTime, kNone);
  } else if (options.time_format.empty() && !is_majority(cells, is_number_or_time)) {
    const std::vector<size_t> others = find_time_candidates(mapping);
    mapping.propose(
        Role::kTime, others.empty() ? kNone : others[0],
        fmt::format("time {} in column {} has no known format, so that column needs {}",
                    quote_excerpt(cells[0]), mapping.format_names({column}), format_option("time-format")));
  }
}

std::string choose_time_format(ColumnMapping& mapping) {
  const Table& table = mapping.get_table();
  const size_t column = mapping.get_column(Role::kTime);
  const std::vector<std::string_view> cells = table.get_sample(column);
  TimeFormats found = find_time_formats(cells);
  if (found.formats.size() > 1) {  // The sample may have only days up to 12, so scan further.
    table.any_row([&](const Row& row) {
      const auto fails_to_parse = [&](const std::string& format) {
        return !try_parse_time(trim(row.cell(column)), format);
      };
      if (!std::ranges::all_of(found.formats, fails_to_parse)) std::erase_if(found.formats, fails_to_parse);
      return found.formats.size() == 1;
    });
  }
  if (found.formats.size() == 1 && found.has_full_year) {
    if (!found.formats[0].empty() && !found.formats[0].starts_with("%Y"))
      mapping.add_note(
          fmt::format("read times as '{}', the only order of day and month that fits", found.formats[0]));
  } else if (found.formats.empty()) {
    mapping.propose(Role::kTime, kNone,
                    fmt::format("time {} has no known format, so its column needs an option such as {}",
                                quote_excerpt(cells[0]), format_option("time-format", "%d/%m/%Y %H:%M")));
    return "";
  } else {
    mapping.require_option(format_option("time-format", found.formats[0]),
                           fmt::format("time {} is ambiguous, and may have the format '{}'",
                                       quote_excerpt(cells[0]), fmt::join(found.formats, "' or '")));
  }
  return found.formats[0];
}

/// Returns whether the rewards come from the event column.
bool assign_roles(ColumnMapping& mapping, const ReadOptions& options, const LogContext& context,
                  const EventValues& events, UnusedEvents& unused) {
  assign_named_ids(mapping, context);
  mapping.assign_named(Role::kTime,
                       {NameMatch::kExact, NameMatch::kLikely, NameMatch::kPossible, NameMatch::kWeak});
  if (events.empty()) assign_named_value(mapping);
  assign_remaining_ids(mapping, context);
  assign_remaining_time(mapping, options);
  if (!events.empty() && assign_event_column(mapping, events, options)) return true;

  assign_named_value(mapping);
  assign_remaining_value(mapping, context.scale != nullptr ? context.scale->kind != FeedbackKind::kLikes
                                                           : options.feedback != "auto");
  if (events.empty()) unused = find_unused_events(mapping, options, context);
  check_unused_columns(mapping);
  return false;
}

size_t find_session_column(const ColumnMapping& mapping) {
  if (mapping.is_assigned(Role::kSession) || !mapping.has_column(Role::kUser))
    return mapping.get_column(Role::kSession);
  const std::vector<size_t> columns = mapping.find_named(Role::kSession, NameMatch::kExact);
  return columns.empty() ? kNone : columns[0];
}

ColumnProvenance make_provenance(const ColumnMapping& mapping, const ReadOptions& options) {
  const auto is_named = [&](Role role) {
    return matches_role(mapping.get_name(mapping.get_column(role)), role);
  };
  return {
      .are_ids_given = (mapping.is_given(Role::kUser) && mapping.is_given(Role::kItem)) ||
                       (options.layout != "auto" && options.layout != "rows"),
      .are_ids_named = is_named(Role::kUser) || is_named(Role::kItem),
      .is_value_inferred = !mapping.is_given(Role::kValue) && !is_named(Role::kValue),
      .inferred_option = mapping.format_columns_option(),
      .swapped_ids_option = mapping.format_columns_option(
          {{Role::kUser, mapping.get_column(Role::kItem)}, {Role::kItem, mapping.get_column(Role::kUser)}}),
      .no_value_option = mapping.format_columns_option({{Role::kValue, kNone}})};
}

std::string describe_columns(const Table& table, const LogSchema& schema) {
  const std::array<std::pair<Role, size_t>, 4> roles{
      {{Role::kUser, schema.user},
       {Role::kItem, schema.item},
       {schema.events.empty() ? Role::kValue : Role::kEvent, schema.value},
       {Role::kTime, schema.time}}};
  std::vector<std::string> parts;
  for (const auto& [role, column] : roles) {
    if (column != kNone)
      parts.push_back(fmt::format("{}={}", kLogColumnOption.get_key(role),
                                  escape_control_bytes(table.get_column_name(column))));
  }
  return fmt::format("{}", fmt::join(parts, ", "));
}

/// Throws InputError if a headerless table has lists of ids, which make any proposed mapping unreliable.
void reject_unassigned_lists(const ColumnMapping& mapping) {
  const Table& table = mapping.get_table();
  std::vector<size_t> lists(std::from_range, std::views::iota(size_t{0}, table.width()));
  std::erase_if(lists, [&](size_t column) { return !holds_id_lists(table, column); });
  if (lists.empty() || table.has_header()) return;
  table.throw_error(
      "column(s) {} hold lists of ids, and it is unknown which of them are the user's "
      "interactions; convert the file to one row for each user and item",
      mapping.format_names(lists));
}

/// Returns whether the cells after the first could be the item names of a matrix.
bool is_matrix_header(Cells cells) {
  if (cells.size() < 2 || is_number(cells[0])) return false;
  const Cells names = cells.subspan(1);
  const auto is_word = [](std::string_view cell) {
    return !is_number(cell) && !is_absent_cell(cell) && !is_boolean(cell);
  };
  return is_majority(names, is_word) || (count_distinct_cells({names.begin(), names.end()}) == names.size() &&
                                         std::ranges::none_of(names, is_absent_cell));
}

}  // namespace

TableOptions make_log_table_options(const ReadOptions& options, const IdTable* catalog) {
  const auto given = kLogColumnOption.parse(options.columns);
  const bool is_ragged = options.layout == "sequences" || options.layout == "baskets";
  const auto is_known_header = [given, is_ragged, &options](Cells cells) {
    if (options.header == "no") return false;
    if (options.layout == "matrix") return is_matrix_header(cells);
    if (has_given_column_name(given, cells)) return true;
    const auto is_in_row = [&](std::string_view name) {
      return !is_number(name) && find_name(cells, name) != kNone;
    };
    if (std::ranges::any_of(split(options.context_columns, ','), is_in_row)) return true;
    if (cells.size() == 1) return is_item_list_name(cells[0]) || matches_role(cells[0], Role::kItem);
    if (is_numbered_header(cells)) return true;
    if (is_ragged && (match_name(cells[0], Role::kUser) == NameMatch::kExact ||
                      (matches_role(cells[0], Role::kUser) && has_id_suffix(cells[0]))))
      return true;
    // One match is not enough, since it may be an id such as the film "Time".
    const auto is_named = [&](const ColumnKey& key) {
      return key.role != Role::kSession && has_name_for(cells, key.role);
    };
    return std::ranges::none_of(cells, is_number) && std::ranges::count_if(kLogColumnKeys, is_named) >= 2;
  };
  // Flatten only if the top-level keys are insufficient, since there may be any number of nested keys.
  const auto needs_nested_keys = [given, &options](Cells keys, Cells nested_keys) {
    return options.context_columns.contains('.') ||
           std::ranges::any_of(given, [](const auto& entry) { return entry.second.contains('.'); }) ||
           !has_name_for(keys, Role::kUser) || !has_name_for(keys, Role::kItem) ||
           (!has_name_for(keys, Role::kValue) && std::ranges::any_of(nested_keys, is_rating_name));
  };
  const auto is_known_id = [catalog](std::string_view cell) { return catalog->find(cell) != kNone; };
  return {.is_known_header = is_known_header,
          .header = options.header,
          .header_hint =
              fmt::format("pass {} or {}", format_option("header", "yes"), format_option("header", "no")),
          .list_delimiter = kElementPrefix,
          .is_ragged = is_ragged || options.layout == "matrix",
          .needs_nested_keys = needs_nested_keys,
          .is_known_id = catalog != nullptr ? is_known_id : std::function<bool(std::string_view)>()};
}

LogSchema infer_log_schema(const Table& table, const ReadOptions& options, const LogContext& context,
                           DataSummary& summary) {
  summary.notes = table.notes();
  ColumnMapping mapping(table, options.columns, summary.notes);
  EventValues events(context.scale != nullptr ? context.scale->events : options.events);
  LogSchema schema{.context = mapping.reserve_context_columns(options.context_columns)};
  const bool uses_events = assign_roles(mapping, options, context, events, schema.unused_events);
  schema.time_format = options.time_format.empty() ? choose_time_format(mapping) : options.time_format;
  if (mapping.is_ambiguous() && options.columns.empty()) reject_unassigned_lists(mapping);
  // If most rows have extra cells, report that malformed row instead of the ambiguity that it causes.
  if (mapping.is_ambiguous() && !options.skip_bad_rows &&
      2 * table.get_sample(table.width()).size() >= table.get_aligned_sample(0).size())
    table.for_each_row([](const Row&) {});
  mapping.check();
  if (!schema.unused_events.types.empty()) summary.notes.push_back(schema.unused_events.format_note());

  schema.user = mapping.get_column(Role::kUser);
  schema.item = mapping.get_column(Role::kItem);
  schema.value = mapping.get_column(uses_events ? Role::kEvent : Role::kValue);
  schema.time = mapping.get_column(Role::kTime);
  schema.session = find_session_column(mapping);
  schema.value_name = mapping.get_name(schema.value);
  schema.decimal = options.decimal == "point"   ? DecimalSeparator::kPoint
                   : options.decimal == "comma" ? DecimalSeparator::kComma
                                                : detect_decimal_separator(table.get_sample(schema.value));
  if (uses_events) schema.events = std::move(events);
  schema.provenance = make_provenance(mapping, options);

  summary.columns = describe_columns(table, schema);
  summary.separator = table.separator().name;
  summary.has_header = table.has_header();
  summary.has_times = schema.time != kNone;
  return schema;
}

size_t find_user_column(const Table& table, const ReadOptions& options) {
  if (options.layout == "baskets") return kNone;
  std::vector<std::string> ignored_notes;
  ColumnMapping mapping(table, options.layout == "matrix" ? "" : options.columns, ignored_notes);
  mapping.assign_named(Role::kUser,
                       {NameMatch::kExact, NameMatch::kPossible, NameMatch::kLikely, NameMatch::kWeak});
  return mapping.is_assigned(Role::kUser) ? mapping.get_column(Role::kUser) : 0;
}

}  // namespace tpgr
