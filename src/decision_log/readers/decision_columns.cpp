#include "decision_log/readers/decision_columns.h"

#include <fmt/format.h>

#include <algorithm>
#include <ranges>
#include <utility>

#include "io/schema/column_option.h"

namespace tpgr {
namespace {

struct DecisionRole {
  std::string_view name;
  size_t DecisionColumns::* column;
  /// Space-separated normalized names, which rank above and below the names of `interaction_role`.
  std::string_view preferred_names;
  std::string_view fallback_names;
  std::optional<Role> interaction_role;
  std::string_view required_content;  ///< Describes a required column in errors. Empty if it is optional.
};

constexpr std::array<DecisionRole, 8> kDecisionRoles{{
    {"item", &DecisionColumns::item, "", "action actionid arm armid", Role::kItem, "the item that was shown"},
    {"propensity", &DecisionColumns::propensity, "propensity propensities propensityscore pscore",
     "probability prob proba actionprob actionprobability loggingprob loggingprobability", std::nullopt,
     "the probability with which the item was shown"},
    {"value", &DecisionColumns::value, "reward", "conversion converted", Role::kValue,
     "the user's feedback, such as a rating or a click"},
    {"session", &DecisionColumns::session, "session sessionid", "", Role::kUser},
    {"decision", &DecisionColumns::decision, "decision decisionid", "requestid slate slateid"},
    {"position", &DecisionColumns::position, "position", "rank slot pos"},
    {"time", &DecisionColumns::time, "", "", Role::kTime},
    {"waiting", &DecisionColumns::waiting, "waiting", "pending"},
}};

constexpr int kExactNameScore = 4;

/// Returns how well the column `name` matches `role`, from 0 (no match) to 5.
int score_column_name(const DecisionRole& role, std::string_view name) {
  const auto is_listed = [word = normalize_name(name)](std::string_view words) {
    return std::ranges::contains(split(words, ' '), word);
  };
  if (is_listed(role.preferred_names)) return 5;
  const NameMatch match =
      role.interaction_role ? match_name(name, *role.interaction_role) : NameMatch::kNoMatch;
  if (match == NameMatch::kExact || match == NameMatch::kPossible)
    return match == NameMatch::kExact ? kExactNameScore : 3;
  // In a decision log, `app_id` and `hours` are more often context than the action and its reward.
  return is_listed(role.fallback_names) ? 2 : int{match != NameMatch::kNoMatch};
}

/// Parses a value such as "item=sku,propensity=3". The result is keyed by index into kDecisionRoles.
std::map<size_t, std::string_view> parse_requested_columns(std::string_view text) {
  const auto keys =
      kDecisionRoles | std::views::transform(&DecisionRole::name) | std::ranges::to<std::vector>();
  return parse_column_assignments(
      "columns", text, keys,
      {{"user", "session"}, {"rating", "value"}, {"reward", "value"}, {"probability", "propensity"}}, false);
}

[[noreturn]] void throw_column_error(const Table& table, const DecisionRole& role, std::string_view cause) {
  const std::string option = format_option("columns", fmt::format("{}=COLUMN", role.name));
  table.throw_error(fmt::format("{}; pass {} with its name or number", cause, option));
}

bool is_assigned(const DecisionColumns& columns, size_t column) {
  return std::ranges::any_of(kDecisionRoles,
                             [&](const auto& role) { return columns.*role.column == column; });
}

size_t find_requested_column(const Table& table, const DecisionColumns& columns, const DecisionRole& role,
                             std::string_view name) {
  const size_t column = resolve_column(table, name);
  if (column == kNone && name == "none" && role.required_content.empty()) return kNone;
  if (column == kNone) throw_column_error(table, role, "no column " + quote_excerpt(name));
  if (is_assigned(columns, column))
    throw_column_error(table, role, fmt::format("column {} is given twice", quote_excerpt(name)));
  return column;
}

size_t infer_decision_column(const Table& table, const DecisionColumns& columns, const DecisionRole& role) {
  std::vector<size_t> best;
  int best_score = 1;
  for (size_t column = 0; column < table.header().size(); ++column) {
    const int score = is_assigned(columns, column) ? 0 : score_column_name(role, table.header()[column]);
    // A context column such as `user_country` must not become the session through a partial match.
    const bool is_context = std::ranges::contains(std::views::values(columns.context), column);
    if (score < best_score || (is_context && score < kExactNameScore)) continue;
    if (score > std::exchange(best_score, score)) best.clear();
    best.push_back(column);
  }
  const auto quote_name = [&](size_t rank) { return quote_excerpt(table.get_column_name(best[rank])); };
  if (best.size() > 1)
    throw_column_error(
        table, role, fmt::format("both {} and {} could be the {}", quote_name(0), quote_name(1), role.name));
  if (best.empty() && !role.required_content.empty())
    throw_column_error(table, role,
                       fmt::format("found no {} column, which holds {}", role.name, role.required_content));
  return best.empty() ? kNone : best[0];
}

std::map<std::string, size_t> find_context_columns(const Table& table, std::string_view option,
                                                   std::span<const std::string> context_keys) {
  std::map<std::string, size_t> columns;
  for (const std::string& key : context_keys) {
    if (const size_t column = find_name(table.header(), key); column != kNone) columns[key] = column;
  }
  for (const std::string_view name : split(option, ',')) {
    const size_t column = resolve_column(table, name);
    if (column == kNone)
      table.throw_error("no column {}; correct {}", quote_excerpt(name), format_option("context-columns"));
    columns[is_number(name) ? fmt::format("column{}", name) : std::string(name)] = column;
  }
  for (const size_t column : std::views::values(columns)) {
    if (!table.is_readable(column))
      table.throw_error("the type of column {} is not supported as a context; convert it to text or numbers",
                        table.quote_column_name(column));
  }
  return columns;
}

}  // namespace

TableOptions make_decision_table_options(const ReadOptions& options) {
  const auto is_known_header = [requested = parse_requested_columns(options.columns), &options](Cells cells) {
    if (options.header == "no") return false;
    const auto is_named = [&](const DecisionRole& role) {
      return std::ranges::any_of(cells,
                                 [&](std::string_view cell) { return score_column_name(role, cell) > 0; });
    };
    const auto is_requested = [&](const auto& pair) {
      return pair.second != "none" && !is_number(pair.second) && find_name(cells, pair.second) != kNone;
    };
    return std::ranges::any_of(requested, is_requested) ||
           (std::ranges::count_if(kDecisionRoles, is_named) >= 2 && std::ranges::none_of(cells, is_number));
  };
  return {.separators = {kDoubleColons, kTabs, kSemicolons, kCommas, kPipes, kSpaces},
          .is_known_header = is_known_header,
          .header = options.header,
          .header_hint =
              fmt::format("pass {} or {}", format_option("header", "yes"), format_option("header", "no"))};
}

DecisionColumns choose_decision_columns(const Table& table, const ReadOptions& options,
                                        std::span<const std::string> context_keys,
                                        std::vector<std::string>& notes) {
  if (table.width() == 0)
    table.throw_error("it is empty; it needs columns for the item, its propensity and a value");
  table.check_width();
  notes = table.notes();
  DecisionColumns columns;
  const size_t settled = find_name(table.header(), "settled");
  const size_t type = find_name(table.header(), "type");
  const bool is_export = settled != kNone && type != kNone;
  if (!is_export) columns.context = find_context_columns(table, options.context_columns, context_keys);
  const auto requested = parse_requested_columns(options.columns);
  for (const auto& [index, name] : requested)
    columns.*kDecisionRoles[index].column =
        find_requested_column(table, columns, kDecisionRoles[index], name);
  // Times only order a session's decisions, and positions only order a decision's items.
  const auto is_unused = [&](const DecisionRole& role) {
    return (role.name == "time" && columns.session == kNone) ||
           (role.name == "position" && columns.decision == kNone);
  };
  for (const auto [index, role] : std::views::enumerate(kDecisionRoles)) {
    if (!is_unused(role) && !requested.contains(index))
      columns.*role.column = infer_decision_column(table, columns, role);
  }
  for (const DecisionRole& role : kDecisionRoles | std::views::filter(is_unused))
    columns.*role.column = kNone;

  if (is_export) {
    columns.settled = settled;
    columns.type = type;
    columns.request = find_name(table.header(), "request");
    columns.occurred = find_name(table.header(), "occurred");
    return columns;
  }
  std::vector<std::string> chosen;
  for (const DecisionRole& role : kDecisionRoles) {
    if (columns.*role.column != kNone)
      chosen.push_back(fmt::format("{}={}", role.name, table.get_column_name(columns.*role.column)));
  }
  if (!columns.context.empty())
    chosen.push_back(fmt::format("context={}", fmt::join(std::views::keys(columns.context), "+")));
  notes.push_back(
      fmt::format("{}: read with {}{}", table.name(), fmt::join(chosen, ", "),
                  columns.session == kNone ? "; each decision is treated as a new user's first" : ""));
  auto missing_keys = context_keys | std::views::filter([&](const std::string& key) {
                        return !columns.context.contains(key);
                      });
  if (!missing_keys.empty()) {
    notes.push_back(
        fmt::format("{}: these context keys of the model have no column, so their values are missing: {}",
                    table.name(), fmt::join(missing_keys, ", ")));
  }
  return columns;
}

}  // namespace tpgr
