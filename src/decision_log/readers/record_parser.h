#pragma once

#include "decision_log/stored_records.h"

namespace tpgr {

/// Buffers serialized records, and decodes them into `stored` in parallel batches.
class RecordParser {
 public:
  explicit RecordParser(StoredRecords& stored) : stored_(stored) {}

  /// Only copies the record, so it is fast enough to call inside a read transaction.
  void add(std::string_view stream, std::int64_t position, Microseconds time, std::string_view json);
  bool is_full() const { return bytes_.size() >= kBatchBytes; }
  /// Decodes the buffered records. Throws std::runtime_error for a malformed one.
  void flush();
  /// Returns the count of sessions whose first records retention has deleted.
  size_t get_trimmed_stream_count() const { return trimmed_stream_count_; }

 private:
  static constexpr size_t kBatchBytes = 2 << 20;

  /// `bytes_` holds the stream name at `start`, followed by the record.
  struct BufferedRecord {
    size_t start;
    std::uint32_t stream_size;
    std::uint32_t json_size;
    Microseconds time;
    bool starts_stream;
  };
  class Block;

  void intern_stream_names();

  StoredRecords& stored_;
  std::string bytes_;
  std::vector<BufferedRecord> buffer_;
  size_t trimmed_stream_count_ = 0;
};

}  // namespace tpgr
