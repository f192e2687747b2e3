// Writes to an index on stream names are random: each dirties a page, about ten times the record's size. So
// new entries are buffered here and flushed in name order, many per page. After a crash they are rebuilt from
// the records.
#pragma once

#include <algorithm>
#include <cstdint>
#include <map>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace tpgr {

/// Locates one record of `stream`. `time` is the primary key of the records table.
struct IndexEntry {
  std::string stream;
  std::int64_t time = 0;
};

/// The times of each stream's unflushed records, oldest first. Thread-safe.
class PendingIndex {
 public:
  struct EntryRange {
    std::vector<IndexEntry> entries;
    std::optional<std::string> next_stream;  ///< Where to continue, if entries remain.
  };

  std::size_t size() const {
    const std::scoped_lock lock(mutex_);
    return size_;
  }

  std::vector<std::int64_t> get_times(std::string_view stream) const {
    const std::scoped_lock lock(mutex_);
    const auto found = streams_.find(stream);
    return found == streams_.end() ? std::vector<std::int64_t>() : found->second;
  }

  bool has_time_after(std::string_view stream, std::int64_t time) const {
    const std::scoped_lock lock(mutex_);
    const auto found = streams_.find(stream);
    return found != streams_.end() && found->second.back() > time;
  }

  /// Returns the lexicographically last stream name, or "" if the index is empty.
  std::string get_last_stream() const {
    const std::scoped_lock lock(mutex_);
    return streams_.empty() ? "" : streams_.rbegin()->first;
  }

  /// Returns at most `max_count` entries, in order, of the streams in [from, last].
  EntryRange get_entries(std::string_view from, std::string_view last, std::size_t max_count) const {
    const std::scoped_lock lock(mutex_);
    EntryRange result;
    for (auto entry = streams_.lower_bound(from); entry != streams_.end() && entry->first <= last; ++entry) {
      for (const std::int64_t time : entry->second) {
        if (result.entries.size() == max_count) {
          result.next_stream = entry->first;
          return result;
        }
        result.entries.push_back({entry->first, time});
      }
    }
    return result;
  }

  void add(const std::string& stream, std::int64_t time) {
    const std::scoped_lock lock(mutex_);
    streams_[stream].push_back(time);
    ++size_;
  }

  /// Removes the entries with times in (after, last].
  void remove(std::string_view stream, std::int64_t after, std::int64_t last) {
    const std::scoped_lock lock(mutex_);
    const auto found = streams_.find(stream);
    if (found == streams_.end()) return;
    std::vector<std::int64_t>& times = found->second;
    size_ -= times.size();
    times.erase(std::ranges::upper_bound(times, after), std::ranges::upper_bound(times, last));
    size_ += times.size();
    if (times.empty()) streams_.erase(found);
  }

 private:
  mutable std::mutex mutex_;
  std::map<std::string, std::vector<std::int64_t>, std::less<>> streams_;
  std::size_t size_ = 0;
};

}  // namespace tpgr
