// Infers the user and item columns.
#include <fmt/core.h>

#include <algorithm>

#include "dataset/event_types.h"
#include "io/list_cells.h"
#include "io/schema/cell_counts.h"
#include "io/schema/column_profile.h"
#include "io/schema/role_inference.h"

namespace tpgr {
namespace {

constexpr std::array kIdRoles{Role::kUser, Role::kItem};

size_t get_default_position(Role role) {
  return role == Role::kUser ? 0 : 1;
}

bool is_named_for(const ColumnMapping& mapping, size_t column, Role role) {
  return matches_role(mapping.get_name(column), role);
}

size_t count_distinct(const Table& table, size_t column) {
  return count_distinct_cells(table.get_sample(column));
}

bool holds_catalog_ids(const Table& table, size_t column, const IdTable& catalog) {
  const std::vector<std::string_view> cells = table.get_sample(column);
  return 2 * count_known_ids(catalog, cells) > cells.size();
}

/// Returns whether neither the name nor the cells of `column` rule out the id `role`.
bool may_hold_ids(const ColumnMapping& mapping, size_t column, Role role) {
  const Table& table = mapping.get_table();
  const std::string_view name = mapping.get_name(column);
  for (const Role other : {Role::kUser, Role::kItem, Role::kValue, Role::kTime}) {
    if (other != role && is_named_for(mapping, column, other)) return false;
  }
  if (!table.header().empty() && is_metadata_name(name) && get_id_noun(name).empty()) return false;
  // The keys of a nested JSON object may be ids, with ratings as their values.
  if (!table.is_ordered() && name.contains('.') && holds_short_scale(table, column)) return false;
  const bool may_hold_events =
      match_name(name, Role::kEvent) == NameMatch::kExact || (table.header().empty() && table.width() > 2);
  if (may_hold_events && is_majority(table.get_sample(column), is_event_word)) return false;
  return !holds_date_strings(table, column);
}

/// Among several matches, prefers a name with an id suffix, and then the most distinct cells.
void assign_by_name(ColumnMapping& mapping, Role role, NameMatch match) {
  std::vector<size_t> columns = mapping.find_named(role, match);
  std::ranges::stable_sort(columns, std::greater(), [&](size_t column) {
    return std::pair(!get_id_noun(mapping.get_name(column)).empty(),
                     count_distinct(mapping.get_table(), column));
  });
  mapping.assign_candidate(role, columns);
}

/// Returns the columns whose content is plausible for `role`. Those with repeated cells come first.
std::vector<size_t> find_id_candidates(const ColumnMapping& mapping, Role role) {
  const Table& table = mapping.get_table();
  std::vector<size_t> columns = mapping.find_free([&](size_t column) {
    const size_t distinct_count = count_distinct(table, column);
    const bool is_constant_item =
        role == Role::kItem && distinct_count == 1 && table.get_sample(column).size() > 1;
    return distinct_count > 0 && !is_constant_item && may_hold_ids(mapping, column, role) &&
           !holds_fractions(table, column) && !holds_recent_unix_times(table, column);
  });
  std::ranges::stable_partition(columns, [&](size_t column) { return has_repeated_cell(table, column); });
  return columns;
}

bool is_position_free(const ColumnMapping& mapping, Role role) {
  const auto is_displaced = [&](Role id) {
    return mapping.get_column(id) != kNone && mapping.get_column(id) != get_default_position(id);
  };
  return std::ranges::none_of(kIdRoles, is_displaced) && mapping.is_free(get_default_position(role)) &&
         may_hold_ids(mapping, get_default_position(role), role);
}

/// Returns evidence against the default position of `role`, or an empty string. The evidence counts only if
/// another column could take the role.
std::string_view find_position_conflict(const ColumnMapping& mapping, Role role, const LogContext& context) {
  constexpr size_t kMinRowsWithoutRepeat = 10;
  const Table& table = mapping.get_table();
  const size_t column = get_default_position(role);
  if (is_named_for(mapping, column, role)) return "";
  std::vector<size_t> others = find_id_candidates(mapping, role);
  std::erase_if(others, [&](size_t other) { return other < 2 || holds_short_scale(table, other); });
  if (others.empty()) return "";

  if (const std::string_view name = mapping.get_name(column);
      role == Role::kItem && !name.empty() && get_id_noun(name).empty()) {
    const auto is_more_specific = [&](size_t other) {
      const size_t count = count_distinct(table, other);
      return !holds_numbers(table, other) && count > 2 * count_distinct(table, column) &&
             count < table.get_sample(other).size();
    };
    if (std::ranges::any_of(others, is_more_specific) ||
        is_determined_by(table, column, mapping.get_column(Role::kUser)))
      return "seems to describe the user or the session";
  }

  const auto holds_times = [&](size_t other) {
    return other > 1 && is_majority(table.get_sample(other), is_time);
  };
  if (holds_recent_unix_times(table, column) && !mapping.is_assigned(Role::kTime) &&
      mapping.find_free(holds_times).empty())
    return "seems to hold times";

  if (role == Role::kUser && context.use == LogUse::kLearning &&
      table.get_sample(column).size() >= kMinRowsWithoutRepeat && !has_repeated_cell(table, column))
    return "is different in every row";
  return "";
}

/// Detects a single-user history: distinct catalog ids in column 0, then only times and at most one value.
void assign_single_user_columns(ColumnMapping& mapping, const LogContext& context) {
  const Table& table = mapping.get_table();
  if (context.catalog == nullptr || table.width() < 2 || is_named_for(mapping, 0, Role::kUser)) return;
  const bool may_be_item =
      mapping.is_assigned(Role::kItem) ? mapping.get_column(Role::kItem) == 0 : mapping.is_free(0);
  if (!may_be_item || !holds_catalog_ids(table, 0, *context.catalog) || has_repeated_cell(table, 0)) return;

  const double max_value =
      context.scale->kind == FeedbackKind::kCounts ? kShortScaleLimit : context.scale->high;
  const std::vector<size_t> others = mapping.find_free([&](size_t column) {
    return column > 0 && !holds_date_strings(table, column) && !holds_recent_unix_times(table, column);
  });
  if (others.size() > 1) return;
  if (others.size() == 1) {
    if (mapping.is_assigned(Role::kValue) || !holds_numbers(table, others[0]) ||
        find_max_number(table, others[0]) > max_value)
      return;
    mapping.assign(Role::kValue, others[0]);
  }
  mapping.assign(Role::kItem, 0);
  mapping.assign(Role::kUser, kNone);
  if (!std::ranges::contains(others, 1) || !holds_catalog_ids(table, 1, *context.catalog)) return;
  mapping.propose(Role::kUser, kNone,
                  "the first two columns may be one user's items and ratings, or users and items with " +
                      format_option("columns", "user=1,item=2"));
}

/// Decides whether a history without a named user column has one.
void assign_history_user(ColumnMapping& mapping) {
  const Table& table = mapping.get_table();
  std::vector<size_t> candidates = find_id_candidates(mapping, Role::kUser);
  std::erase_if(candidates, [&](size_t column) {
    const std::string_view name = mapping.get_name(column);
    return matches_role(name, Role::kTitle) ||
           (!name.empty() && is_non_feedback_name(name) && get_id_noun(name).empty());
  });
  // An export of one user's library has many columns and lists each item once. A user column would repeat.
  constexpr size_t kMinExportWidth = 5;
  const bool is_export = table.width() >= kMinExportWidth && !table.header().empty() &&
                         !has_repeated_cell(table, mapping.get_column(Role::kItem));
  std::erase_if(candidates, [&](size_t column) {
    const size_t distinct_count = count_distinct(table, column);
    return is_export && (distinct_count == 1 || distinct_count == table.get_sample(column).size());
  });
  if (candidates.empty()) return mapping.assign(Role::kUser, kNone);
  if (table.header().empty() && !holds_short_scale(table, candidates[0]))
    return mapping.assign(Role::kUser, candidates[0]);
  mapping.propose(
      Role::kUser, is_export || table.header().empty() ? kNone : candidates[0],
      fmt::format("found no user column, which may be {}, or `none` if the history is one person's",
                  mapping.format_names(candidates)));
}

void assign_by_content(ColumnMapping& mapping, Role role) {
  const Table& table = mapping.get_table();
  const std::string_view key = kLogColumnOption.get_key(role);
  const std::vector<size_t> candidates = find_id_candidates(mapping, role);
  if (candidates.empty()) {
    table.throw_error("found no {0} column; give one row for each interaction, with a column named {0}", key);
  }
  if (candidates.size() == 1 && table.header().empty()) return mapping.assign(role, candidates[0]);
  mapping.propose(role, candidates[0],
                  fmt::format("found no {} column, which may be {}{}", key,
                              candidates.size() > 1 ? "one of " : "", mapping.format_names(candidates)));
}

void assign_by_position(ColumnMapping& mapping, Role role, const LogContext& context) {
  if (!is_position_free(mapping, role)) return assign_by_content(mapping, role);
  const size_t position = get_default_position(role);
  const std::string_view conflict = find_position_conflict(mapping, role, context);
  if (conflict.empty()) return mapping.assign_inferred(role, position);
  std::vector<size_t> candidates = find_id_candidates(mapping, role);
  std::erase(candidates, position);
  mapping.propose(role, candidates[0],
                  fmt::format("column {} {}", mapping.format_names({position}), conflict));
}

void note_alternatives(ColumnMapping& mapping, Role role) {
  const size_t column = mapping.get_column(role);
  std::vector<size_t> alternatives = mapping.find_named(role, NameMatch::kLikely);
  if (alternatives.empty() && !is_named_for(mapping, column, role))
    alternatives = mapping.find_named(role, NameMatch::kWeak);
  if (alternatives.empty() || column == kNone || mapping.is_given(role)) return;
  const std::string_view key = kLogColumnOption.get_key(role);
  mapping.add_note(fmt::format("took column {} for the {}, not {}; {} chooses another",
                               mapping.format_names({column}), key, mapping.format_names(alternatives),
                               format_option("columns", fmt::format("{}=NAME", key))));
}

/// Amazon's 2018 rating files have no header, and put the item first.
void assign_amazon_ids(ColumnMapping& mapping) {
  const Table& table = mapping.get_table();
  const auto is_asin = [](std::string_view cell) {
    return cell.size() == 10 && (cell.starts_with("B0") || is_number(cell.substr(0, 9)));
  };
  const auto is_reviewer_id = [](std::string_view cell) { return cell.starts_with('A') && cell.size() > 10; };
  if (!table.header().empty() || !mapping.is_free(0) || !mapping.is_free(1) ||
      !is_majority(table.get_sample(0), is_asin) || !is_majority(table.get_sample(1), is_reviewer_id))
    return;
  mapping.assign(Role::kItem, 0);
  mapping.assign(Role::kUser, 1);
}

/// Matches an item column by its cells. Small numbers match integer ids by chance, so they also need a name.
void assign_item_by_catalog(ColumnMapping& mapping, const IdTable& catalog) {
  const Table& table = mapping.get_table();
  const bool has_exact_name = !mapping.find_named(Role::kItem, NameMatch::kExact).empty();
  const std::vector<size_t> matches = mapping.find_free([&](size_t column) {
    const bool has_id_name = is_named_for(mapping, column, Role::kItem) ||
                             (!has_exact_name && normalize_name(mapping.get_name(column)) == "id");
    return holds_catalog_ids(table, column, catalog) && (has_id_name || !holds_numbers(table, column));
  });
  if (matches.size() == 1) mapping.assign_inferred(Role::kItem, matches[0]);
}

/// Names such as `app_id` often mean something else, so they apply only if the default positions do not.
void assign_by_weaker_names(ColumnMapping& mapping) {
  const auto is_resolved = [&](Role role) {
    const size_t column = get_default_position(role);
    const std::string_view name = mapping.get_name(column);
    const bool has_id_name =
        name.empty() || !get_id_noun(name).empty() || is_named_for(mapping, column, role);
    return mapping.is_assigned(role) || (is_position_free(mapping, role) && has_id_name);
  };
  if (std::ranges::all_of(kIdRoles, is_resolved)) return;
  for (const Role role : kIdRoles) assign_by_name(mapping, role, NameMatch::kLikely);
  // Assigning one id can invalidate the default position of the other, so the item is tried twice.
  for (const Role role : {Role::kItem, Role::kUser, Role::kItem}) {
    if (!is_position_free(mapping, role)) assign_by_name(mapping, role, NameMatch::kWeak);
  }
}

}  // namespace

void assign_named_ids(ColumnMapping& mapping, const LogContext& context) {
  assign_by_name(mapping, Role::kUser, NameMatch::kExact);
  assign_by_name(mapping, Role::kUser, NameMatch::kPossible);
  if (context.catalog != nullptr && !mapping.is_assigned(Role::kItem))
    assign_item_by_catalog(mapping, *context.catalog);
  assign_by_name(mapping, Role::kItem, NameMatch::kExact);
  const auto is_preferred_to_title = [&](size_t column) { return outranks_title(mapping.get_name(column)); };
  mapping.assign_candidate(Role::kItem, mapping.find_free(is_preferred_to_title));
  assign_by_name(mapping, Role::kItem, NameMatch::kPossible);
}

void assign_remaining_ids(ColumnMapping& mapping, const LogContext& context) {
  const Table& table = mapping.get_table();
  const bool is_history = context.use == LogUse::kHistory;
  if (is_history && table.width() == 1) mapping.assign(Role::kItem, 0);
  if (mapping.is_given(Role::kUser) && mapping.get_column(Role::kUser) == kNone) {
    if (!is_history)
      table.throw_error("only a history may have no user; pass " + format_option("columns", "user=NAME"));
    if (table.header().empty() && mapping.is_free(0)) mapping.assign_candidate(Role::kItem, {0});
  }
  if (!mapping.is_assigned(Role::kUser) && !is_named_for(mapping, 0, Role::kItem))
    assign_single_user_columns(mapping, context);
  if (!mapping.is_assigned(Role::kUser) && !mapping.is_assigned(Role::kItem)) assign_amazon_ids(mapping);
  assign_by_weaker_names(mapping);
  // A single-user export has no user column, so its first column may be the item.
  if (is_history && !mapping.is_assigned(Role::kUser) && !is_position_free(mapping, Role::kUser)) {
    if (!mapping.is_assigned(Role::kItem)) assign_by_content(mapping, Role::kItem);
    assign_history_user(mapping);
  }
  for (const Role role : kIdRoles) {
    if (!mapping.is_assigned(role)) assign_by_position(mapping, role, context);
    note_alternatives(mapping, role);
  }
}

}  // namespace tpgr
