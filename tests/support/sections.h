// Splits an archive into sections and reassembles it, so that an edit passes the size and checksum checks.
#pragma once

#include <map>
#include <string>

#include "base/archive.h"

namespace tpgr::testing {

struct Sections {
  /// `file` is an intact archive, in the layout of docs/model-file.md.
  explicit Sections(std::string_view file) : magic(file.substr(0, 8)) {
    std::memcpy(&version, &file[8], sizeof version);
    constexpr size_t kNameBytes = 88;
    constexpr size_t kHeaderBytes = kNameBytes + 8;
    for (size_t offset = 32, size = 0; offset < file.size(); offset += round_up(kHeaderBytes + size, 64)) {
      std::memcpy(&size, &file[offset + kNameBytes], sizeof size);
      contents[&file[offset]] = file.substr(offset + kHeaderBytes, size);
    }
  }

  std::string to_bytes() const {
    ArchiveWriter archive;
    for (const auto& [name, content] : contents) archive(name, content);
    return archive.to_bytes({magic, version});
  }

  std::string magic;
  std::uint64_t version = 0;
  std::map<std::string, std::string> contents;
};

}  // namespace tpgr::testing
