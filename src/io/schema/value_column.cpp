// Infers the value column, which holds ratings, counts or likes.
#include <fmt/core.h>

#include <algorithm>
#include <numeric>

#include "dataset/event_types.h"
#include "io/schema/cell_counts.h"
#include "io/schema/column_profile.h"
#include "io/schema/role_inference.h"
#include "io/tables/bad_rows.h"

namespace tpgr {
namespace {

constexpr size_t kDefaultValuePosition = 2;

std::vector<size_t> find_unused_columns(const ColumnMapping& mapping) {
  return mapping.find_free([&](size_t column) { return !mapping.get_table().get_sample(column).empty(); });
}

/// Returns whether the item or the user determines the column (a price, an age), or it increases like a time.
bool is_attribute_or_clock(const ColumnMapping& mapping, size_t column) {
  const Table& table = mapping.get_table();
  const size_t user = mapping.get_column(Role::kUser);
  return is_determined_by(table, column, mapping.get_column(Role::kItem)) ||
         is_determined_by(table, column, user) || increases_within(table, column, user);
}

bool has_default_position(const ColumnMapping& mapping, size_t column) {
  return mapping.get_table().header().empty() && column == kDefaultValuePosition;
}

/// Returns the free columns whose name has exactly this `match`, and whose cells may be feedback.
std::vector<size_t> find_value_candidates(const ColumnMapping& mapping, NameMatch match,
                                          bool expects_values) {
  const Table& table = mapping.get_table();
  std::vector<size_t> candidates = mapping.find_free([&](size_t column) {
    const std::string_view name = mapping.get_name(column);
    const std::vector<std::string_view> cells = table.get_sample(column);
    if (match_name(name, Role::kValue) != match) return false;
    if (match == NameMatch::kNoMatch && !table.header().empty() && is_non_feedback_name(name)) return false;
    if (match != NameMatch::kNoMatch && (cells.empty() || is_majority(cells, is_boolean))) return true;
    const bool holds_flags = !table.header().empty() && is_majority(cells, is_boolean);
    if (!holds_flags && (!holds_numbers(table, column) || is_majority(cells, is_time))) return false;
    return (has_default_position(mapping, column) && holds_short_scale(table, column)) ||
           !is_attribute_or_clock(mapping, column);
  });
  // A constant column needs other evidence. It may be the only rating of a short history.
  const bool may_be_constant = expects_values || match != NameMatch::kNoMatch;
  if (candidates.size() == 1 && (may_be_constant || has_default_position(mapping, candidates[0])))
    return candidates;
  std::vector<size_t> varying = remove_constant_columns(table, candidates);
  return varying.empty() && may_be_constant ? candidates : varying;
}

/// Ratings have a common maximum and are mostly high, unlike codes and amounts.
bool is_distributed_like_ratings(const Table& table, size_t column) {
  const std::vector<double> numbers = sample_numbers(table, column);
  if (numbers.empty() || !is_common_scale_max(numbers.back())) return false;
  const double middle = std::midpoint(numbers.front(), numbers.back());
  const auto low_count = std::ranges::lower_bound(numbers, middle) - numbers.begin();
  const auto high_count = numbers.end() - std::ranges::upper_bound(numbers, middle);
  return numbers.size() < kMinRowsForCheck || 2 * high_count >= 3 * low_count;
}

/// Chooses among numeric columns whose names match no role.
void assign_unnamed_value(ColumnMapping& mapping, const std::vector<size_t>& candidates,
                          bool expects_values) {
  const Table& table = mapping.get_table();
  std::vector<size_t> scales = candidates;
  std::erase_if(scales, [&](size_t column) {
    return !holds_short_scale(table, column) && find_max_number(table, column) != 100;
  });
  const size_t best = scales.empty() ? candidates[0] : scales[0];
  const bool is_expected = expects_values || has_default_position(mapping, best);
  // A constant sample is no evidence.
  const bool is_only_unused =
      find_unused_columns(mapping).size() == 1 && count_distinct_cells(table.get_sample(best)) > 1;
  const bool holds_amounts =
      scales.empty() &&
      (is_only_unused || (table.header().empty() && sample_numbers(table, best).front() > 0));
  const bool has_evidence = is_expected || holds_amounts || is_distributed_like_ratings(table, best);
  // Next to other named columns, large numbers are more often ids or prices than amounts.
  const std::vector<size_t>& alternatives =
      table.header().empty() || (scales.empty() && has_evidence) ? candidates : scales;
  if (alternatives.empty()) return;
  if (alternatives.size() == 1 && has_evidence) return mapping.assign_inferred(Role::kValue, best);
  const auto is_negative = [](std::string_view cell) { return cell.starts_with('-'); };
  const bool is_signed = !scales.empty() && std::ranges::any_of(table.get_sample(best), is_negative);
  const bool is_plausible =
      has_evidence || is_only_unused || is_signed || is_common_scale_max(find_max_number(table, best));
  // In a column named `skipped` or `returned`, 1 is not a like.
  mapping.propose(Role::kValue,
                  is_plausible && !is_negative_event_word(to_lower(mapping.get_name(best))) ? best : kNone,
                  fmt::format("{} {} could be the value, and with `none` every row is a like",
                              alternatives.size() > 1 ? "each of the columns" : "column",
                              mapping.format_names(alternatives)));
}

}  // namespace

void assign_named_value(ColumnMapping& mapping) {
  for (const NameMatch match : {NameMatch::kExact, NameMatch::kPossible}) {
    if (mapping.is_assigned(Role::kValue)) return;
    std::vector<size_t> candidates = mapping.find_named(Role::kValue, match);
    std::ranges::stable_partition(candidates,
                                  [&](size_t column) { return is_rating_name(mapping.get_name(column)); });
    if (candidates.size() > 1) {
      std::vector<size_t> varying = remove_constant_columns(mapping.get_table(), candidates);
      if (!varying.empty()) candidates = std::move(varying);
    }
    mapping.assign_candidate(Role::kValue, candidates);
  }
}

void assign_remaining_value(ColumnMapping& mapping, bool expects_values) {
  for (const NameMatch match : {NameMatch::kLikely, NameMatch::kWeak, NameMatch::kNoMatch}) {
    if (mapping.is_assigned(Role::kValue)) return;
    std::vector<size_t> candidates = find_value_candidates(mapping, match, expects_values);
    if (match == NameMatch::kWeak && !candidates.empty()) {
      // Ratings under an unknown name take precedence over a weakly named amount.
      std::vector<size_t> ratings = find_value_candidates(mapping, NameMatch::kNoMatch, false);
      std::erase_if(ratings, [&](size_t column) {
        return !is_distributed_like_ratings(mapping.get_table(), column) ||
               mapping.get_table().get_sample(column).size() < kMinRowsForCheck;
      });
      candidates.insert_range(candidates.begin(), ratings);
    }
    if (match != NameMatch::kNoMatch) {
      mapping.assign_candidate(Role::kValue, candidates);
    } else if (!candidates.empty()) {
      assign_unnamed_value(mapping, candidates, expects_values);
    }
  }
}

void check_unused_columns(ColumnMapping& mapping) {
  if (mapping.is_assigned(Role::kValue)) return;
  const Table& table = mapping.get_table();
  const std::vector<size_t> unused = find_unused_columns(mapping);
  if (table.header().empty()) {
    const auto text = std::ranges::find_if(unused, [&](size_t column) {
      return !holds_numbers(table, column) &&
             !is_determined_by(table, column, mapping.get_column(Role::kItem));
    });
    if (text != unused.end()) {
      return mapping.propose(Role::kValue, kNone,
                             fmt::format("column {} holds neither numbers nor times", *text + 1));
    }
    // An empty third column means impressions without feedback.
    if (mapping.is_free(kDefaultValuePosition) && !std::ranges::contains(unused, kDefaultValuePosition))
      return mapping.assign(Role::kValue, kDefaultValuePosition);
  }
  if (unused.empty()) return;
  mapping.add_note(fmt::format("no value column, so every row counts alike; to use one of {}, pass {}",
                               mapping.format_names(unused), format_option("columns", "value=NAME")));
}

}  // namespace tpgr
