#include "io/formats/file_content.h"

#include <archive_entry.h>
#include <fmt/core.h>

#include <filesystem>
#include <map>

#include "dataset/limits.h"
#include "io/formats/text_file.h"
#include "io/formats/unpacker.h"
#include "tpgr/error.h"

namespace tpgr {
namespace {

/// Removes every layer of compression. A download that was compressed in transit can have two.
void decompress_file(FileContent& file) {
  constexpr size_t kMaxCompressionLayers = 4;
  for (size_t layer = 0; layer < kMaxCompressionLayers && is_compressed(file.view()); ++layer) {
    const FileContent compressed = file;
    read_and_verify(compressed.mapping.get(), [&] {
      InputStream input = InputStream::from_bytes(compressed.view());
      file = Unpacker(compressed).decompress(input);
    });
  }
}

/// Returns an empty string unless `entry` is a non-hidden regular file.
std::string get_visible_name(archive_entry* entry) {
  const char* const path = archive_entry_pathname(entry);
  if (archive_entry_filetype(entry) != AE_IFREG || archive_entry_hardlink(entry) != nullptr) return "";
  std::string name = path == nullptr ? "?" : path;
  for (const std::filesystem::path& part : std::filesystem::path(name)) {
    if (part == "__MACOSX" || (part.native().starts_with('.') && part != "." && part != "..")) return "";
  }
  const bool is_utf8 = is_text(name);
  std::ranges::replace_if(
      name, [&](unsigned char byte) { return byte < ' ' || byte == 0x7F || (byte > 0x7F && !is_utf8); }, '?');
  return name.substr(name.starts_with("./") ? 2 : 0, kMaxIdBytes);
}

/// Calls `visit(name, unpacker)` for each visible file.
void for_each_member(const FileContent& archive, const auto& visit) {
  read_and_verify(archive.mapping.get(), [&] {
    Unpacker unpacker(archive);
    unpacker.open_archive();
    for (size_t count = 0; archive_entry* const entry = unpacker.read_next_entry();) {
      if (++count > kMaxMembers) {
        throw InputError(
            fmt::format("{}: more than {} members; extract the data files first", archive.name, kMaxMembers));
      }
      if (std::string name = get_visible_name(entry); !name.empty()) visit(std::move(name), unpacker);
    }
  });
}

}  // namespace

void FileContent::replace_bytes(std::shared_ptr<const Array<char>> derived_bytes) {
  if (mapping != nullptr) mapping->check_unchanged();
  mapping = nullptr;
  bytes = std::move(derived_bytes);
}

FileContent load_file(const std::string& path, const std::string& encoding) {
  FileContent file{.name = path == "-" ? "standard input" : path, .encoding = encoding};
  if (std::error_code ignored; path == "-" || std::filesystem::is_other(path, ignored)) {
    InputStream input = InputStream::from_pipe(path);
    file = Unpacker(file).decompress(input);
  } else {
    const auto mapping = std::make_shared<MappedFile>(path);
    file.bytes = std::make_shared<Array<char>>(Array<char>::borrow(mapping->get_bytes(), mapping));
    file.mapping = mapping;
    file.stored_bytes = file.bytes->size();
  }
  decompress_file(file);
  return file;
}

bool is_archive(std::string_view bytes) {
  constexpr size_t kTarMagic = 257;
  // The NUL padding of the preceding field distinguishes a tar header from text with "ustar" at this offset.
  return is_zip(bytes) || (bytes.size() > kTarMagic && bytes.substr(kTarMagic).starts_with("ustar") &&
                           bytes[kTarMagic - 1] == '\0');
}

std::vector<std::string> list_member_names(const FileContent& archive) {
  std::vector<std::string> names;
  for_each_member(archive, [&](std::string name, Unpacker&) { names.push_back(std::move(name)); });
  return names;
}

std::vector<FileContent> extract_members(const FileContent& archive, std::span<const size_t> indices) {
  std::map<size_t, size_t> slots;
  for (const size_t index : indices) slots.emplace(index, slots.size());
  std::vector<FileContent> members(indices.size(), archive);
  size_t index = 0;
  size_t total = 0;
  for_each_member(archive, [&](const std::string& name, Unpacker& unpacker) {
    const auto slot = slots.find(index++);
    if (slot == slots.end()) return;
    FileContent& member = members[slot->second];
    member.name += ':' + name;
    member.containers.emplace_back(is_zip(archive.view()) ? "zip" : "tar");
    member.bytes = unpacker.read_entry_data();
    member.mapping = nullptr;
    decompress_file(member);
    if (is_archive(member.view()))
      throw InputError(fmt::format("{}: an archive inside an archive; unpack the outer one", member.name));
    total += member.bytes->size();
    check_expansion(archive.name, archive.stored_bytes, total);
  });
  return members;
}

}  // namespace tpgr
