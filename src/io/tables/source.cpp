#include "tpgr/source.h"

#include <fmt/core.h>

#include "dataset/cells.h"
#include "dataset/limits.h"
#include "io/formats/open_files.h"
#include "io/tables/column_cells.h"

namespace tpgr {
namespace {

Frame make_frame(const std::string& table, std::vector<NamedColumn> columns) {
  Frame frame;
  std::optional<size_t> rows;
  for (const auto& [name, column] : columns) {
    frame.names.push_back(name);
    const std::optional<size_t> length = get_column_length(column);
    if (!rows) rows = length;
    if (length && length != rows) {
      throw InputError(
          fmt::format("{}: column {} has {} rows where the one before has {}; give columns of one length",
                      table, quote_excerpt(name), *length, *rows));
    }
  }
  frame.rows = rows.value_or(0);
  frame.fetch = [all = std::move(columns)](size_t column, size_t) { return all[column].column; };
  return frame;
}

}  // namespace

Source Source::files(std::vector<std::string> paths) {
  Source source;
  if (!paths.empty()) source.name_ = format_file_names(paths[0], paths.size());
  source.paths_ = std::move(paths);
  return source;
}

Source::Source(std::shared_ptr<const FileContent> content)
    : name_(content->name), content_(std::move(content)) {}

Source Source::in_encoding(const std::string& encoding) const {
  Source source = *this;
  if (encoding_.empty()) source.encoding_ = encoding;
  return source;
}

std::string Source::path_to(const std::filesystem::path& file) const {
  for (const std::string& path : paths_) {
    const std::string stored = MemberPath(path).file;
    if (std::error_code ignored;
        std::filesystem::equivalent(stored == "-" ? "/dev/stdin" : stored, file, ignored))
      return path;
  }
  return "";
}

Source::Source(std::string name, std::vector<NamedColumn> columns) : name_(std::move(name)) {
  frame_ = std::make_shared<Frame>(make_frame(name_, std::move(columns)));
}

Source::Source(std::string name, Frame frame)
    : name_(std::move(name)), frame_(std::make_shared<Frame>(std::move(frame))) {
  if (std::max(frame_->matrix_users, frame_->matrix_items) > kMaxIds) {
    throw InputError(
        fmt::format("{}: more than {} rows or columns; list its entries in a table of user, item and value",
                    name_, kMaxIds));
  }
}

}  // namespace tpgr
