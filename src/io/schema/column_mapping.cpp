#include "io/schema/column_mapping.h"

#include <fmt/format.h>

#include <algorithm>

#include "dataset/limits.h"

namespace tpgr {

ColumnMapping::ColumnMapping(const Table& table, std::string_view option, std::vector<std::string>& notes)
    : table_(table), notes_(notes), given_roles_(kLogColumnOption.parse(option)) {
  for (const auto& [role, name] : given_roles_) {
    const size_t column = resolve_column(table_, name);
    const bool is_unknown = column == kNone && (name != "none" || role == Role::kItem);
    if (is_unknown || (column != kNone && !is_free(column))) {
      const std::string quoted = quote_excerpt(name);
      table_.throw_error("{}; in {}, set {} to one of {}",
                         is_unknown ? "no column " + quoted : "column " + quoted + " is given twice",
                         format_option("columns"), kLogColumnOption.get_key(role),
                         format_names(find_free([](size_t) { return true; })));
    }
    assign(role, column);
  }
}

std::vector<size_t> ColumnMapping::reserve_context_columns(std::string_view option) {
  const std::vector<std::string_view> names = split(option, ',');
  if (names.size() > kMaxContextKeys)
    throw InputError(fmt::format("{} has more than {} columns; remove some", format_option("context-columns"),
                                 kMaxContextKeys));
  std::vector<size_t> columns;
  for (const std::string_view name : names) {
    const size_t column = columns.emplace_back(resolve_column(table_, name));
    if (!is_free(column)) {
      table_.throw_error("{} {}; in {}, use one of {}",
                         column == kNone ? "no column" : "two options or entries name column",
                         quote_excerpt(name), format_option("context-columns"),
                         format_names(find_free([](size_t) { return true; })));
    }
    ignore(column);
  }
  return columns;
}

bool ColumnMapping::is_free(size_t column) const {
  return column < table_.width() && !std::ranges::contains(ignored_columns_, column) &&
         std::ranges::none_of(columns_, [&](const auto& entry) { return entry.second == column; });
}

std::vector<size_t> ColumnMapping::find_free(const Predicate& predicate) const {
  std::vector<size_t> columns;
  for (size_t column = 0; column < table_.width(); ++column) {
    if (is_free(column) && predicate(column)) columns.push_back(column);
  }
  return columns;
}

std::vector<size_t> ColumnMapping::find_named(Role role, NameMatch match) const {
  return find_free([&](size_t column) { return match_name(get_name(column), role) == match; });
}

void ColumnMapping::assign_inferred(Role role, size_t column) {
  assign(role, column);
  if (!table_.has_header() || matches_role(get_name(column), role)) return;
  add_note(fmt::format("took column {} for the {}; {} chooses another", format_names({column}),
                       kLogColumnOption.get_key(role), format_option("columns")));
}

void ColumnMapping::assign_candidate(Role role, const std::vector<size_t>& candidates) {
  if (is_assigned(role) || candidates.empty()) return;
  if (candidates.size() == 1) return assign_inferred(role, candidates[0]);
  propose(role, candidates[0],
          fmt::format("each of the columns {} could be the {}", format_names(candidates),
                      kLogColumnOption.get_key(role)));
}

void ColumnMapping::propose(Role role, size_t column, std::string cause) {
  assign(role, column);
  has_proposal_ = true;
  if (!std::ranges::contains(causes_, cause)) causes_.push_back(std::move(cause));
}

void ColumnMapping::require_option(std::string option, std::string cause) {
  required_options_.push_back(std::move(option));
  causes_.push_back(std::move(cause));
}

void ColumnMapping::check() const {
  if (!is_ambiguous()) return;
  std::vector<std::string> options = required_options_;
  if (has_proposal_) options.insert(options.begin(), format_columns_option());
  table_.throw_error("{}; correct these options if needed, and pass them: {}", fmt::join(causes_, "; "),
                     join_options(options));
}

std::string ColumnMapping::format_columns_option(std::map<Role, size_t> changes) const {
  changes.insert(columns_.begin(), columns_.end());
  return format_option("columns", kLogColumnOption.format(table_, changes));
}

}  // namespace tpgr
