// A Dataset has one reward per user and item, while the users file needs every row of the log with its raw
// value. A full copy would add a third to training's peak memory, so RawEvents stores only the difference.
#pragma once

#include "dataset/dataset.h"

namespace tpgr {

class RawEvents {
 public:
  RawEvents() = default;
  /// `dataset` must have been made from `log`.
  RawEvents(const Log& log, const Dataset& dataset);

  size_t count_events(UserId user) const { return starts_[user + 1] - starts_[user]; }
  /// Reconstructs the log's rows of `user`. `times` is empty if the log has none.
  void copy_events(const Dataset& dataset, UserId user, std::span<SparseEntry> events,
                   std::span<double> times) const;
  std::span<const FileDigest> get_file_digests() const { return file_digests_; }

 private:
  /// A row that the dataset lacks, because it was merged or has no reward.
  struct OmittedEvent {
    std::uint32_t offset;  ///< Its index within its user's rows.
    ItemId item;
    double time;
  };

  Array<std::uint64_t> starts_;  // users + 1 offsets into `values_`.
  Array<float> values_;
  Array<std::uint64_t> omitted_starts_;  // users + 1 offsets into `omitted_`.
  Array<OmittedEvent> omitted_;
  std::vector<FileDigest> file_digests_;
};

}  // namespace tpgr
