#pragma once

#include <filesystem>

namespace tpgr::testing {

/// Public data sets are stored outside the repository. Tests that need them are skipped if they are absent.
inline std::filesystem::path get_real_data_directory() {
  return std::filesystem::path(TPGR_SOURCE_DIR) / "../shared/data";
}

}  // namespace tpgr::testing
