// Implements `add_item_file`: reads all rows, merges those of each id, and then updates the catalog.
#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <ranges>

#include "dataset/limits.h"
#include "dataset/unicode.h"
#include "io/items/item_columns.h"
#include "io/list_cells.h"
#include "io/schema/item_names.h"

namespace tpgr {
namespace {

/// The cells of one attribute, which is a column or, in long format, a property.
struct AttributeCells {
  std::string key;
  bool is_sequence = false;  ///< Spaces separate the values within a cell.
  TextList cells;
  std::vector<std::uint32_t> rows;  ///< The row of each cell.
};

/// Returns whether an item has one value at a time, so that a later row replaces an earlier one.
bool is_single_valued(const AttributeCells& field) {
  constexpr std::array<std::string_view, 7> kFlags{"", "yes", "no", "true", "false", "0", "1"};
  if (is_mutable_attribute_name(field.key)) return true;
  for (size_t index = 0; index < field.cells.size(); ++index) {
    if (!std::ranges::contains(kFlags, to_lower(field.cells[index]))) return false;
  }
  return true;
}

/// The content of an item file. `items` parameters map each index of `ids()` to the catalog.
class ItemRows {
 public:
  ItemRows(const ItemFile& file, const ItemColumns& columns, std::vector<std::string>& notes)
      : reads_title_property_(columns.title == kNone && !file.option.columns.contains(Role::kTitle)) {
    const Table& table = *file.table;
    for (size_t column = 0; column < columns.attributes.size(); ++column) {
      if (columns.attributes[column].empty()) continue;
      field_columns_.push_back(column);
      fields_.push_back(
          {.key = columns.attributes[column],
           .is_sequence = column != columns.title && is_sequence_name(table.get_column_name(column))});
    }
    file.for_each_row([&](const Row& row) { add_row(row, columns); }, notes);
  }

  /// The distinct ids, in order of first appearance.
  const IdTable& ids() const { return ids_; }
  size_t row_count() const { return row_ids_.size(); }

  /// Sets each item's title to its last non-empty one in the file, if it has one.
  void update_titles(std::span<const ItemId> items, Catalog& catalog) const {
    if (titles_.size() == 0) return;
    std::vector<std::uint32_t> new_titles(catalog.size(), kNone);
    for (size_t index = 0; index < items.size(); ++index) new_titles[items[index]] = title_indices_[index];
    TextList merged;
    for (ItemId item = 0; item < catalog.size(); ++item)
      merged.push_back(new_titles[item] == kNone ? catalog.title(item) : titles_[new_titles[item]]);
    catalog.titles = std::move(merged);
  }

  /// Replaces an item's values of each attribute for which the file has a cell of that item.
  void update_attributes(std::span<const ItemId> items, Catalog& catalog) const {
    Attributes& attributes = catalog.attributes;
    // `Genre` updates an existing `genre`, unless the file has both. Keys are resolved before any is added.
    std::vector<std::string> keys;
    for (const AttributeCells& field : fields_) {
      const std::uint32_t index = attributes.find_key(field.key);
      const bool is_renamed =
          index != kNone && !std::ranges::contains(fields_, attributes.keys()[index], &AttributeCells::key);
      keys.emplace_back(is_renamed ? attributes.keys()[index] : field.key);
    }
    for (const auto& [field, key] : std::views::zip(fields_, keys)) {
      if (field.cells.has_text() || attributes.keys().find(key) != kNone)
        assign_values(field, items, catalog.size(), attributes[key]);
    }
  }

 private:
  void add_row(const Row& row, const ItemColumns& columns) {
    // In a log, rows without a user are often stock corrections, with a description such as "damaged".
    if (columns.user != kNone && is_null_user(row.cell(columns.user))) return;

    // Every cell is read before anything is stored, since a row that throws may be skipped.
    const auto read_cell = [&](size_t column) { return column == kNone ? "" : row.cell(column); };
    const std::string_view id = row.get_item_id(columns.id);
    const std::string_view key = read_cell(columns.property_key);
    const std::string_view value = read_cell(columns.property_value);
    const std::string_view time_cell = read_cell(columns.property_time);
    const double time = time_cell.empty() ? 0 : try_parse_time(time_cell, "").value_or(0);
    const bool is_title_property =
        reads_title_property_ && match_name(key, Role::kTitle) == NameMatch::kExact;
    const std::string_view title = is_title_property ? value : read_cell(columns.title);
    if (key.empty() && !value.empty()) throw InputError("the row has a value but no property name");
    row_cells_.clear();
    for (const size_t column : field_columns_) row_cells_.push_back(row.cell(column));
    if (property_keys_.size() == kMaxColumns && !key.empty() && property_keys_.find(fold_case(key)) == kNone)
      throw FatalCellError(
          fmt::format("more than {} properties; remove the rows of unused properties", kMaxColumns));

    const std::uint32_t row_index = row_ids_.size();
    const std::uint32_t index = ids_.intern(id);
    title_indices_.resize(ids_.size(), kNone);
    last_rows_.resize(ids_.size(), kNone);
    const std::uint32_t previous_row = std::exchange(last_rows_[index], row_index);
    double version = previous_row == kNone ? 0 : row_versions_[previous_row];
    if (std::uint32_t& current = title_indices_[index];
        !title.empty() && (current == kNone || titles_[current] != title)) {
      // A title that is also an attribute may be a tag, of which an item has several.
      if (current != kNone && !is_title_property && columns.attributes[columns.title].empty()) ++version;
      current = titles_.size();
      titles_.push_back(title);
    }
    row_ids_.push_back(index);
    row_versions_.push_back(columns.property_time != kNone ? time : version);
    for (size_t field = 0; field < row_cells_.size(); ++field) {
      fields_[field].cells.push_back(row_cells_[field]);
      fields_[field].rows.push_back(row_index);
    }
    if (key.empty() || is_title_property) return;
    const size_t field = field_columns_.size() + property_keys_.intern(fold_case(key));
    if (field == fields_.size()) fields_.push_back({.key = std::string(key)});
    fields_[field].cells.push_back(value);
    fields_[field].rows.push_back(row_index);
  }

  void assign_values(const AttributeCells& field, std::span<const ItemId> items, size_t item_count,
                     Attribute& attribute) const {
    struct LatestCell {
      double version = -INFINITY;
      size_t index = kNone;
    };
    std::vector<LatestCell> latest(ids_.size());
    std::vector<bool> is_replaced(item_count);
    for (size_t index = 0; index < field.rows.size(); ++index) {
      const std::uint32_t row = field.rows[index];
      is_replaced[items[row_ids_[row]]] = true;
      if (LatestCell& cell = latest[row_ids_[row]];
          !field.cells[index].empty() && row_versions_[row] >= cell.version)
        cell = {row_versions_[row], index};
    }

    const bool keeps_last_only = is_single_valued(field);
    const ListFormat format =
        field.is_sequence ? ListFormat::kSpace : detect_list_format(field.key, field.cells);
    std::vector<ItemValue> values;
    for (size_t index = 0; index < field.rows.size(); ++index) {
      const std::uint32_t row = field.rows[index];
      const LatestCell& cell = latest[row_ids_[row]];
      if (keeps_last_only ? index != cell.index : row_versions_[row] != cell.version) continue;
      for (const std::string_view value : split_attribute_cell(field.cells[index], format))
        values.push_back({items[row_ids_[row]], value});
    }
    attribute.assign(is_replaced, std::move(values));
  }

  IdTable ids_;
  std::vector<std::uint32_t> row_ids_;  ///< Per row, an index into `ids_`.
  /// Per row, the property's time, or else the number of times that the id's title has changed. Of an id's
  /// non-empty cells of one attribute, only those with the highest version are kept.
  std::vector<double> row_versions_;
  std::vector<std::uint32_t> last_rows_;  ///< Per id.
  TextList titles_;
  std::vector<std::uint32_t> title_indices_;  ///< Per id, an index into `titles_`, or kNone.
  std::vector<AttributeCells> fields_;        ///< Columns, followed by properties.
  std::vector<size_t> field_columns_;
  IdTable property_keys_;
  bool reads_title_property_ = false;
  std::vector<std::string_view> row_cells_;  ///< Scratch for `add_row`.
};

}  // namespace

std::vector<std::string> add_item_file(Catalog& catalog, const ItemFile& file) {
  const Table& table = *file.table;
  const auto check_has_items = [&](size_t count) {
    if (count == 0)
      table.throw_error("no items; it needs rows of an id and, optionally, a title and attributes");
  };
  check_has_items(table.width());
  std::vector<std::string> notes = file.open_notes;
  const ItemColumns columns = choose_item_columns(file, catalog, notes);
  // The whole file is read first, so that a bad row leaves the catalog unchanged.
  const ItemRows rows(file, columns, notes);
  check_has_items(rows.row_count());

  IdTable file_ids = rows.ids();
  const size_t old_size = catalog.size();
  if (old_size > 0) catalog.normalize_ids(file_ids, notes);
  std::vector<ItemId> items(file_ids.size());
  for (size_t index = 0; index < items.size(); ++index) items[index] = catalog.ids.intern(file_ids[index]);
  rows.update_titles(items, catalog);
  rows.update_attributes(items, catalog);

  const std::string& name = table.name();
  if (columns.property_key != kNone) {
    notes.push_back(fmt::format("{}: each row gives the attribute that {} names", name,
                                table.quote_column_name(columns.property_key)));
  } else if (rows.row_count() > file_ids.size() && columns.user == kNone) {
    notes.push_back(fmt::format("{}: {} row(s) repeat an id, and are merged with its earlier rows", name,
                                rows.row_count() - file_ids.size()));
  }
  if (old_size > 0 && catalog.size() > old_size) {
    notes.push_back(fmt::format("{}: {} of its {} items are new to the catalog, such as {}", name,
                                catalog.size() - old_size, file_ids.size(),
                                quote_excerpt(catalog.ids[old_size])));
  }
  return notes;
}

}  // namespace tpgr
