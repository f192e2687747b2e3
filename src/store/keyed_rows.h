#pragma once

#include <algorithm>
#include <type_traits>
#include <unordered_map>
#include <utility>
#include <vector>

namespace tpgr {

/// Rows in insertion order, with lookup by a unique key. Most instances are small and are searched for their
/// latest rows, so the hash index is built lazily, and only above kMaxLinearSearchRows.
template <class Row, auto KeyField>
class KeyedRows {
 public:
  using Key = std::remove_cvref_t<std::invoke_result_t<decltype(KeyField), Row>>;

  const std::vector<Row>& rows() const { return rows_; }
  void add(Row row) { rows_.push_back(std::move(row)); }
  void clear() {
    rows_.clear();
    if (std::exchange(indexed_count_, 0) > 0) indices_ = decltype(indices_)();  // Also frees the buckets.
  }

  /// Returns null if no row has `key`. The pointer is valid until the next `add`.
  Row* find(const Key& key) {
    if (!rows_.empty() && rows_.back().*KeyField == key) return &rows_.back();
    if (rows_.size() <= kMaxLinearSearchRows) {
      const auto found = std::ranges::find(rows_.rbegin(), rows_.rend(), key, KeyField);
      return found == rows_.rend() ? nullptr : &*found;
    }
    for (; indexed_count_ < rows_.size(); ++indexed_count_)
      indices_[rows_[indexed_count_].*KeyField] = indexed_count_;
    const auto found = indices_.find(key);
    return found == indices_.end() ? nullptr : &rows_[found->second];
  }

 private:
  static constexpr std::size_t kMaxLinearSearchRows = 64;

  std::vector<Row> rows_;
  std::unordered_map<Key, std::size_t> indices_;
  std::size_t indexed_count_ = 0;
};

}  // namespace tpgr
