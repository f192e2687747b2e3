// Loads and decompresses files, pipes and archive members.
#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "base/array.h"
#include "io/formats/mapped_file.h"

namespace tpgr {

/// The decompressed but undecoded bytes of a file or archive member. Copies share the bytes.
struct FileContent {
  std::string name;
  std::shared_ptr<const Array<char>> bytes;
  std::shared_ptr<const MappedFile> mapping;  ///< Set while `bytes` point into a mapped file.
  std::vector<std::string> containers;        ///< Outermost first, such as {"gzip", "tar"}.
  std::string encoding;                       ///< Empty for UTF-8.
  size_t stored_bytes = 0;                    ///< The size before decompression.
  bool has_published_encoding = false;        ///< Whether `encoding` comes from the archive's layout.

  std::string_view view() const { return {bytes->data(), bytes->size()}; }
  /// Throws InputError if the mapped file that `derived_bytes` were computed from has changed.
  void replace_bytes(std::shared_ptr<const Array<char>> derived_bytes);
};

/// `path` may be a pipe, or "-" for standard input. A stream is cut short at binary data outside an archive.
FileContent load_file(const std::string& path, const std::string& encoding);

/// Returns whether `bytes` start with a zip or tar signature.
bool is_archive(std::string_view bytes);

/// Returns the names of the non-hidden files, with unprintable bytes replaced.
std::vector<std::string> list_member_names(const FileContent& archive);

/// `indices` are distinct indices into `list_member_names`, and determine the order of the result.
std::vector<FileContent> extract_members(const FileContent& archive, std::span<const size_t> indices);

}  // namespace tpgr
