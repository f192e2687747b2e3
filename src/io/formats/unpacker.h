#pragma once

#include <archive.h>

#include <functional>

#include "io/formats/file_content.h"
#include "io/formats/input_stream.h"
#include "tpgr/error.h"

namespace tpgr {

/// Returns whether `bytes` start with the signature of a supported compression format.
bool is_compressed(std::string_view bytes);
bool is_zip(std::string_view bytes);

/// Guards against decompression bombs: throws InputError if `output_bytes` exceeds the limits.
void check_expansion(const std::string& name, size_t input_bytes, size_t output_bytes);

/// One pass over a compressed file, a pipe or an archive. Throws InputError for corrupt or oversized input.
/// Call either `decompress`, or `open_archive` followed by the `read_*` functions.
class Unpacker {
 public:
  using Bytes = std::shared_ptr<const Array<char>>;

  explicit Unpacker(const FileContent& file) : file_(file) {}

  /// Returns the content of `input`, with its outermost compression layer removed.
  FileContent decompress(InputStream& input);

  void open_archive();
  /// Returns null at the end of the archive.
  archive_entry* read_next_entry();
  Bytes read_entry_data();

 private:
  /// Writes up to InputStream::kBlockBytes, and returns the byte count, which is 0 at the end.
  using BlockReader = std::function<size_t(char* output)>;

  archive* get_reader() const { return reader_.get(); }
  void open_stream(InputStream& input);
  size_t read_entry_block(char* output);
  Bytes read_all_blocks(const BlockReader& read_block);
  size_t count_consumed_bytes() const;
  void count_output(size_t size);
  void check_stream_end() const;
  void check_no_corruption(const char* description) const {
    if (description != nullptr) throw_corrupt(description);
  }
  void check_status(bool succeeded) const {
    if (!succeeded) throw_corrupt(archive_error_string(get_reader()));
  }
  [[noreturn]] void throw_corrupt(const char* reason) const;
  [[noreturn]] void throw_error(const std::string& reason) const {
    throw InputError(file_.name + ": " + reason);
  }

  const FileContent& file_;
  InputStream* input_ = nullptr;  ///< Null for an archive.
  std::unique_ptr<archive, decltype(&archive_read_free)> reader_{nullptr, archive_read_free};
  size_t output_bytes_ = 0;
};

}  // namespace tpgr
