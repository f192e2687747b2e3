// Reads item files (ids with titles and attributes) and id files (lists of ids to keep, exclude or remove).
#pragma once

#include <map>

#include "dataset/catalog.h"
#include "io/schema/column_names.h"
#include "io/tables/table.h"
#include "tpgr/read_options.h"

namespace tpgr {

/// The purpose of a file. It determines how many of the file's ids are expected to be known.
enum class ItemFileUse : std::uint8_t {
  kDescribe,  ///< An item file for training: some, if there is a log.
  kAdd,       ///< An item file for an update: any number.
  kSelect,    ///< An id file: most.
};

/// The parsed `ReadOptions::item_columns`, such as `id=2,title=4,header=no`.
struct ItemColumnOption {
  std::map<Role, std::string> columns;  ///< The name or number given for kItem and kTitle.
  std::optional<bool> has_header;
};

/// An open item file or id file whose header has been resolved.
struct ItemFile {
  /// `known_ids` are the item ids of the log or the model. The result is false if `source` is empty.
  static ItemFile open(const Source& source, ItemFileUse use, const IdTable& known_ids,
                       const ReadOptions& options);

  explicit operator bool() const { return table != nullptr; }
  /// Returns the column that `option` gives for `role`: kNone for `none`, and nullopt if it gives none for
  /// this file. Throws InputError if the file lacks a column that it must have.
  std::optional<size_t> find_given_column(Role role) const;
  /// Formats `option` for a message. `id_column`, unless it is kNone, and `has_header` override its values.
  std::string format_hint(size_t id_column, std::optional<bool> has_header = {}) const;
  /// Calls `visit_row` for each row that is not a header. Bad rows throw unless `skip_bad_rows` is set.
  void for_each_row(const std::function<void(const Row&)>& visit_row, std::vector<std::string>& notes) const;

  std::unique_ptr<const Table> table;
  ItemFileUse use = ItemFileUse::kDescribe;
  ItemColumnOption option;
  bool is_option_shared = false;  ///< `option` may be meant for the call's other file.
  bool skip_bad_rows = false;
  std::vector<std::string> open_notes;
};

/// Lets the option apply to either of one call's two files. Throws InputError if neither has its id column.
void share_item_column_option(ItemFile& first, ItemFile& second);

/// Adds the file's ids, titles and attributes to `catalog`, which is unchanged if this throws. Returns notes
/// for the user. If items are added to a non-empty catalog, the last note reports them.
std::vector<std::string> add_item_file(Catalog& catalog, const ItemFile& file);

/// Returns the ids of a file that was opened with ItemFileUse::kSelect.
std::vector<std::string> read_id_file(const ItemFile& file, const IdTable& known_ids,
                                      std::vector<std::string>& notes);

}  // namespace tpgr
