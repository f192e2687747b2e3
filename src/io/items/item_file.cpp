#include "io/items/item_file.h"

#include <fmt/core.h>

#include <algorithm>
#include <ranges>
#include <set>

#include "dataset/id_normalization.h"
#include "io/formats/open_files.h"
#include "io/formats/parquet_source.h"
#include "io/items/item_columns.h"
#include "io/schema/column_option.h"
#include "io/schema/column_profile.h"
#include "io/schema/item_names.h"

namespace tpgr {
namespace {

constexpr std::array<ColumnKey, 2> kItemColumnKeys{{{Role::kItem, "id"}, {Role::kTitle, "title"}}};
constexpr ColumnOption kItemColumnSyntax{"item-columns", kItemColumnKeys};

ItemColumnOption parse_item_column_option(std::string_view text) {
  ItemColumnOption option;
  std::string column_parts;
  for (const std::string_view part : split(text, ',')) {
    const size_t equals = part.find('=');
    if (equals != std::string_view::npos && trim(part.substr(0, equals)) == "header") {
      const std::string_view value = trim(part.substr(equals + 1));
      option.has_header = parse_boolean(value);
      if (!option.has_header) {
        throw InputError(fmt::format("{}: header is {}; write header=yes or header=no",
                                     format_option("item-columns"), quote_excerpt(value)));
      }
    } else {
      column_parts += fmt::format("{},", part);
    }
  }
  option.columns = kItemColumnSyntax.parse(column_parts);
  if (option.columns.contains(Role::kItem) && option.columns.at(Role::kItem) == "none")
    throw InputError(format_option("item-columns") + ": id cannot be none; give its column's name or number");
  return option;
}

/// Returns an in-memory source that, unlike a pipe, can be opened repeatedly. It does not copy the text.
Source load_reusable_source(const Source& source, MemberKind member) {
  if (Source resolved = resolve_parquet(source, "items"); resolved.frame() != nullptr) return resolved;
  const auto file = std::make_shared<TextFile>(open_text(source, member));
  return Source(std::make_shared<const FileContent>(
      FileContent{.name = file->name(),
                  .bytes = std::make_shared<const Array<char>>(Array<char>::borrow(file->text(), file)),
                  .mapping = file->get_mapping(),
                  .containers = file->get_decoding_steps()}));
}

/// Returns whether the lines of an id file match more ids unsplit, as "Good, Bad and Ugly" does.
bool has_one_id_per_line(const Table& lines, const Table& columns, const IdTable& known_ids) {
  const size_t known_line_count = count_known_ids(known_ids, lines.get_sample(0));
  for (size_t column = 0; column < columns.width(); ++column) {
    if (count_known_ids(known_ids, columns.get_sample(column)) > known_line_count) return false;
  }
  return true;
}

enum class FirstRow : std::uint8_t { kItem, kNamedHeader, kInferredHeader, kAmbiguous };

/// The first row is a header if the sum of its cells' scores reaches this, and ambiguous if it is one less.
constexpr int kHeaderScore = 3;

bool is_explicit_id_name(std::string_view cell) {
  return is_item_list_name(cell) && !is_item_noun(cell);
}

/// Scores how much `first` differs in format from the cells `below` it, from 0 to kHeaderScore.
int compute_header_score(std::string_view first, Cells below, bool is_row_without_digits) {
  constexpr size_t kMinConclusiveRows = 5;
  const auto all_below = [&](auto predicate) { return std::ranges::all_of(below, predicate); };
  if (first.empty() || below.empty()) return 0;
  if (all_below(is_number_or_time) || (!has_digit(first) && all_below(has_digit)))
    return below.size() >= kMinConclusiveRows && is_row_without_digits ? kHeaderScore : 2;
  if (below.size() < 2 || !is_row_without_digits) return 0;

  const auto has_capital = [](std::string_view cell) { return to_lower(cell) != cell; };
  if (all_below([&](std::string_view cell) { return has_capital(cell) != has_capital(first); })) return 2;
  const auto has_word_break = [](std::string_view cell) {
    return cell.find_first_of(" -/|") != std::string_view::npos;
  };
  const bool is_categorical = 4 * count_distinct_cells({below.begin(), below.end()}) <= below.size();
  return is_categorical || (!has_word_break(first) && all_below(has_word_break)) ? 1 : 0;
}

/// Classifies a first row that has no known column names, by comparing it with the rows below.
FirstRow compare_first_row(const Table& table, Cells first, const IdTable& known_ids) {
  if (std::ranges::any_of(first, is_number_or_time) || std::ranges::any_of(first, is_null_literal))
    return FirstRow::kItem;
  const bool is_without_digits = std::ranges::none_of(first, has_digit);
  int score = 0;
  bool is_only_unknown_id = false;
  for (size_t column = 0; column < first.size(); ++column) {
    const std::vector<std::string_view> sample = table.get_sample(column);
    if (first[column].empty() || sample.size() < 2) continue;
    const Cells below = Cells(sample).subspan(1);
    if (std::ranges::contains(below, first[column])) return FirstRow::kItem;
    const bool is_numeric = std::ranges::all_of(below, is_number_or_time);
    // The first two columns may be an id and a title. In any other, text above numbers is a header.
    if (is_numeric && column >= 2) score += kHeaderScore;
    int column_score = compute_header_score(first[column], below, is_without_digits);
    if (!is_numeric && is_without_digits && count_known_ids(known_ids, below) == below.size()) {
      // This may be a header or a new item. A hyphen suggests an item's slug.
      is_only_unknown_id |= below.size() > 1 && !first[column].contains('-');
      column_score = std::max(column_score, 1);
    }
    score += first.size() == 1 && !is_numeric ? std::min(column_score, kHeaderScore - 1) : column_score;
  }
  if (score >= kHeaderScore) return FirstRow::kInferredHeader;
  return score == kHeaderScore - 1 || is_only_unknown_id ? FirstRow::kAmbiguous : FirstRow::kItem;
}

/// Returns whether the names in `cells` alone show that the row is a header.
bool is_item_header(Cells cells) {
  // A noun such as "Book" counts only in the first column. Elsewhere it may be a title or a category.
  std::set<std::string> names;
  if (is_item_noun(cells[0])) names.insert(normalize_name(cells[0]));
  for (const std::string_view cell : cells) {
    if (is_explicit_id_name(cell) || is_generic_id_name(cell) || is_attribute_name(cell) ||
        matches_role(cell, Role::kTitle))
      names.insert(normalize_name(cell));
  }
  const bool has_id_name = std::ranges::any_of(cells, is_explicit_id_name);
  if (std::ranges::any_of(cells, is_number)) return has_id_name && names.size() >= 2 && !is_number(cells[0]);
  // After the first column, `ID` may be a value, but `book_id` cannot be.
  const auto is_suffixed = [](auto cell) { return is_item_list_name(cell) && has_id_suffix(cell); };
  return is_explicit_id_name(cells[0]) || std::ranges::any_of(cells, is_suffixed) ||
         (names.size() >= 2 && (has_id_name || !has_digit(cells[0])));
}

/// Classifies the `first` row of `table` by its names, or else by how it differs from the rows below it.
FirstRow classify_first_row(const Table& table, Cells first, const IdTable& known_ids) {
  std::vector<size_t> known_counts;
  std::set<std::string> distinct_names;
  bool has_equal_cells = false;
  for (size_t column = 0; column < table.width(); ++column) {
    known_counts.push_back(count_known_ids(known_ids, table.get_sample(column)));
    const std::string name = normalize_name(first[column]);
    has_equal_cells |= !name.empty() && !distinct_names.insert(name).second;
  }
  if (is_item_header(first)) return FirstRow::kNamedHeader;
  const size_t id_column = std::ranges::max_element(known_counts) - known_counts.begin();
  if (find_known_id(known_ids, first[id_column]) != kNone) return FirstRow::kItem;
  // A header's names are distinct, so a row such as `belt,Belt` is an item.
  if (has_equal_cells && first.size() <= 3) return FirstRow::kItem;

  const bool has_names = is_item_noun(first[0]) || is_generic_id_name(first[0]) ||
                         (has_name_for(first, Role::kTitle) && std::ranges::any_of(first, is_item_noun));
  if (has_names && std::ranges::none_of(first, is_number) &&
      std::ranges::count(table.get_sample(0), first[0]) <= 1)
    return FirstRow::kNamedHeader;
  return compare_first_row(table, first, known_ids);
}

FirstRow choose_first_row(const ItemFile& file, const IdTable& known_ids) {
  const bool is_id_file = file.use == ItemFileUse::kSelect;
  // `header=` applies only to the command's item file. In an id file, a header is just an unknown id.
  if (file.option.has_header && !is_id_file)
    return *file.option.has_header ? FirstRow::kNamedHeader : FirstRow::kItem;
  std::vector<std::string_view> first(file.table->width());
  for (size_t column = 0; column < file.table->width(); ++column)
    first[column] = file.table->get_aligned_sample(column)[0];
  if (has_given_column_name(file.option.columns, first)) return FirstRow::kNamedHeader;
  return classify_first_row(*file.table, first, known_ids);
}

/// Reopens `file.table`, which was opened without a header, if it has a header or one id per line.
void resolve_header(ItemFile& file, const Source& content, TableOptions options, const IdTable& known_ids) {
  const bool is_id_file = file.use == ItemFileUse::kSelect;
  const FirstRow first_row = choose_first_row(file, known_ids);
  const std::string first_cell = quote_excerpt(file.table->get_aligned_sample(0)[0]);
  if (first_row == FirstRow::kAmbiguous && !is_id_file) {
    file.table->throw_error(
        "cannot tell whether the row that starts with {} is a header; pass {} if it is, or {} if it is an "
        "item",
        first_cell, file.format_hint(kNone, true), file.format_hint(kNone, false));
  }
  if (is_id_file && first_row != FirstRow::kNamedHeader && file.table->width() > 1) {
    auto lines =
        open_table(content, {.separators = {}, .is_known_header = options.is_known_header, .header = "no"});
    if (has_one_id_per_line(*lines, *file.table, known_ids) &&
        (!file.option.columns.contains(Role::kItem) || count_known_ids(known_ids, lines->get_sample(0)) > 0))
      file.table = std::move(lines);
  }
  const bool is_id_list = is_id_file && file.table->width() == 1;
  if (first_row != FirstRow::kNamedHeader && (first_row != FirstRow::kInferredHeader || is_id_list)) return;
  options.header = "yes";
  file.table = open_table(content, options);
  if (first_row == FirstRow::kInferredHeader) {
    file.open_notes.push_back(
        fmt::format("{}: read the row that starts with {} as a header", file.table->name(), first_cell));
  }
}

}  // namespace

ItemFile ItemFile::open(const Source& source, ItemFileUse use, const IdTable& known_ids,
                        const ReadOptions& options) {
  ItemFile file{.use = use,
                .option = parse_item_column_option(options.item_columns),
                .skip_bad_rows = options.skip_bad_rows};
  if (source.empty()) return file;
  const bool is_id_file = use == ItemFileUse::kSelect;
  const Source content = load_reusable_source(source.in_encoding(options.encoding),
                                              is_id_file ? MemberKind::kOther : MemberKind::kItems);
  const auto is_header = [&](Cells cells) {
    return has_given_column_name(file.option.columns, cells) || is_item_header(cells);
  };
  const TableOptions table_options{.separators = {kDoubleColons, kTabs, kSemicolons, kCommas, kPipes},
                                   .is_known_header = is_header,
                                   .header = "no"};
  file.table = open_table(content, table_options);

  // JSON and in-memory tables declare their column names, so only delimited text needs inference.
  if (content.frame() == nullptr && !file.table->has_header() && file.table->width() > 0)
    resolve_header(file, content, table_options, known_ids);
  file.open_notes.insert_range(file.open_notes.begin(), file.table->notes());
  return file;
}

std::optional<size_t> ItemFile::find_given_column(Role role) const {
  const auto given = option.columns.find(role);
  if (given == option.columns.end()) return {};
  const size_t column = resolve_column(*table, given->second);
  if (column != kNone || given->second == "none") return column;
  if (is_option_shared && role == Role::kItem) return {};
  const std::vector<size_t> all_columns(std::from_range, std::views::iota(size_t{0}, table->width()));
  table->throw_error("{} names column {}, which it lacks; use one of {}", format_option("item-columns"),
                     quote_excerpt(given->second), format_column_names(*table, all_columns));
}

std::string ItemFile::format_hint(size_t id_column, std::optional<bool> has_header) const {
  std::map<Role, size_t> indices;
  for (const auto& [role, name] : option.columns) {
    if (const size_t column = resolve_column(*table, name); column != kNone || name == "none")
      indices[role] = column;
  }
  if (id_column != kNone) indices[Role::kItem] = id_column;
  std::string value = kItemColumnSyntax.format(*table, indices);
  if (!has_header) has_header = option.has_header;
  if (has_header) value += fmt::format("{}header={}", indices.empty() ? "" : ",", *has_header ? "yes" : "no");
  return format_option("item-columns", value);
}

void ItemFile::for_each_row(const std::function<void(const Row&)>& visit_row,
                            std::vector<std::string>& notes) const {
  const Cells header = table->header();
  // Concatenated exports repeat their header.
  const auto is_header = [&](const Row& row) {
    size_t column = 0;
    while (column < header.size() && table->is_readable(column) && row.cell(column) == header[column])
      ++column;
    return column == header.size() && column > 1;
  };
  // A spreadsheet's footer must be rejected, because its sum of ids could match another item.
  const auto is_total_row = [&](const Row& row) {
    if (header.size() < 2 || !table->is_readable(0) || !is_total_label(row.cell(0))) return false;
    return std::ranges::all_of(std::views::iota(size_t{1}, header.size()), [&](size_t column) {
      return table->is_readable(column) && (row.cell(column).empty() || is_number(row.cell(column)));
    });
  };
  table->for_each_row(
      [&](const Row& row) {
        if (is_total_row(row)) throw InputError("the row holds totals, not an item");
        if (!is_header(row)) visit_row(row);
      },
      skip_bad_rows, notes);
}

void share_item_column_option(ItemFile& first, ItemFile& second) {
  if (!first || !second || first.table->width() < 2 || second.table->width() < 2) return;
  second.is_option_shared = true;
  first.is_option_shared = second.find_given_column(Role::kItem).has_value();
  first.find_given_column(Role::kItem);  // Throws if neither file has the column.
}

std::vector<std::string> read_id_file(const ItemFile& file, const IdTable& known_ids,
                                      std::vector<std::string>& notes) {
  std::vector<std::string> ids;
  notes.append_range(file.open_notes);
  if (file.table->width() == 0) return ids;
  const size_t column = file.table->width() == 1 ? 0 : choose_id_column(file, known_ids, notes);
  file.for_each_row([&](const Row& row) { ids.emplace_back(row.get_item_id(column)); }, notes);
  return ids;
}

}  // namespace tpgr
