#include "dataset/raw_events.h"

namespace tpgr {

RawEvents::RawEvents(const Log& log, const Dataset& dataset)
    : starts_(log.rows.starts), file_digests_(log.file_digests) {
  // A user's merged entries are a subsequence of their rows, so greedy matching finds all of them.
  const CsrMatrix& rows = log.rows;
  const Array<double>& times = log.times;
  const CsrMatrix& merged = dataset.interactions;
  values_.resize(rows.entries.size());
  omitted_starts_.resize(starts_.size());
  omitted_.reserve(rows.entries.size() - merged.entries.size());
  for (size_t user = 0; user < rows.row_count(); omitted_starts_[++user] = omitted_.size()) {
    size_t next_merged = merged.starts[user];
    for (size_t row = starts_[user]; row < starts_[user + 1]; ++row) {
      const auto [item, value] = rows.entries[row];
      values_[row] = value;
      if (next_merged < merged.starts[user + 1] && merged.entries[next_merged].index == item &&
          (times.empty() || dataset.times[next_merged] == times[row])) {
        ++next_merged;
      } else {
        omitted_.push_back(
            {static_cast<std::uint32_t>(row - starts_[user]), item, times.empty() ? 0 : times[row]});
      }
    }
  }
}

void RawEvents::copy_events(const Dataset& dataset, UserId user, std::span<SparseEntry> events,
                            std::span<double> times) const {
  size_t next_merged = dataset.interactions.starts[user];
  size_t next_omitted = omitted_starts_[user];
  for (size_t offset = 0; offset < events.size(); ++offset) {
    const bool is_omitted =
        next_omitted < omitted_starts_[user + 1] && omitted_[next_omitted].offset == offset;
    events[offset] = {
        is_omitted ? omitted_[next_omitted].item : dataset.interactions.entries[next_merged].index,
        values_[starts_[user] + offset]};
    if (!times.empty()) times[offset] = is_omitted ? omitted_[next_omitted].time : dataset.times[next_merged];
    ++(is_omitted ? next_omitted : next_merged);
  }
}

}  // namespace tpgr
