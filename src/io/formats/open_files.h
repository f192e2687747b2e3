// Opens paths, pipes and archive members as text.
#pragma once

#include <functional>

#include "io/formats/text_file.h"
#include "tpgr/source.h"

namespace tpgr {

/// Determines which member of an archive is read by default.
enum class MemberKind : std::uint8_t { kLog, kItems, kOther };

/// Splits a path of the form FILE or ARCHIVE:MEMBER.
struct MemberPath {
  explicit MemberPath(const std::string& path);

  std::string file;
  std::string member;  ///< Empty if none is named.
};

/// Calls `process_file` for each file of a log, in order. Small files of per-movie blocks are concatenated
/// for parallel parsing. Returns the item files found in the same archives.
std::vector<Source> for_each_log_text(const Source& source,
                                      const std::function<void(TextFile)>& process_file);

/// Throws InputError if the source has several files.
TextFile open_text(const Source& source, MemberKind kind);

}  // namespace tpgr
