#include "io/formats/text_file.h"

#include <fmt/core.h>
#include <iconv.h>
#include <simdjson.h>

#include <atomic>
#include <cerrno>
#include <memory>

#include "base/parallel.h"
#include "io/formats/byte_buffer.h"
#include "io/formats/unsupported_formats.h"
#include "tpgr/error.h"
#include "tpgr/option.h"

namespace tpgr {
namespace {

constexpr size_t kTextBlockBytes = 1 << 18;
constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";

}  // namespace

bool is_text(std::string_view bytes) {
  return !bytes.contains('\0') && simdjson::validate_utf8(bytes);
}

std::string format_file_names(const std::string& first, size_t count) {
  return count == 1 ? first : fmt::format("{} and {} more", first, count - 1);
}

TextFile::TextFile(FileContent content)
    : content_(std::move(content)), text_(content_.view()), parts_{{content_.name, 0}} {
  // UTF-16 text can start like a binary format, so the match counts only if the bytes are not text.
  const char* const binary_format_message = identify_binary_format(text_);
  const auto check_text_format = [&] {
    if (const char* const message = identify_text_format(text_)) throw_error(message);
  };
  try {
    if (!content_.encoding.empty()) decode();
    if (text_.starts_with(kByteOrderMark)) text_.remove_prefix(kByteOrderMark.size());
    check_text();
  } catch (const InputError&) {
    if (binary_format_message != nullptr) throw_error(binary_format_message);
    // Report an unsupported format first, because correcting the encoding would not help.
    check_text_format();
    throw;
  }
  check_text_format();
}

TextFile TextFile::concatenate(std::vector<TextFile> files) {
  TextFile& all = files[0];
  if (files.size() == 1) return std::move(all);
  ByteBuffer bytes;
  all.parts_.clear();
  for (const TextFile& file : files) {
    all.parts_.push_back({file.name(), bytes.size()});
    *std::ranges::copy(file.text_, bytes.prepare(file.text_.size() + 1)).out = '\n';
    bytes.commit(file.text_.size() + 1);
    file.check_unchanged();
  }
  all.content_.name = format_file_names(all.name(), files.size());
  all.content_.replace_bytes(std::move(bytes).finish());
  all.text_ = all.content_.view();
  return std::move(all);
}

void TextFile::decode() {
  void* const opened = iconv_open("UTF-8", content_.encoding.c_str());
  if (reinterpret_cast<std::intptr_t>(opened) == -1) {
    throw_error(fmt::format("unknown encoding {:?}; set {} to a name from `iconv -l`, such as utf-16",
                            content_.encoding, format_option("encoding")));
  }
  const std::unique_ptr<void, int (*)(iconv_t)> converter(opened, iconv_close);
  const bool has_utf8_bom = text_.starts_with(kByteOrderMark);
  ByteBuffer decoded;
  char* input = const_cast<char*>(text_.data());
  size_t remaining_bytes = text_.size();
  for (bool done = false; !done;) {
    // A final call without input flushes the converter's state.
    done = remaining_bytes == 0;
    char* output = decoded.prepare(kTextBlockBytes);
    size_t output_capacity = kTextBlockBytes;
    const bool has_failed =
        iconv(opened, done ? nullptr : &input, &remaining_bytes, &output, &output_capacity) == SIZE_MAX &&
        errno != E2BIG;
    decoded.commit(kTextBlockBytes - output_capacity);
    done |= has_failed;
  }
  content_.replace_bytes(std::move(decoded).finish());
  text_ = content_.view();
  if (has_utf8_bom && !text_.starts_with(kByteOrderMark)) {
    throw_error(fmt::format("its byte-order mark says UTF-8, not {}; pass {}, and convert all files to UTF-8",
                            content_.encoding, format_option("encoding", "utf-8")));
  }
  if (remaining_bytes > 0)
    throw_error(text_.data() + text_.size(),
                fmt::format("not {} text; correct {}", content_.encoding, format_option("encoding")));
}

std::vector<std::string> TextFile::get_decoding_steps() const {
  std::vector<std::string> steps = content_.containers;
  if (!content_.encoding.empty()) steps.push_back(content_.encoding);
  if (content_.has_published_encoding)
    steps.back() +=
        fmt::format(" (Latin-1 as published; {} overrides it)", format_option("encoding", "utf-8"));
  return steps;
}

void TextFile::check_text() const {
  const auto character_start = [&](size_t index) {
    while (index > 0 && index < text_.size() && (text_[index] & 0xC0) == 0x80) ++index;
    return index;
  };
  std::atomic<bool> valid = true;
  parallel_blocks(text_.size(), 16 * kTextBlockBytes, [&](size_t begin, size_t end) {
    begin = valid ? character_start(begin) : end;
    if (begin < end && !is_text(text_.substr(begin, character_start(end) - begin))) valid = false;
  });
  if (valid) return;

  for (std::string_view rest = text_; !rest.empty();) {
    const std::string_view line = rest.substr(0, rest.find_first_of("\r\n"));
    if (!is_text(line)) {
      throw_error(
          line.data(),
          rest.substr(0, kTextBlockBytes).contains('\0')
              ? "binary data or UTF-16 text; export it as CSV, or pass " + format_option("encoding", "utf-16")
              : "not UTF-8 text; pass its encoding, as in " + format_option("encoding", "windows-1252"));
    }
    rest.remove_prefix(std::min(rest.size(), line.size() + 1));
  }
  throw_error("the file was overwritten while it was being read; try again, or read a copy of it");
}

std::string TextFile::format_location(const char* position) const {
  check_unchanged();  // A concurrent change would be the real cause of the caller's error.
  const size_t offset = position - text_.data();
  const Part& part = *std::prev(std::ranges::upper_bound(parts_, offset, {}, &Part::start));
  size_t line = 1;
  for (size_t index = part.start; index < offset; ++index)
    line += text_[index] == '\n' || (text_[index] == '\r' && !text_.substr(index + 1).starts_with('\n'));
  return fmt::format("{}:{}", part.name, line);
}

void TextFile::throw_error(std::string_view message) const {
  check_unchanged();
  throw InputError(fmt::format("{}: {}", name(), message));
}

void TextFile::throw_error(const char* position, std::string_view message) const {
  throw InputError(fmt::format("{}: {}", format_location(position), message));
}

}  // namespace tpgr
