#pragma once

#include <zlib.h>

#include <cstdio>
#include <expected>
#include <memory>
#include <span>
#include <string>
#include <string_view>

namespace tpgr {

/// Reads blocks from memory or from a pipe.
class InputStream {
 public:
  static constexpr size_t kBlockBytes = 1 << 18;

  /// `bytes` must outlive the stream.
  static InputStream from_bytes(std::string_view bytes);
  /// `path` is "-" for standard input. Throws InputError if it cannot be opened.
  static InputStream from_pipe(const std::string& path);

  /// Returns the unconsumed bytes of the current block, which are valid until the next call. It is empty only
  /// at the end of the input or after a read error. Only the last block is shorter than kBlockBytes.
  std::string_view peek_block();
  void consume_bytes(size_t count);
  size_t get_position() const { return position_; }
  /// Returns the errno of a failed read, or 0.
  int get_error() const { return error_; }
  /// Consumes the rest, and returns whether all bytes from `offset` on are zero padding, as from tar or dd.
  bool has_only_padding_from(size_t offset);

 private:
  InputStream() = default;

  std::string_view remaining_bytes_;
  std::unique_ptr<std::FILE, int (*)(std::FILE*)> owned_pipe_{nullptr, std::fclose};
  int descriptor_ = -1;  ///< Negative unless a pipe has more to read.
  std::string buffer_;
  std::string_view block_;
  size_t position_ = 0;
  size_t data_end_ = 0;  ///< The offset after the last non-zero byte that has been read.
  int error_ = 0;
};

/// Decompresses gzip members and verifies each one's CRC-32 and length, which libarchive's filter does not.
class GzipDecoder {
 public:
  explicit GzipDecoder(InputStream& input);
  GzipDecoder(const GzipDecoder&) = delete;
  GzipDecoder& operator=(const GzipDecoder&) = delete;
  ~GzipDecoder() { inflateEnd(&stream_); }

  /// Returns the number of bytes written, or the reason why the input is invalid. Fills `output` unless the
  /// last member ends. Input after that member stays unconsumed.
  std::expected<size_t, const char*> read_block(std::span<char> output);

 private:
  InputStream& input_;
  z_stream stream_{};
  bool is_between_members_ = false;
};

}  // namespace tpgr
