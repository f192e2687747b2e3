#include "base/archive.h"

#include <fmt/format.h>
#include <xxhash.h>
// Selects the widest SIMD instructions at run time. The hash values are the same.
#if defined(__x86_64__) && __has_include(<xxh_x86dispatch.h>)
#include <xxh_x86dispatch.h>
#endif

#include <array>
#include <bit>
#include <vector>

#include "base/parallel.h"
#include "tpgr/error.h"

namespace tpgr {
namespace {

static_assert(std::endian::native == std::endian::little, "the file format is little-endian");

constexpr size_t kAlignment = 64;
constexpr size_t kChecksumBlock = 4 << 20;

struct Header {
  std::array<char, 8> magic;
  std::uint64_t version;
  std::uint64_t file_size;
  std::uint64_t checksum;
};

struct SectionHeader {
  std::array<char, 88> name;  // Zero-padded.
  std::uint64_t size;
};

// Content follows a section header, so the two headers together must end on an aligned offset.
static_assert((sizeof(Header) + sizeof(SectionHeader)) % kAlignment == 0);

size_t get_padding(size_t size) {
  return round_up(size + sizeof(SectionHeader), kAlignment) - size - sizeof(SectionHeader);
}

template <class T>
std::string_view view_object(const T& value) {
  return {reinterpret_cast<const char*>(&value), sizeof(T)};
}

/// Hashes the hashes of fixed-size blocks, so that a large file is verified in parallel.
std::uint64_t compute_checksum(const std::vector<std::string_view>& chunks) {
  std::vector<std::string_view> blocks;
  for (const std::string_view chunk : chunks) {
    for (size_t offset = 0; offset < chunk.size(); offset += kChecksumBlock)
      blocks.push_back(chunk.substr(offset, kChecksumBlock));
  }
  Array<std::uint64_t> hashes(blocks.size());
  parallel_blocks(blocks.size(), 4, [&](size_t begin, size_t end) {
    for (size_t block = begin; block < end; ++block) hashes[block] = hash_bytes(blocks[block]);
  });
  return hash_bytes(view_bytes(hashes));
}

}  // namespace

std::uint64_t hash_bytes(std::string_view bytes, std::uint64_t seed) {
  return XXH3_64bits_withSeed(bytes.data(), bytes.size(), seed);
}

bool has_format(const std::filesystem::path& path, const ArchiveFormat& format) {
  return read_prefix(path, format.magic.size()) == format.magic;
}

std::optional<ArchivePrefix> read_archive_prefix(const FileDescriptor& file, const ArchiveFormat& format) {
  struct {
    Header header;
    SectionHeader first_section;
    std::uint64_t first_value;
  } start{};
  const std::string bytes = read_prefix(file, sizeof start);
  if (!bytes.starts_with(format.magic)) return std::nullopt;
  std::memcpy(&start, bytes.data(), bytes.size());
  return ArchivePrefix{start.header.checksum, start.first_value};
}

std::uint64_t ArchiveWriter::compute_fingerprint() const {
  std::vector<std::string_view> chunks;
  for (const auto& [name, content] : sections_) chunks.insert(chunks.end(), {name, content});
  return compute_checksum(chunks);
}

void ArchiveWriter::write(const std::filesystem::path& path, const ArchiveFormat& format,
                          FileAccess access) const {
  emit_chunks(format,
              [&](std::span<const std::string_view> chunks) { write_atomically(path, chunks, access); });
}

std::string ArchiveWriter::to_bytes(const ArchiveFormat& format) const {
  std::string joined;
  emit_chunks(format, [&](std::span<const std::string_view> chunks) {
    size_t size = 0;
    for (const std::string_view chunk : chunks) size += chunk.size();
    joined.reserve(size);
    for (const std::string_view chunk : chunks) joined += chunk;
  });
  return joined;
}

void ArchiveWriter::emit_chunks(const ArchiveFormat& format,
                                const std::function<void(std::span<const std::string_view>)>& sink) const {
  static constexpr std::array<char, kAlignment> kZeros{};
  std::vector<SectionHeader> section_headers;
  section_headers.reserve(sections_.size());
  std::vector<std::string_view> chunks;
  for (const auto& [name, content] : sections_) {
    SectionHeader& section = section_headers.emplace_back(SectionHeader{.size = content.size()});
    if (name.size() >= section.name.size()) throw std::logic_error("section name too long: " + name);
    std::ranges::copy(name, section.name.begin());
    chunks.insert(chunks.end(),
                  {view_object(section), content, {kZeros.data(), get_padding(content.size())}});
  }
  Header header{.version = format.version, .file_size = sizeof(Header), .checksum = compute_checksum(chunks)};
  std::ranges::copy(format.magic, header.magic.begin());
  for (const std::string_view chunk : chunks) header.file_size += chunk.size();
  chunks.insert(chunks.begin(), view_object(header));
  sink(chunks);
}

ArchiveReader::ArchiveReader(const std::filesystem::path& path, const ArchiveFormat& format)
    : ArchiveReader(path, read_file(path), format) {}

ArchiveReader::ArchiveReader(std::filesystem::path name, Array<char> content, const ArchiveFormat& format)
    : path_(std::move(name)), format_(format), file_(std::make_shared<Array<char>>(std::move(content))) {
  std::string_view remaining = view_bytes(*file_);
  if (!remaining.starts_with(format.magic)) {
    throw InputError(fmt::format("{}: not a tpgr {}; give a file that training wrote", path_.string(),
                                 format.description));
  }
  const auto consume = [&](size_t size) {
    require(size <= remaining.size(), "it is truncated");
    return std::exchange(remaining, remaining.substr(size)).substr(0, size);
  };

  Header header{};
  std::memcpy(&header, consume(sizeof header).data(), sizeof header);
  if (header.version < format.min_version || header.version > format.version) {
    throw InputError(
        fmt::format("{}: {} format {}, but this tpgr reads format {}; upgrade tpgr, or restore the "
                    "file if it is damaged",
                    path_.string(), format.description, header.version, format.version));
  }
  require(header.file_size <= file_->size(), "it is truncated");
  require(header.file_size == file_->size(), "it is longer than its header states");

  std::vector<std::string_view> chunks;
  while (!remaining.empty()) {
    SectionHeader section{};
    std::memcpy(&section, chunks.emplace_back(consume(sizeof section)).data(), sizeof section);
    section.name.back() = '\0';
    sections_[section.name.data()] = chunks.emplace_back(consume(section.size));
    chunks.push_back(consume(get_padding(section.size)));
  }
  require(compute_checksum(chunks) == header.checksum, "its checksum does not match");
  checksum_ = header.checksum;
  version_ = header.version;
}

void ArchiveReader::require(bool condition, std::string_view part) const {
  if (condition) return;
  throw InputError(fmt::format("{}: damaged {} ({}); restore it from a copy or train again", path_.string(),
                               format_.description, part));
}

std::string_view ArchiveReader::get_section(const std::string& key) const {
  const auto found = sections_.find(key);
  require(found != sections_.end(), key + " is missing");
  return found->second;
}

}  // namespace tpgr
