#include "io/items/hierarchy_file.h"

#include <fmt/core.h>

#include <algorithm>

#include "io/items/item_cell_decoder.h"
#include "io/schema/column_names.h"

namespace tpgr {
namespace {

bool is_path_name(std::string_view name) {
  return to_lower(name) == "path";
}

/// Returns the columns of the item and of the path.
std::pair<size_t, size_t> find_hierarchy_columns(const Table& table) {
  const Cells names = table.header();
  size_t path = std::ranges::find_if(names, is_path_name) - names.begin();
  const size_t named_item = std::ranges::find_if(names, is_item_list_name) - names.begin();
  const size_t item =
      named_item < names.size() ? named_item : static_cast<size_t>(!names.empty() && path == 0);
  if (path == names.size() && table.width() == 2) {
    path = 1 - item;
  } else if (path == names.size() || table.width() < 2) {
    table.throw_error("no column of paths; it needs the header item,path and rows such as 42,Drama/Crime");
  }
  return {item, path};
}

}  // namespace

Hierarchy read_hierarchy(const Source& source, const IdTable& items, std::vector<std::string>& notes) {
  const auto table_owner =
      open_table(source,
                 {.separators = {kDoubleColons, kTabs, kSemicolons, kCommas, kPipes, kSpaces},
                  .is_known_header =
                      [](Cells cells) {
                        return std::ranges::any_of(cells, is_path_name) || is_item_list_name(cells[0]);
                      },
                  .header_hint = "start the file with the header item,path",
                  .list_delimiter = '/'},
                 "tree");
  const Table& table = *table_owner;
  const auto [item_column, path_column] = find_hierarchy_columns(table);
  notes.append_range(table.notes());

  Hierarchy hierarchy{Array<std::uint32_t>(1, kNone), Array<std::uint32_t>(items.size(), kNone)};
  IdTable keys;  // A group's key is its parent's index and its own name.
  keys.intern("/");
  ItemCellDecoder decoder(table, item_column, items);
  size_t unknown_count = 0;
  table.for_each_row([&](const Row& row) {
    const std::string_view id = decoder.decode_cell(row.id(item_column));
    check_id(id, "item");
    const ItemId item = items.find(id);
    unknown_count += item == kNone ? 1 : 0;
    if (item == kNone) return;
    const std::vector<std::string_view> names = split(row.cell(path_column), '/');
    if (names.size() > Hierarchy::kMaxLevels)
      throw InputError(fmt::format("the path has more than {} levels", Hierarchy::kMaxLevels));
    std::uint32_t group = 0;
    for (const std::string_view name : names) {
      const std::uint32_t parent = std::exchange(group, keys.intern(fmt::format("{}/{}", group, name)));
      if (group == hierarchy.parents.size()) hierarchy.parents.push_back(parent);
    }
    if (const std::uint32_t previous_group = std::exchange(hierarchy.groups[item], group);
        previous_group != kNone && previous_group != group) {
      throw InputError(fmt::format("item {} has another path in an earlier row; give each item one path",
                                   quote_excerpt(id)));
    }
  });
  if (unknown_count > 0) {
    notes.push_back(
        fmt::format("{}: rows skipped because their item is unknown: {}", table.name(), unknown_count));
  }
  return hierarchy;
}

}  // namespace tpgr
