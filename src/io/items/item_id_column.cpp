// Infers the id column of an item file or id file from two kinds of evidence:
//  1. A prior from each column's name and position selects the initial candidate.
//  2. Pairwise comparisons let another column replace it if that column matches more of the known ids.
// Text matches are strong evidence. Integer matches are weak, because ranks and counts match by chance.
#include <fmt/core.h>

#include <algorithm>

#include "dataset/id_normalization.h"
#include "io/items/item_columns.h"
#include "io/schema/cell_counts.h"
#include "io/schema/item_names.h"
#include "io/tables/bad_rows.h"

namespace tpgr {
namespace {

/// So many matches are unlikely to be chance.
constexpr size_t kMinConclusiveMatches = 20;

/// How strongly a column's name and position suggest that it holds the ids, in ascending order.
enum class IdPrior : std::uint8_t {
  kUnlikely,
  kFirstRowNumber,  ///< The first column, with a name such as `index`.
  kFirst,           ///< Any other first column.
  kNoun,            ///< `artist`
  kCode,            ///< `isbn`, `slug`
  kFirstDistinct,   ///< The first column, without duplicates.
  kSuffixed,        ///< `artist_id`
  kPlain,           ///< `id`, `item`, `item_id`
  kFirstNamed,      ///< The first column, with an id's name.
};

struct IdCandidate {
  size_t column = 0;
  std::string_view name;
  std::vector<std::string_view> sample;
  IdPrior prior = IdPrior::kUnlikely;
  bool has_item_name = false;
  bool has_row_number_name = false;
  bool is_excluded = false;  ///< Its name denotes users, ratings or prices, so its matches are ignored.
  bool is_numeric = false;
  bool has_spaces = false;
  bool is_row_sequence = false;  ///< Its values are 0, 1, 2, ... or 1, 2, 3, ...
  double distinct_fraction = 0;
  double distinct_count = 0;    ///< Estimated for the rows in which matches were counted.
  size_t match_count = 0;       ///< Distinct known ids in those rows.
  bool has_text_match = false;  ///< One of them is not a short number.
};

enum class IdComparison : std::uint8_t { kKeepCurrent, kPreferOther, kAmbiguous };

IdPrior compute_id_prior(const Table& table, const IdCandidate& candidate) {
  const std::string_view name = candidate.name;
  const bool is_first = candidate.column == 0;
  const bool is_distinct = candidate.distinct_fraction == 1;
  if (table.header().empty()) return is_first ? IdPrior::kFirst : IdPrior::kUnlikely;
  if (!candidate.has_item_name) {
    if (!is_first || candidate.is_excluded || get_name_strength(name, Role::kTitle) > 0)
      return IdPrior::kUnlikely;
    if (candidate.has_row_number_name) return IdPrior::kFirstRowNumber;
    const auto is_fraction = [](std::string_view cell) { return is_number(cell) && cell.contains('.'); };
    const bool is_attribute = is_attribute_name(name) || is_majority(candidate.sample, is_fraction);
    return table.is_ordered() && is_distinct && !is_attribute ? IdPrior::kFirstDistinct : IdPrior::kFirst;
  }
  const std::string word = normalize_name(name);
  const bool is_plain = word == "id" || word == "item" || word == "itemid";
  const bool is_noun = is_item_noun(name) && !is_plain;
  if (is_first && table.is_ordered() && is_item_list_name(name) && !is_noun) return IdPrior::kFirstNamed;
  if (is_plain) return IdPrior::kPlain;
  if (is_item_list_name(name) && !get_id_noun(name).empty()) return IdPrior::kSuffixed;
  if (is_first && table.is_ordered()) return IdPrior::kFirstDistinct;
  return is_noun ? IdPrior::kNoun : IdPrior::kCode;
}

IdCandidate make_id_candidate(const Table& table, size_t column) {
  IdCandidate candidate{.column = column, .sample = table.get_sample(column)};
  const Cells sample = candidate.sample;
  if (!table.header().empty()) {
    const std::string_view name = candidate.name = table.header()[column];
    candidate.has_item_name = is_item_list_name(name) || is_generic_id_name(name);
    candidate.has_row_number_name = is_row_number_name(name);
    candidate.is_excluded = !candidate.has_item_name && !candidate.has_row_number_name &&
                            (match_name(name, Role::kUser) >= NameMatch::kLikely ||
                             match_name(name, Role::kValue) == NameMatch::kExact ||
                             (is_metadata_name(name) && get_id_noun(name).empty()));
  }
  candidate.is_numeric = is_majority(sample, is_number);
  candidate.has_spaces = is_majority(sample, [](std::string_view cell) { return cell.contains(' '); });
  candidate.is_row_sequence = !sample.empty();
  for (size_t row = 0; row < sample.size(); ++row)
    candidate.is_row_sequence &= sample[row] == std::to_string(row + (sample[0] == "0" ? 0 : 1));
  if (!sample.empty())
    candidate.distinct_fraction = static_cast<double>(count_distinct_cells(candidate.sample)) / sample.size();
  candidate.prior = compute_id_prior(table, candidate);
  return candidate;
}

bool have_same_format(const IdCandidate& left, const IdCandidate& right) {
  return left.is_numeric == right.is_numeric && left.has_spaces == right.has_spaces;
}

class IdColumnFinder {
 public:
  IdColumnFinder(const ItemFile& file, const IdTable& known_ids)
      : file_(file), table_(*file.table), known_ids_(known_ids) {
    for (size_t column = 0; column < table_.width(); ++column) {
      IdCandidate& candidate = candidates_.emplace_back(make_id_candidate(table_, column));
      std::vector<ItemId> matches;
      for (const std::string_view cell : candidate.sample) add_match(cell, matches);
      set_matches(candidate, std::move(matches), candidate.sample.size());
    }
    if (file.use == ItemFileUse::kSelect) return;
    if (const size_t title = file.find_given_column(Role::kTitle).value_or(kNone); title != kNone)
      candidates_[title].prior = IdPrior::kUnlikely;
  }

  /// Throws InputError if two columns are equally plausible, or none is.
  size_t find_id_column() {
    if (!is_sample_conclusive()) count_matches_in_all_rows();
    const IdCandidate& best = find_best();
    for (const IdCandidate& other : candidates_) {
      if (&other != &best) check_unambiguous(best, other);
    }
    check_matches(best);
    return best.column;
  }

  /// Returns whether `column` clearly does not hold the ids.
  bool is_ruled_out(size_t column) const {
    const IdCandidate& given = candidates_[column];
    const IdCandidate& best = find_best();
    if (2 * given.match_count < best.match_count) return true;
    return best.has_item_name && !given.has_item_name &&
           (given.has_row_number_name || given.is_excluded || given.match_count == 0);
  }

 private:
  using enum IdComparison;

  void add_match(std::string_view cell, std::vector<ItemId>& matches) const {
    if (const ItemId item = find_known_id(known_ids_, cell); item != kNone) matches.push_back(item);
  }

  void set_matches(IdCandidate& candidate, std::vector<ItemId> matches, size_t row_count) const {
    constexpr size_t kMinUnambiguousDigits = 10;  // Longer than any count, price or year.
    std::ranges::sort(matches);
    matches.erase(std::ranges::unique(matches).begin(), matches.end());
    candidate.has_text_match = std::ranges::any_of(matches, [&](ItemId item) {
      return !is_number(known_ids_[item]) || known_ids_[item].size() >= kMinUnambiguousDigits;
    });
    candidate.match_count = matches.size();
    candidate.distinct_count = candidate.distinct_fraction * row_count;
  }

  /// Returns false if all rows must be scanned: a large file's first rows may have none of the known ids.
  bool is_sample_conclusive() const {
    if (known_ids_.size() == 0 || table_.get_aligned_sample(0).size() < kSampleRows / 2) return true;
    const IdCandidate& best = find_best();
    const bool has_alternative = std::ranges::any_of(candidates_, [&](const IdCandidate& other) {
      return &other != &best && (other.prior >= best.prior || compare(best, other) != kKeepCurrent);
    });
    return !has_alternative && (best.match_count >= kMinConclusiveMatches || file_.use == ItemFileUse::kAdd);
  }

  void count_matches_in_all_rows() {
    std::vector<std::vector<ItemId>> matches(candidates_.size());
    size_t row_count = 0;
    table_.any_row([&](const Row& row) {
      ++row_count;
      for (const IdCandidate& candidate : candidates_) {
        if (!candidate.is_excluded && !candidate.sample.empty())
          add_match(row.cell(candidate.column), matches[candidate.column]);
      }
      return false;
    });
    for (IdCandidate& candidate : candidates_)
      set_matches(candidate, std::move(matches[candidate.column]), row_count);
  }

  const IdCandidate& find_best() const {
    const IdCandidate* best = &*std::ranges::max_element(candidates_, {}, [](const IdCandidate& candidate) {
      return std::pair(candidate.prior, candidate.prior == IdPrior::kUnlikely ? 0 : candidate.match_count);
    });
    for (const IdCandidate& other : candidates_) {
      if (&other != best && compare(*best, other) == kPreferOther) best = &other;
    }
    return *best;
  }

  /// Decides whether the matches of `other` outweigh the name and position of `current`.
  IdComparison compare(const IdCandidate& current, const IdCandidate& other) const {
    if (other.is_excluded || other.sample == current.sample) return kKeepCurrent;
    // `other` needs 80% of the matches of `current`, and half of the matches that it could have.
    if (other.match_count == 0 || 5 * other.match_count < 4 * current.match_count) return kKeepCurrent;
    const double max_matches = std::min<double>(other.distinct_count, known_ids_.size());
    const bool is_named_text_id = other.has_item_name && other.has_text_match;
    if (2 * other.match_count < max_matches && !is_named_text_id) return kKeepCurrent;
    if (!other.has_text_match) return compare_integer_names(current, other);

    if (other.match_count <= current.match_count) return kKeepCurrent;
    // New items may refer to known ones, in a column such as `replaces`.
    if (file_.use == ItemFileUse::kAdd && !other.has_item_name && have_same_format(current, other) &&
        get_name_strength(other.name, Role::kTitle) == 0)
      return current.has_item_name ? kKeepCurrent : kAmbiguous;
    return kPreferOther;
  }

  /// Continues `compare` if `other` matches only integers. Names take precedence over match counts.
  IdComparison compare_integer_names(const IdCandidate& current, const IdCandidate& other) const {
    // A column of few distinct integers is a category or a count. Only an id file may repeat ids so often.
    if (other.distinct_fraction <= 0.5 && !covers_known_ids(other) && file_.use != ItemFileUse::kSelect)
      return kKeepCurrent;

    // A better name keeps `current`, unless it should match the log and has no match at all.
    const std::string current_name = normalize_name(current.name);
    const bool is_other_id_name =
        other.has_item_name || !get_id_noun(other.name).empty() || normalize_name(other.name) == "id";
    if (other.has_row_number_name || current_name == "item" || current_name == "itemid" ||
        (current.has_item_name && !is_other_id_name))
      return current.match_count == 0 && file_.use == ItemFileUse::kDescribe ? kAmbiguous : kKeepCurrent;

    // New items are not expected to match.
    if (file_.use == ItemFileUse::kAdd && !current.is_row_sequence &&
        (current.has_item_name || have_same_format(current, other)))
      return kKeepCurrent;

    const bool is_other_better_named =
        other.has_item_name || (is_other_id_name && current.has_row_number_name);
    if (!current.has_item_name && is_other_better_named) return kPreferOther;
    return compare_integer_matches(current, other);
  }

  /// Continues `compare` if the names do not decide.
  IdComparison compare_integer_matches(const IdCandidate& current, const IdCandidate& other) const {
    if (4 * other.match_count > 5 * current.match_count) {
      const bool is_decisive = other.match_count > 2 * current.match_count ||
                               (current.is_row_sequence && other.match_count >= kMinConclusiveMatches);
      const bool is_plausible =
          other.has_item_name ||
          (current.has_item_name ? covers_known_ids(other) : file_.use != ItemFileUse::kAdd);
      if (is_decisive && is_plausible) return kPreferOther;
      return is_plausible || !current.has_item_name ? kAmbiguous : kKeepCurrent;
    }
    // The match counts are within 25% of each other, so `current` stays unless it may be a row number.
    if (file_.use == ItemFileUse::kSelect && !current.has_item_name) return kAmbiguous;
    const bool is_weakly_named =
        !current.has_item_name || (normalize_name(current.name) == "id" && other.has_item_name);
    const bool may_be_row_number = current.is_row_sequence && is_weakly_named;
    return may_be_row_number && other.distinct_fraction == 1 ? kAmbiguous : kKeepCurrent;
  }

  bool covers_known_ids(const IdCandidate& candidate) const {
    return 2 * candidate.match_count >= known_ids_.size();
  }

  void check_unambiguous(const IdCandidate& best, const IdCandidate& other) const {
    const bool is_tie = best.has_item_name && other.has_item_name && best.prior == other.prior &&
                        best.match_count == other.match_count;
    if (!is_tie && compare(best, other) != kAmbiguous) return;
    if (file_.use == ItemFileUse::kSelect && table_.header().empty() && best.sample.size() == 1)
      table_.throw_error("its only line has several ids; give one id a line");
    const bool is_other_first = other.match_count > best.match_count || best.is_row_sequence;
    const IdCandidate& first = is_other_first ? other : best;
    const IdCandidate& second = is_other_first ? best : other;
    table_.throw_error(fmt::format("both {} and {} could hold the item ids; pass {} or {}",
                                   format_name(first), format_name(second), file_.format_hint(first.column),
                                   file_.format_hint(second.column)));
  }

  /// Throws InputError if the file should contain known ids, and `best` has almost none.
  void check_matches(const IdCandidate& best) const {
    constexpr double kMinMatchFraction = 0.02;
    if (file_.use == ItemFileUse::kSelect) {
      if (best.has_item_name || best.match_count > 0) return;
      table_.throw_error(
          fmt::format("found no column of item ids: none of its {} columns is named like one or has an id of "
                      "the model; give one id a line, or pass {}",
                      table_.width(), format_option("item-columns", "id=NUMBER")));
    }
    const double expected_count = std::min<double>(best.distinct_count, known_ids_.size());
    // A few rows under a name such as `id` are more likely new items than the wrong file.
    const bool may_be_new = best.has_item_name && best.distinct_count < kMinRowsForCheck;
    if (file_.use == ItemFileUse::kAdd || table_.width() == 1 || may_be_new ||
        best.match_count >= kMinMatchFraction * expected_count)
      return;
    table_.throw_error(fmt::format(
        "no column matches the log's item ids: {} has {} of them, and starts with {} where the log has {}; "
        "give this log's item file, or pass {} to add these as other items",
        format_name(best), best.match_count, quote_excerpt(best.sample[0]), quote_excerpt(known_ids_[0]),
        file_.format_hint(best.column)));
  }

  std::string format_name(const IdCandidate& candidate) const {
    return candidate.name.empty() ? fmt::format("column {}", candidate.column + 1)
                                  : quote_excerpt(candidate.name);
  }

  const ItemFile& file_;
  const Table& table_;
  const IdTable& known_ids_;
  std::vector<IdCandidate> candidates_;
};

}  // namespace

size_t choose_id_column(const ItemFile& file, const IdTable& known_ids, std::vector<std::string>& notes) {
  const std::optional<size_t> given = file.find_given_column(Role::kItem);
  // A column number in a shared option may be meant for the other file, so it is verified. A name is not.
  if (given && !(file.is_option_shared && is_number(file.option.columns.at(Role::kItem)))) return *given;
  IdColumnFinder finder(file, known_ids);
  if (given && !finder.is_ruled_out(*given)) return *given;
  const size_t column = finder.find_id_column();
  if (given) {
    notes.push_back(fmt::format("{}: its ids are in column {}; {} applies only to the other file",
                                file.table->name(), quote_excerpt(file.table->get_column_name(column)),
                                format_option("item-columns")));
  }
  return column;
}

}  // namespace tpgr
