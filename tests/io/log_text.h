// A fixture for tests that parse a log from text.
#pragma once

#include <fmt/core.h>

#include "io/read_dataset.h"
#include "support/temporary_directory.h"

namespace tpgr::testing {

/// Returns "user:item=reward user:item=reward".
inline std::string format_interactions(const Dataset& data) {
  std::string text;
  for (size_t user = 0; user < data.users.size(); ++user) {
    for (const SparseEntry entry : data.interactions.row(user)) {
      text += fmt::format("{}{}:{}={:.2g}", text.empty() ? "" : " ", data.users[user],
                          data.catalog.ids[entry.index], entry.reward);
    }
  }
  return text;
}

class LogTextTest : public ::testing::Test {
 protected:
  Dataset read_log_text(std::string_view text, const ReadOptions& options = {},
                        const RewardScale* scale = nullptr) const {
    return read_dataset(directory.write("log", text), options, scale);
  }

  TemporaryDirectory directory;
};

}  // namespace tpgr::testing
