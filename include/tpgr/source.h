/// @file
/// Inputs: files, or columns in memory. docs/data.md describes how both are parsed.
#pragma once

#include <concepts>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

namespace tpgr {

/// A view of a column's cells. NaN and empty text are missing values.
struct Column {
  /// A column of timestamps.
  struct Times {
    std::span<const double> unix_seconds;  ///< Seconds since the Unix epoch.
  };
  /// A column of an unsupported type. It causes an error only if it is used.
  struct Unreadable {
    std::string type;  ///< The type's name, for the error message.
  };

  /// The values.
  std::variant<std::span<const std::int32_t>, std::span<const std::int64_t>, std::span<const std::uint64_t>,
               std::span<const float>, std::span<const double>, std::span<const bool>,
               std::span<const std::string_view>, std::span<const std::string>, Times, Unreadable>
      cells;
  std::span<const bool> missing;  ///< Empty, or a mask with true for each missing cell.
  /// Owns the viewed memory. If null, that memory must outlive every call that reads the column.
  std::shared_ptr<const void> owner;
};

/// A column of a table in memory.
struct NamedColumn {
  std::string name;  ///< The name, as in a file's header.
  Column column;     ///< The cells.
};

/// A table whose columns are fetched lazily, so unused columns are never converted.
struct Frame {
  std::vector<std::string> names;  ///< The column names. If all are empty, the table has no header.
  std::size_t rows = 0;            ///< The number of rows.
  /// Returns at least the first `rows` cells of `column`. A reader never calls it concurrently.
  std::function<Column(std::size_t column, std::size_t rows)> fetch;
  /// If the rows are the entries of a sparse matrix, its row count. Users 0 to `matrix_users` - 1 then exist
  /// in a history even without entries.
  std::size_t matrix_users = 0;
  /// The column count of that matrix. Items 0 to `matrix_items` - 1 join the catalog even without entries.
  std::size_t matrix_items = 0;
};

struct FileContent;

/// An input: one or more files, or a table in memory. Copies share their content.
class Source {
 public:
  /// Creates an empty source.
  Source() = default;
  /// Refers to a file, a pipe, `ARCHIVE:MEMBER`, or "-" for standard input. An empty path gives an empty
  /// source.
  template <std::convertible_to<std::filesystem::path> Path>
  Source(const Path& path) : name_(std::filesystem::path(path).string()) {
    if (!name_.empty()) paths_.push_back(name_);
  }
  /// Returns a source that concatenates the files at `paths`.
  static Source files(std::vector<std::string> paths);
  /// Internal. Refers to a file that is already unpacked.
  explicit Source(std::shared_ptr<const FileContent> content);
  /// Views `columns` as a table called `name` in messages. Throws InputError if the columns differ in length.
  Source(std::string name, std::vector<NamedColumn> columns);
  /// Refers to a lazy table called `name` in messages.
  Source(std::string name, Frame frame);

  /// Returns whether there is no input. A table without rows is not empty.
  bool empty() const { return name_.empty() && frame_ == nullptr; }
  /// Returns a file's path, or a description of several files or of a table.
  const std::string& name() const { return name_; }
  /// Returns the table, or null for files.
  const Frame* frame() const { return frame_.get(); }

  /// Returns the file paths, or an empty vector for a table.
  const std::vector<std::string>& paths() const { return paths_; }
  /// Internal.
  const FileContent* content() const { return content_.get(); }

  /// Returns the character encoding. Empty means UTF-8.
  const std::string& encoding() const { return encoding_; }
  /// Returns a copy with `encoding`, unless this source already has one.
  Source in_encoding(const std::string& encoding) const;
  /// Returns the entry of `paths` that refers to the same file as `file`, or an empty string.
  std::string path_to(const std::filesystem::path& file) const;

  bool operator==(const Source&) const = default;

 private:
  std::string name_;
  std::shared_ptr<const Frame> frame_;
  std::vector<std::string> paths_;
  std::string encoding_;
  std::shared_ptr<const FileContent> content_;
};

}  // namespace tpgr
