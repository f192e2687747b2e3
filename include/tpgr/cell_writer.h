/// @file
/// CSV output that is safe from formula injection.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace tpgr {

/// Appends CSV cells to a line, escaping text that a spreadsheet would evaluate as a formula. The escaping is
/// reversible.
class CellWriter {
 public:
  /// Appends `id` as one cell, without a delimiter.
  void add_id(std::string& line, std::string_view id);
  /// Appends `title` as one cell, without a delimiter.
  static void add_title(std::string& line, std::string_view title);
  /// Returns warnings about the ids written so far.
  std::vector<std::string> notes() const;
  /// Returns whether any id was escaped.
  bool defused_an_id() const { return has_escaped_id_; }

 private:
  bool has_escaped_id_ = false;
};

}  // namespace tpgr
