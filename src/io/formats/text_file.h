#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "io/formats/file_content.h"

namespace tpgr {

/// Returns whether `bytes` are valid UTF-8 without a NUL byte.
bool is_text(std::string_view bytes);

/// The content of a file, decoded to UTF-8. Views of the text stay valid across moves.
class TextFile {
 public:
  /// Throws InputError if the bytes are invalid in the file's encoding, or in a known unsupported format.
  explicit TextFile(FileContent content);
  /// Locations in the result still name the original files.
  static TextFile concatenate(std::vector<TextFile> files);

  /// Without a byte-order mark.
  std::string_view text() const { return text_; }
  const std::string& name() const { return content_.name; }
  /// Returns the containers and the encoding that were decoded, such as {"gzip", "latin1"}.
  std::vector<std::string> get_decoding_steps() const;
  /// Returns "name:line". It counts lines from the start, so that parsers need not track them.
  std::string format_location(const char* position) const;

  /// Returns the mapping that `text()` points into, or null. Readers of the text must verify it.
  const std::shared_ptr<const MappedFile>& get_mapping() const { return content_.mapping; }
  void check_no_fault() const {
    if (content_.mapping != nullptr) content_.mapping->check_no_fault();
  }
  void check_unchanged() const {
    if (content_.mapping != nullptr) content_.mapping->check_unchanged();
  }

  /// Throws an InputError that starts with the file name, or with the location of `position`.
  [[noreturn]] void throw_error(std::string_view message) const;
  [[noreturn]] void throw_error(const char* position, std::string_view message) const;

 private:
  struct Part {
    std::string name;
    size_t start;
  };

  void decode();
  void check_text() const;

  FileContent content_;
  std::string_view text_;
  std::vector<Part> parts_;
};

/// Returns `first`, or "`first` and N more".
std::string format_file_names(const std::string& first, size_t count);

}  // namespace tpgr
