#pragma once

#include <archive.h>
#include <archive_entry.h>

#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace tpgr::testing {

/// Names and contents.
using Members = std::vector<std::pair<std::string, std::string>>;

/// `format` and `filter` are libarchive's names, such as "zip" or "pax", and "gzip" or "xz".
inline std::string pack(const Members& members, const char* format = "zip", const char* filter = nullptr) {
  std::string packed;
  archive* const writer = archive_write_new();
  archive_write_set_format_by_name(writer, format);
  if (filter != nullptr) archive_write_add_filter_by_name(writer, filter);
  archive_write_set_bytes_in_last_block(writer, 1);
  const auto append = [](archive*, void* output, const void* bytes, size_t size) -> la_ssize_t {
    static_cast<std::string*>(output)->append(static_cast<const char*>(bytes), size);
    return size;
  };
  archive_write_open(writer, &packed, nullptr, append, nullptr);
  for (const auto& [name, content] : members) {
    archive_entry* const entry = archive_entry_new();
    archive_entry_set_pathname(entry, name.c_str());
    archive_entry_set_filetype(entry, name.ends_with('/') ? AE_IFDIR : AE_IFREG);
    archive_entry_set_size(entry, content.size());
    archive_write_header(writer, entry);
    archive_write_data(writer, content.data(), content.size());
    archive_entry_free(entry);
  }
  archive_write_free(writer);
  return packed;
}

inline std::string compress(const std::string& text, const char* filter) {
  return pack({{"text", text}}, "raw", filter);
}

}  // namespace tpgr::testing
