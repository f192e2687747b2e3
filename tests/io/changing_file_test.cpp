#include <fcntl.h>
#include <fmt/format.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/parallel.h"
#include "io/formats/mapped_file.h"
#include "io/log_text.h"
#include "io/tables/table.h"
#include "tpgr/interrupt.h"

namespace tpgr::testing {
namespace {

using FileEdit = std::function<void(const std::filesystem::path&)>;

constexpr const char* kChangedFileError =
    "log: the file was truncated or overwritten while it was being read";
constexpr size_t kChangingRowCount = 100'000;

/// Each text is over 1 MiB, so it has several chunks and is hashed only in part.
std::vector<std::string> make_logs_in_each_format() {
  std::vector<std::string> logs{"user,item\n", "", "1:\n"};
  for (size_t row = 0; row < kChangingRowCount; ++row) {
    logs[0] += fmt::format("user{},{}\n", row, row % 100);
    logs[1] += fmt::format("{{\"user\":{},\"item\":{}}}\n", row, row % 100);
    logs[2] += fmt::format("{},{}\n", 1'000'000'000 + row, row % 5 + 1);
  }
  return logs;
}

class ChangingFileTest : public LogTextTest {
 protected:
  /// Reads `text` as a log, and calls `edit` at the reader's interrupt check with this index.
  Dataset read_with_edit(const std::string& text, size_t check_index, const FileEdit& edit) const {
    const std::filesystem::path path = directory.write("log", text);
    // File times are coarse, so an edit could otherwise leave this one unchanged.
    last_write_time(path, last_write_time(path) - std::chrono::hours(1));
    Dataset dataset;
    run_with_threads(1, [&] {
      const InterruptScope scope([&, count = size_t{0}]() mutable {
        if (count++ == check_index) edit(path);
      });
      dataset = read_dataset(path, {});
    });
    return dataset;
  }

  void expect_read_error(const FileEdit& edit) const {
    for (const std::string& text : make_logs_in_each_format()) {
      for (const size_t check_index : {0, 1, 4}) {
        EXPECT_THAT([&] { read_with_edit(text, check_index, edit); }, ThrowsInputError(kChangedFileError))
            << text.substr(0, 10) << " at check " << check_index;
      }
    }
  }
};

TEST_F(ChangingFileTest, TruncationIsAnInputError) {
  expect_read_error([](const auto& path) { resize_file(path, 0); });
  expect_read_error([](const auto& path) { resize_file(path, file_size(path) - 3); });
}

TEST_F(ChangingFileTest, OverwritingIsAnInputError) {
  expect_read_error([&](const auto&) { directory.write("log", "\n" + directory.read("log")); });
  expect_read_error([](const auto& path) { std::fstream(path).seekp(17'000).put('\n'); });
}

TEST_F(ChangingFileTest, AppendRenameAndDeleteKeepOriginalRows) {
  const FileEdit edits[] = {[](const auto& path) { std::ofstream(path, std::ios::app) << "a,b\n"; },
                            [&](const auto& path) { rename(directory.write("next", "a,b\n"), path); },
                            [](const auto& path) { std::filesystem::remove(path); }};
  const std::string text = make_logs_in_each_format()[0];
  for (const FileEdit& edit : edits) EXPECT_EQ(read_with_edit(text, 1, edit).summary.rows, kChangingRowCount);
}

TEST_F(ChangingFileTest, OpenTableDetectsTruncation) {
  const std::filesystem::path path = directory.write("log", make_logs_in_each_format()[0]);
  const auto table =
      open_table(path, {.separators = {kCommas}, .is_known_header = [](Cells) { return true; }});
  resize_file(path, 100);
  EXPECT_THAT([&] { table->for_each_row([](const Row&) {}); }, ThrowsInputError(kChangedFileError));
}

TEST_F(ChangingFileTest, ForwardsUnrelatedSigbus) {
  const std::filesystem::path log = directory.write("log", "u,a\n");
  const std::filesystem::path other = directory.write("other", "x");
  const auto fault_in_another_mapping = [&] {
    const auto handler = [](int) { _exit(42); };
    std::signal(SIGBUS, handler);
    std::ignore = MappedFile(log).get_bytes();
    if (std::signal(SIGBUS, handler) != +handler) _exit(1);

    const MappedFile file(log);
    void* const page = mmap(nullptr, 1, PROT_READ, MAP_SHARED, open(other.c_str(), O_RDONLY), 0);
    resize_file(other, 0);
    _exit(*static_cast<volatile char*>(page));
  };
  EXPECT_EXIT(fault_in_another_mapping(), ::testing::ExitedWithCode(42), "");
}

}  // namespace
}  // namespace tpgr::testing
