#include "io/formats/input_stream.h"

#include <fmt/core.h>
#include <unistd.h>

#include <new>
#include <system_error>

#include "tpgr/error.h"

namespace tpgr {

InputStream InputStream::from_bytes(std::string_view bytes) {
  InputStream stream;
  stream.remaining_bytes_ = bytes;
  return stream;
}

InputStream InputStream::from_pipe(const std::string& path) {
  InputStream stream;
  if (path != "-") {
    stream.owned_pipe_.reset(std::fopen(path.c_str(), "rbe"));
    if (stream.owned_pipe_ == nullptr)
      throw InputError(fmt::format("{}: {}; check the path", path, std::generic_category().message(errno)));
  }
  stream.descriptor_ = fileno(stream.owned_pipe_ ? stream.owned_pipe_.get() : stdin);
  stream.buffer_.resize(kBlockBytes);
  return stream;
}

std::string_view InputStream::peek_block() {
  if (!block_.empty()) return block_;
  if (descriptor_ < 0) {
    block_ = remaining_bytes_.substr(0, kBlockBytes);
    remaining_bytes_.remove_prefix(block_.size());
  }
  while (descriptor_ >= 0 && block_.size() < buffer_.size()) {
    const size_t size = block_.size();
    const ssize_t count = TEMP_FAILURE_RETRY(read(descriptor_, buffer_.data() + size, buffer_.size() - size));
    if (count < 0) error_ = errno;
    if (count <= 0) descriptor_ = -1;
    block_ = {buffer_.data(), size + std::max<ssize_t>(count, 0)};
  }
  if (const size_t last = block_.find_last_not_of('\0'); last != std::string_view::npos)
    data_end_ = position_ + last + 1;
  return block_;
}

void InputStream::consume_bytes(size_t count) {
  block_.remove_prefix(count);
  position_ += count;
}

bool InputStream::has_only_padding_from(size_t offset) {
  constexpr size_t kMaxPaddingBytes = 16 << 20;  // A pipe may never end.
  while (data_end_ <= offset && position_ <= offset + kMaxPaddingBytes) {
    const size_t size = peek_block().size();
    if (size == 0) return true;
    consume_bytes(size);
  }
  return false;
}

GzipDecoder::GzipDecoder(InputStream& input) : input_(input) {
  constexpr int kGzipWrapper = 16;
  if (inflateInit2(&stream_, MAX_WBITS + kGzipWrapper) != Z_OK) throw std::bad_alloc();
}

std::expected<size_t, const char*> GzipDecoder::read_block(std::span<char> output) {
  stream_.next_out = reinterpret_cast<Bytef*>(output.data());
  stream_.avail_out = output.size();
  while (stream_.avail_out > 0) {
    const std::string_view block = input_.peek_block();
    if (is_between_members_) {
      if (!block.starts_with('\x1F')) break;
      inflateReset(&stream_);
    }
    stream_.next_in = reinterpret_cast<Bytef*>(const_cast<char*>(block.data()));
    stream_.avail_in = block.size();
    const int status = inflate(&stream_, Z_NO_FLUSH);
    input_.consume_bytes(block.size() - stream_.avail_in);
    if (status == Z_MEM_ERROR) throw std::bad_alloc();
    if (status == Z_BUF_ERROR) return std::unexpected("truncated gzip input");
    if (status != Z_OK && status != Z_STREAM_END) return std::unexpected(stream_.msg);
    is_between_members_ = status == Z_STREAM_END;
  }
  return output.size() - stream_.avail_out;
}

}  // namespace tpgr
