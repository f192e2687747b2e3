#pragma once

#include <fmt/format.h>
#include <sys/wait.h>

#include "support/planted.h"
#include "support/temporary_directory.h"

namespace tpgr::testing {

struct Result {
  int status;
  std::string out;
  std::string err;
};

/// Runs the tpgr executable in a temporary directory that contains a small `log.csv`.
class Command : public ::testing::Test {
 protected:
  void SetUp() override { directory.write("log.csv", make_planted_log(60, 3, 12)); }

  /// Runs a shell script in the directory, with `tpgr` on the PATH.
  Result run_shell(const std::string& script) const {
    const std::string line = fmt::format("cd '{}' && PATH='{}':$PATH && ({}) >out 2>err",
                                         directory.path().string(), TPGR_BINARY_DIR, script);
    const int status = std::system(line.c_str());
    return {WEXITSTATUS(status), directory.read("out"), directory.read("err")};
  }

  std::string get_output(const std::string& script) const {
    const Result result = run_shell(script);
    EXPECT_EQ(result.status, 0) << script << '\n' << result.err;
    return result.out;
  }

  std::string train(const std::string& extra_arguments = "") const {
    return get_output("tpgr train log.csv -o model.tpgr --rounds 20 --episodes 100 --steps 8 " +
                      extra_arguments);
  }

  TemporaryDirectory directory;
};

}  // namespace tpgr::testing
