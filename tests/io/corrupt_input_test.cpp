#include <fmt/format.h>
#define XXH_INLINE_ALL
#include <xxhash.h>

#include "base/random.h"
#include "io/formats/open_files.h"
#include "support/packing.h"
#include "support/temporary_directory.h"

namespace tpgr::testing {
namespace {

/// Like `compress`, but writes the zstd checksum that libarchive omits. A zstd frame then holds `text`, which
/// must be under 256 bytes, as one raw block.
std::string compress_with_checksum(const std::string& text, const char* filter) {
  if (filter != std::string_view("zstd")) return compress(text, filter);
  const auto to_little_endian = [](std::uint64_t value, size_t byte_count) {
    return std::string(reinterpret_cast<const char*>(&value), byte_count);
  };
  return "\x28\xB5\x2F\xFD\x24" + to_little_endian(text.size(), 1) +
         to_little_endian(text.size() << 3 | 1, 3) + text +
         to_little_endian(XXH64(text.data(), text.size(), 0), 4);
}

class CorruptInputTest : public ::testing::Test {
 protected:
  static std::string make_rows(std::uint64_t seed, size_t row_count = 12) {
    Random random(seed);
    std::string rows;
    for (size_t row = 0; row < row_count; ++row)
      rows += fmt::format("{},{}\n", random.uniform_index(100'000), random.uniform_index(100'000));
    return rows;
  }

  /// Returns the concatenated text of the file or of its members.
  std::string read_text(const std::string& bytes, const std::string& member_suffix = "") const {
    std::filesystem::remove(directory / "input");  // ext4 flushes a file that is overwritten, which is slow.
    std::string text;
    for_each_log_text(directory.write("input", bytes).string() + member_suffix,
                      [&](const TextFile& file) { text += file.text(); });
    return text;
  }

  /// Returns whether the reader accepts `bytes` and returns the wrong text.
  bool is_misread(const std::string& bytes, const std::string& member_suffix) const {
    try {
      return read_text(bytes, member_suffix) != first_part + second_part;
    } catch (const InputError& error) {
      EXPECT_THAT(error.what(), ::testing::HasSubstr("input"));
      return false;
    }
  }

  /// Flips each bit, and truncates at each length except `valid_length`.
  void expect_no_misread(const std::string& bytes, const std::string& member_suffix,
                         size_t valid_length = 0) const {
    ASSERT_EQ(read_text(bytes, member_suffix), first_part + second_part);
    constexpr size_t kSignatureBytes = 13;  // A shorter prefix may be valid text.
    for (size_t index = 0; index < bytes.size(); ++index) {
      for (int bit = 0; bit < 8; ++bit) {
        std::string corrupt = bytes;
        corrupt[index] ^= 1 << bit;
        EXPECT_FALSE(is_misread(corrupt, member_suffix)) << "flipped bit " << bit << " of byte " << index;
      }
      if (index <= kSignatureBytes || index == valid_length) continue;
      EXPECT_FALSE(is_misread(bytes.substr(0, index), member_suffix)) << "truncated to " << index;
    }
  }

  TemporaryDirectory directory;
  const std::string first_part = make_rows(1);
  const std::string second_part = make_rows(2);
  const Members members{{"a.csv", first_part}, {"b.csv", second_part}};
};

TEST_F(CorruptInputTest, DetectsCorruptionInMultiMemberStreams) {
  for (const char* filter : {"gzip", "bzip2", "xz", "zstd"}) {
    SCOPED_TRACE(filter);
    const std::string first_member = compress_with_checksum(first_part, filter);
    expect_no_misread(first_member + compress_with_checksum(second_part, filter), "", first_member.size());
  }
}

TEST_F(CorruptInputTest, DetectsCorruptionInArchives) {
  expect_no_misread(pack(members), ":*.csv");
  expect_no_misread(pack(members, "ustar", "gzip"), ":*.csv");
}

TEST_F(CorruptInputTest, ATarMemberIsNeverDropped) {
  constexpr size_t kBlock = 512;
  const std::string tar = pack({members[0], {"empty", ""}, members[1]}, "ustar");
  ASSERT_EQ(read_text(tar, ":*.csv"), first_part + second_part);
  const size_t last_header = 3 * kBlock;
  for (const std::string& corrupt : {std::string(tar).replace(last_header, 1, "c"),
                                     std::string(tar).replace(2 * kBlock, kBlock, kBlock, '\0'),
                                     tar.substr(0, last_header), tar.substr(0, last_header + 100), tar + tar})
    EXPECT_THAT([&] { read_text(corrupt, ":*.csv"); }, ThrowsInputError("input: cannot be read to its end"));
}

TEST_F(CorruptInputTest, TheGzipChecksumIsVerifiedInLargeAndNestedFiles) {
  const std::string rows = make_rows(3, 60'000);
  std::string gzip = compress(rows, "gzip");
  const auto wrap_in_containers = [&] {
    return std::array{gzip, compress(gzip, "gzip"), compress(gzip, "zstd"), pack({{"a.gz", gzip}}, "ustar")};
  };
  for (const std::string& bytes : wrap_in_containers()) EXPECT_TRUE(read_text(bytes) == rows);
  gzip[gzip.size() - 8] ^= 1;
  for (const std::string& bytes : wrap_in_containers())
    EXPECT_THAT([&] { read_text(bytes); }, ThrowsInputError("incorrect data check"));
}

TEST_F(CorruptInputTest, OnlyZeroPaddingMayFollowCompressedData) {
  for (const char* filter : {"gzip", "bzip2"}) {
    const std::string padded = compress(first_part, filter) + std::string(300'000, '\0');
    EXPECT_EQ(read_text(padded), first_part);
    EXPECT_THAT([&] { read_text(padded + second_part); },
                ThrowsInputError("invalid compressed data at byte"));
  }
}

}  // namespace
}  // namespace tpgr::testing
