// Detects unsupported file formats, so that an error can name the format and how to convert it.
#pragma once

#include <span>
#include <string>
#include <string_view>

namespace tpgr {

/// The number of leading bytes that identify a binary format.
inline constexpr size_t kFormatHeadBytes = 64 << 10;

// Each identify_* function returns the error message for the format, or null if none matches.

/// `bytes` are not yet decoded.
const char* identify_binary_format(std::string_view bytes);
/// `text` is UTF-8 without a byte-order mark.
const char* identify_text_format(std::string_view text);
/// Identifies zip-based formats.
const char* identify_archive_format(std::span<const std::string> member_names);

bool has_parquet_signature(std::string_view bytes);

}  // namespace tpgr
