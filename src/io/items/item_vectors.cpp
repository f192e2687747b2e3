#include "io/items/item_vectors.h"

#include "dataset/id_normalization.h"
#include "io/schema/column_names.h"
#include "io/tables/table.h"

namespace tpgr {
namespace {

/// word2vec's text files start with the number of vectors and their length.
bool is_word2vec_line(const Row& row, size_t width) {
  return width > 2 && row.size() == 2 && parse_number(row.cell(0)) && parse_number(row.cell(1)) == width - 1;
}

/// Returns column 0, unless it has coordinates and exactly one other column does not.
size_t find_headerless_id_column(const Table& table) {
  const auto is_fraction = [](std::string_view cell) {
    return is_number(cell) && !is_integer_id(cell) && cell.find_first_of(".,") != std::string_view::npos &&
           make_alternate_id(cell).empty();
  };
  const auto has_coordinates = [&](size_t column) {
    const std::vector<std::string_view> sample = table.get_sample(column);
    return std::ranges::all_of(sample, is_number) && std::ranges::any_of(sample, is_fraction);
  };
  if (table.width() == 0 || !has_coordinates(0)) return 0;
  std::vector<size_t> others;
  for (size_t column = 1; column < table.width(); ++column) {
    if (!table.get_sample(column).empty() && !has_coordinates(column)) others.push_back(column);
  }
  return others.size() == 1 ? others[0] : 0;
}

/// Returns the numeric columns, except for `id_column` and a data frame's unnamed index.
std::vector<size_t> find_coordinate_columns(const Table& table, size_t id_column,
                                            std::vector<std::string>& notes) {
  std::vector<size_t> columns;
  for (size_t column = 0; column < table.width(); ++column) {
    if (column == id_column || (column == 0 && table.has_header() && table.header()[0].empty())) continue;
    const std::vector<std::string_view> sample = table.get_sample(column);
    if (std::ranges::any_of(sample, is_number)) {
      columns.push_back(column);
    } else if (!sample.empty()) {
      notes.push_back(fmt::format("{}: ignored column {}, which holds no numbers", table.name(),
                                  table.quote_column_name(column)));
    }
  }
  if (columns.empty()) table.throw_error("no vectors; it needs rows of an item id and numbers");
  return columns;
}

}  // namespace

ItemVectors read_item_vectors(const Source& source) {
  const auto is_header = [](Cells cells) {
    return cells[0].empty() || is_item_list_name(cells[0]) ||
           (std::ranges::any_of(cells, is_item_list_name) && std::ranges::none_of(cells, is_number));
  };
  const TableOptions options{.is_known_header = is_header,
                             .header_hint = "start the file with a header whose first column is named id",
                             .list_delimiter = 0};
  const auto table_owner = open_table(source, options, "vectors");
  const Table& table = *table_owner;
  const Cells names = table.header();
  const auto named = std::ranges::find_if(names, is_item_list_name);
  const size_t id_column = named == names.end() ? find_headerless_id_column(table) : named - names.begin();
  ItemVectors vectors;
  const std::vector<size_t> columns = find_coordinate_columns(table, id_column, vectors.notes);
  std::vector<std::string_view> sample;
  for (const size_t column : columns) sample.append_range(table.get_sample(column));
  // Coordinates are small, so an ambiguous point is a decimal point and not a thousands separator.
  const DecimalSeparator decimal = detect_decimal_separator(sample) == DecimalSeparator::kComma
                                       ? DecimalSeparator::kComma
                                       : DecimalSeparator::kPoint;

  vectors.width = columns.size();
  vectors.values = DenseMatrix(0, pad_size(columns.size()));
  size_t row_count = 0;
  table.for_each_row([&](const Row& row) {
    if (vectors.ids.size() == 0 && is_word2vec_line(row, table.width())) return;
    row.check(std::max(columns.back(), id_column) + 1, table.width());
    ++row_count;
    const size_t index = vectors.ids.intern(row.get_item_id(id_column));
    vectors.values.values().resize(vectors.ids.size() * vectors.values.cols());
    for (size_t axis = 0; const size_t column : columns)
      vectors.values.row(index)[axis++] = row.value(column, decimal, "coordinate");
  });
  const size_t duplicate_count = row_count - vectors.ids.size();
  if (duplicate_count > vectors.ids.size()) {
    table.throw_error(
        "{} of its {} rows repeat an id, as in a log of ratings; give one row for each item, with its id and "
        "its coordinates",
        duplicate_count, row_count);
  }
  if (duplicate_count > 0) {
    vectors.notes.push_back(
        fmt::format("{}: {} row(s) repeat an id; the last one is used", table.name(), duplicate_count));
  }
  return vectors;
}

}  // namespace tpgr
