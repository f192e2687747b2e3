// Input limits, which docs/limits.md lists. They are far above realistic sizes, and exist so that a wrong
// file is rejected before it exhausts memory.
#pragma once

#include "base/types.h"

namespace tpgr {

inline constexpr size_t kMaxRowBytes = size_t{1} << 20;
inline constexpr size_t kMaxColumns = 4096;
inline constexpr size_t kMaxIdBytes = 1024;
inline constexpr double kMaxValue = 1e18;
/// Applies to users and to items separately.
inline constexpr size_t kMaxIds = 1'000'000'000;
/// Piped or decompressed text is held in memory. A plain file is memory-mapped and has no limit.
inline constexpr size_t kMaxStreamBytes = size_t{16} << 30;
/// The maximum compression ratio, once more than kExpansionCheckThreshold bytes are decompressed.
inline constexpr size_t kMaxExpansion = 200;
inline constexpr size_t kExpansionCheckThreshold = size_t{128} << 20;
/// Stops an infinite stream that has no rows.
inline constexpr size_t kMaxBytesWithoutRow = size_t{16} << 20;
/// Applies to `user_features` and to `context_columns` separately.
inline constexpr size_t kMaxContextKeys = 64;
/// A longer value is missing.
inline constexpr size_t kMaxContextValueBytes = 256;
/// Per archive.
inline constexpr size_t kMaxMembers = 100'000;
/// The depth of arrays and objects in a JSON row.
inline constexpr size_t kMaxJsonNesting = 64;
/// Per top-level key of a JSON row.
inline constexpr size_t kMaxNestedKeys = 256;

}  // namespace tpgr
