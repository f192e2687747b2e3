// Reads Parquet through the Python package's `tpgr-parquet` script, which serves columns on demand.
// python/tpgr/_parquet_server.py specifies the protocol.
#pragma once

#include <filesystem>

#include "tpgr/source.h"

namespace tpgr {

/// Returns whether `path` is a Parquet file, or a directory that contains one and is not a server's state.
bool is_parquet_path(const std::filesystem::path& path);

/// Returns a Parquet `source` as an in-memory table, and any other unchanged. `role` ("data", "items",
/// "vectors" or "tree") determines how list and index columns are read. Throws InputError if the script is
/// not installed next to the executable, or rejects the input.
Source resolve_parquet(const Source& source, const std::string& role);

}  // namespace tpgr
