#pragma once

#include "dataset/cell_escaping.h"
#include "dataset/id_table.h"
#include "io/tables/table.h"

namespace tpgr {

/// Unescapes the item column of a table that may be our own CSV export. Like `find_known_id`, it keeps a cell
/// that the catalog has verbatim. If the catalog has both forms, the rest of the column decides.
class ItemCellDecoder {
 public:
  /// `table` and `catalog` must outlive this object.
  ItemCellDecoder(const Table& table, size_t column, const IdTable& catalog)
      : table_(table), column_(column), catalog_(catalog) {}

  /// The result is valid until the next call, and no longer than `cell`.
  std::string_view decode_cell(std::string_view cell) {
    unescaped_ = unescape_cell(cell);
    if (!unescaped_) return cell;
    const bool is_verbatim =
        catalog_.find(cell) != kNone && (catalog_.find(*unescaped_) == kNone || has_verbatim_ids());
    return is_verbatim ? cell : *unescaped_;
  }

 private:
  /// Returns whether the column has a cell that `escape_cell` cannot have written. Scans the table once.
  bool has_verbatim_ids() {
    if (!has_verbatim_ids_) {
      has_verbatim_ids_ = false;
      table_.for_each_row([&](const Row& row) {
        const std::string_view cell = row.cell(column_);
        if (escape_cell(cell) && !unescape_cell(cell)) has_verbatim_ids_ = true;
      });
    }
    return *has_verbatim_ids_;
  }

  const Table& table_;
  size_t column_;
  const IdTable& catalog_;
  std::optional<std::string> unescaped_;
  std::optional<bool> has_verbatim_ids_;
};

}  // namespace tpgr
