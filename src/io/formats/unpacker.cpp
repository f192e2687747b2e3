#include "io/formats/unpacker.h"

#include <archive_entry.h>
#include <fmt/core.h>

#include <algorithm>
#include <clocale>
#include <cstring>

#include "base/memory.h"
#include "dataset/limits.h"
#include "io/formats/byte_buffer.h"
#include "io/formats/text_file.h"
#include "tpgr/error.h"

namespace tpgr {
namespace {

/// Returns an empty view if `offset` is out of range.
std::string_view get_slice(std::string_view bytes, size_t offset, size_t size = std::string_view::npos) {
  return bytes.substr(std::min(offset, bytes.size()), size);
}

size_t read_little_endian(std::string_view bytes, size_t offset, size_t size) {
  size_t value = 0;
  for (size_t shift = 0; const unsigned char byte : get_slice(bytes, offset, size)) {
    value |= size_t{byte} << shift;
    shift += 8;
  }
  return value;
}

// libarchive does not report the next three kinds of corruption, which would silently drop a member.

/// Detects a tar file that is truncated between members or has a zeroed header. `end_offset` is where
/// libarchive reported the end of the archive.
const char* find_tar_end_corruption(std::string_view bytes, size_t end_offset) {
  constexpr size_t kTarBlockBytes = 512;
  if (end_offset + kTarBlockBytes > bytes.size()) return "the tar end-of-archive marker is missing";
  for (size_t offset = end_offset; offset < bytes.size(); offset += kTarBlockBytes) {
    if (is_archive(bytes.substr(offset))) return "a tar member follows the end-of-archive marker";
  }
  return nullptr;
}

/// Detects a member whose name differs between the central directory and its local header; no checksum covers
/// names. The field offsets are from section 4.3 of PKWARE's APPNOTE.TXT.
const char* find_zip_name_corruption(std::string_view bytes) {
  constexpr size_t kZip64Offset = 0xFFFFFFFF;
  constexpr size_t kCentralHeaderBytes = 46;
  constexpr size_t kLocalHeaderBytes = 30;
  const std::string_view end_record = get_slice(bytes, bytes.rfind("PK\5\6"));
  std::string_view central = get_slice(bytes, read_little_endian(end_record, 16, 4));
  while (central.starts_with("PK\1\2")) {
    const std::string_view name = get_slice(central, kCentralHeaderBytes, read_little_endian(central, 28, 2));
    const size_t local_offset = read_little_endian(central, 42, 4);
    const std::string_view local = get_slice(bytes, local_offset);
    if (local_offset != kZip64Offset &&
        name != get_slice(local, kLocalHeaderBytes, read_little_endian(local, 26, 2)))
      return "a zip member has two different names";
    const size_t extra_and_comment_bytes =
        read_little_endian(central, 30, 2) + read_little_endian(central, 32, 2);
    central = get_slice(central, kCentralHeaderBytes + name.size() + extra_and_comment_bytes);
  }
  return nullptr;
}

/// Detects a member that has data although its file type, which no checksum covers, says otherwise.
const char* find_zip_type_corruption(archive_entry* entry) {
  const char* const link_target = archive_entry_symlink(entry);
  const bool has_data =
      link_target != nullptr ? std::string_view(link_target).contains('\n') : archive_entry_size(entry) > 0;
  return has_data && archive_entry_filetype(entry) != AE_IFREG
             ? "a zip member with data is not a regular file"
             : nullptr;
}

constexpr size_t kMemoryCheckStep = 64 << 20;

bool is_gzip(std::string_view bytes) {
  return bytes.starts_with("\x1F\x8B");
}

/// UTF-8 text has no NUL byte, and text in any other encoding never has eight consecutive ones.
bool is_binary(std::string_view bytes, const std::string& encoding) {
  return bytes.contains(std::string(encoding.empty() ? 1 : 8, '\0'));
}

/// Returns whether `block` has no row terminator, or only empty lines. `}` ends a row of single-line JSON.
bool lacks_row_end(std::string_view block) {
  const auto is_line_break = [](char byte) { return byte == '\n' || byte == '\r'; };
  return !(block.contains('\n') || block.contains('\r') || block.contains('}')) ||
         std::ranges::all_of(block, is_line_break);
}

}  // namespace

bool is_compressed(std::string_view bytes) {
  constexpr size_t kSignatureBytes = 10;
  const std::string_view head = bytes.substr(0, kSignatureBytes);
  const bool is_bzip2 =
      head.starts_with("BZh") && (head.ends_with("1AY&SY") || head.ends_with("\x17rE8P\x90"));
  const bool is_zstd_skippable_frame =
      head.size() > 3 && (head[0] & 0xF0) == 0x50 && head.substr(1, 3) == "*M\x18";
  return is_gzip(head) || is_bzip2 || is_zstd_skippable_frame || head.starts_with("\x{FD}7zXZ") ||
         head.starts_with("\x28\xB5\x2F\xFD");
}

bool is_zip(std::string_view bytes) {
  return bytes.starts_with("PK\3\4") || bytes.starts_with("PK\5\6");
}

void check_expansion(const std::string& name, size_t input_bytes, size_t output_bytes) {
  if (output_bytes > std::max(kExpansionCheckThreshold, kMaxExpansion * input_bytes)) {
    throw InputError(fmt::format(
        "{}: it expands to over {} times its size; if it really is data, unpack it to a plain file first",
        name, kMaxExpansion));
  }
  if (output_bytes > kMaxStreamBytes) {
    throw InputError(
        fmt::format("{}: more than {} GiB of piped or compressed text; save it as a plain file first", name,
                    kMaxStreamBytes >> 30));
  }
}

FileContent Unpacker::decompress(InputStream& input) {
  input_ = &input;
  FileContent result = file_;
  result.mapping = nullptr;
  if (is_gzip(input.peek_block())) {
    result.containers.emplace_back("gzip");
    GzipDecoder decoder(input);
    result.bytes = read_all_blocks([&](char* output) {
      const auto size = decoder.read_block({output, InputStream::kBlockBytes});
      if (!size) throw_corrupt(size.error());
      return *size;
    });
  } else {
    open_stream(input);
    if (archive_filter_code(get_reader(), 0) != ARCHIVE_FILTER_NONE)
      result.containers.emplace_back(archive_filter_name(get_reader(), 0));
    const bool is_empty = read_next_entry() == nullptr;
    result.bytes = read_all_blocks([&](char* output) { return is_empty ? 0 : read_entry_block(output); });
  }
  if (result.stored_bytes == 0) result.stored_bytes = count_consumed_bytes();
  return result;
}

void Unpacker::open_stream(InputStream& input) {
  reader_.reset(archive_read_new());
  archive_read_support_filter_bzip2(get_reader());
  archive_read_support_filter_xz(get_reader());
  archive_read_support_filter_zstd(get_reader());
  archive_read_support_format_raw(get_reader());
  archive_read_support_format_empty(get_reader());
  const auto read_block = [](archive*, void* context, const void** output) -> la_ssize_t {
    auto& stream = *static_cast<InputStream*>(context);
    const std::string_view block = stream.peek_block();
    stream.consume_bytes(block.size());
    *output = block.data();
    return block.size();
  };
  check_status(archive_read_open(get_reader(), &input, nullptr, read_block, nullptr) == ARCHIVE_OK);
}

void Unpacker::open_archive() {
  reader_.reset(archive_read_new());
  archive_read_support_format_zip_seekable(get_reader());
  archive_read_support_format_tar(get_reader());
  check_status(archive_read_open_memory(get_reader(), file_.bytes->data(), file_.bytes->size()) ==
               ARCHIVE_OK);
  if (is_zip(file_.view())) check_no_corruption(find_zip_name_corruption(file_.view()));
}

archive_entry* Unpacker::read_next_entry() {
  // libarchive converts names to the thread's locale, and drops those that it cannot convert.
  static const locale_t utf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", nullptr);
  const locale_t previous_locale = uselocale(utf8);
  archive_entry* entry = nullptr;
  const int status = archive_read_next_header(get_reader(), &entry);
  uselocale(previous_locale);
  // ARCHIVE_RETRY, which lies between these values, means that a corrupt header was skipped.
  check_status(status == ARCHIVE_OK || status == ARCHIVE_WARN || status == ARCHIVE_EOF);
  const int format = archive_format(get_reader()) & ARCHIVE_FORMAT_BASE_MASK;
  if (status == ARCHIVE_EOF) {
    if (format == ARCHIVE_FORMAT_TAR)
      check_no_corruption(find_tar_end_corruption(file_.view(), archive_read_header_position(get_reader())));
    return nullptr;
  }
  if (archive_entry_is_encrypted(entry) != 0) throw_error("it needs a password; unpack it first");
  if (format == ARCHIVE_FORMAT_ZIP) check_no_corruption(find_zip_type_corruption(entry));
  return entry;
}

Unpacker::Bytes Unpacker::read_entry_data() {
  return read_all_blocks([&](char* output) { return read_entry_block(output); });
}

size_t Unpacker::read_entry_block(char* output) {
  const la_ssize_t size = archive_read_data(get_reader(), output, InputStream::kBlockBytes);
  check_status(size >= 0);
  return size;
}

Unpacker::Bytes Unpacker::read_all_blocks(const BlockReader& read_block) {
  ByteBuffer bytes;
  for (size_t bytes_without_row = 0;;) {
    char* const output = bytes.prepare(InputStream::kBlockBytes);
    const std::string_view block(output, read_block(output));
    if (block.empty()) break;
    bytes.commit(block.size());
    count_output(block.size());
    if (is_archive(bytes.view()) || is_compressed(bytes.view())) continue;
    bytes_without_row = file_.encoding.empty() && lacks_row_end(block) ? bytes_without_row + block.size() : 0;
    if (bytes_without_row > kMaxBytesWithoutRow)
      throw_error(
          fmt::format("{} MiB without a row; check that the input is a table", kMaxBytesWithoutRow >> 20));
    // TextFile will reject binary input, so the rest is not needed.
    if (input_ != nullptr && is_binary(block, file_.encoding)) return std::move(bytes).finish();
  }
  if (input_ != nullptr) check_stream_end();
  return std::move(bytes).finish();
}

size_t Unpacker::count_consumed_bytes() const {
  return reader_ != nullptr ? archive_filter_bytes(get_reader(), -1) : input_->get_position();
}

void Unpacker::count_output(size_t size) {
  output_bytes_ += size;
  size_t input_bytes = count_consumed_bytes();
  if (file_.stored_bytes > 0) input_bytes = std::min(input_bytes, file_.stored_bytes);
  check_expansion(file_.name, input_bytes, output_bytes_);
  if (output_bytes_ % kMemoryCheckStep >= size) return;
  try {
    require_memory(output_bytes_ / 2.0);  // For the next reallocation and the parsed rows.
  } catch (const InputError&) {
    throw_error("too much piped or compressed text for this machine's memory; save it as a plain file first");
  }
}

/// The gzip and bzip2 decoders stop at a member whose signature is corrupt, which would drop the rest.
void Unpacker::check_stream_end() const {
  const size_t offset = count_consumed_bytes();
  if (!input_->has_only_padding_from(offset) || input_->get_error() != 0)
    throw_corrupt(fmt::format("invalid compressed data at byte {}", offset).c_str());
}

void Unpacker::throw_corrupt(const char* reason) const {
  if (input_ != nullptr && input_->get_error() != 0) reason = std::strerror(input_->get_error());
  throw_error(fmt::format("cannot be read to its end ({}); get a complete copy",
                          reason != nullptr && is_text(reason) ? reason : "damaged"));
}

}  // namespace tpgr
