#include "base/archive.h"

#include <sys/resource.h>

#include <csignal>

#include "support/temporary_directory.h"

namespace tpgr::testing {
namespace {

namespace fs = std::filesystem;

constexpr ArchiveFormat kFormat{"TESTFILE", 3, "sample"};

struct Sample {
  int number = 0;
  std::string text;
  Array<float> values;

  static void serialize(auto& self, auto& archive) {
    archive("number", self.number);
    archive("text", self.text);
    archive("values", self.values);
  }
  bool is_valid() const { return number >= 0; }
};

void save(const fs::path& path, const Sample& sample, const ArchiveFormat& format = kFormat) {
  ArchiveWriter writer;
  writer("sample", sample);
  writer.write(path, format);
}

Sample load(const fs::path& path) {
  Sample sample;
  ArchiveReader(path, kFormat)("sample", sample);
  return sample;
}

TEST(Archive, RoundTripsWithAlignedArrays) {
  const TemporaryDirectory directory;
  save(directory / "file", {7, "seven", Array<float>(5, 1.5F)});
  const Sample sample = load(directory / "file");
  EXPECT_EQ(sample.number, 7);
  EXPECT_EQ(sample.text, "seven");
  EXPECT_EQ(sample.values, Array<float>(5, 1.5F));
  EXPECT_EQ(reinterpret_cast<std::uintptr_t>(sample.values.data()) % 64, 0U);
}

TEST(Archive, RejectsEveryTruncationAndCorruptByte) {
  const TemporaryDirectory directory;
  save(directory / "file", {7, "seven", Array<float>(5, 1.5F)});
  const std::string content = directory.read("file");
  for (std::size_t offset = 0; offset < content.size(); ++offset) {
    std::string altered = content;
    altered[offset] ^= 1;
    EXPECT_THROW(load(directory.write("altered", altered)), InputError) << offset;
    EXPECT_THROW(load(directory.write("truncated", content.substr(0, offset))), InputError) << offset;
  }
  EXPECT_THAT([&] { load(directory.write("longer", content + "x")); }, ThrowsInputError("longer"));
}

TEST(Archive, RejectsNewerVersionsAndInvalidContent) {
  const TemporaryDirectory directory;
  save(directory / "newer", {}, {kFormat.magic, 4, "sample"});
  EXPECT_THAT([&] { load(directory / "newer"); }, ThrowsInputError("upgrade tpgr"));
  save(directory / "invalid", {.number = -1});
  EXPECT_THAT([&] { load(directory / "invalid"); }, ThrowsInputError("damaged"));
}

TEST(Archive, FailedWriteKeepsTheOldFileAndRemovesTheTemporary) {
  const TemporaryDirectory directory;
  save(directory / "file", {.number = 1});
  rlimit original{};
  getrlimit(RLIMIT_FSIZE, &original);
  const rlimit small{1000, original.rlim_max};
  std::signal(SIGXFSZ, SIG_IGN);
  setrlimit(RLIMIT_FSIZE, &small);
  EXPECT_THROW(save(directory / "file", {.number = 2, .values = Array<float>(1000)}), std::runtime_error);
  setrlimit(RLIMIT_FSIZE, &original);
  EXPECT_EQ(load(directory / "file").number, 1);
  EXPECT_EQ(std::distance(fs::directory_iterator(directory.path()), {}), 1);
}

TEST(Archive, ReplacementPreservesSymlinkPermissionsAndLoadedArrays) {
  const TemporaryDirectory directory;
  save(directory / "file", {.values = Array<float>(3, 1.0F)});
  const Sample loaded = load(directory / "file");
  const fs::perms owner_only = fs::perms::owner_read | fs::perms::owner_write;
  fs::permissions(directory / "file", owner_only);
  fs::create_symlink("file", directory / "link");
  save(directory / "link", {.number = 2});
  EXPECT_EQ(load(directory / "file").number, 2);
  EXPECT_EQ(fs::status(directory / "file").permissions(), owner_only);
  EXPECT_EQ(loaded.values, Array<float>(3, 1.0F));
}

TEST(WriteAtomically, PausesAfterEachChunk) {
  constexpr std::chrono::milliseconds kPause{5};
  const TemporaryDirectory directory;
  const std::array<std::string_view, 3> chunks{"a", "bc", "d"};
  const auto start = std::chrono::steady_clock::now();
  write_atomically(directory / "file", chunks, FileAccess::kOwnerOnly, kPause);
  EXPECT_GE(std::chrono::steady_clock::now() - start, 3 * kPause);
  EXPECT_EQ(directory.read("file"), "abcd");
}

}  // namespace
}  // namespace tpgr::testing
