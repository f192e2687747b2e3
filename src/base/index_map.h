#pragma once

#include <algorithm>
#include <cstdint>
#include <span>
#include <vector>

#include "base/types.h"

namespace tpgr {

/// An open-addressing hash table that assigns the indices 0, 1, 2, ... to 32-bit keys in insertion order, so
/// that their values can be stored in contiguous arrays for the kernels. `clear` retains the memory.
class IndexMap {
 public:
  size_t size() const { return keys_.size(); }
  std::span<const std::uint32_t> keys() const { return keys_; }

  /// Returns the key's index, or kNone if it is absent.
  std::uint32_t find(std::uint32_t key) const { return buckets_[find_bucket(key)].index; }

  void prefetch(std::uint32_t key) const { __builtin_prefetch(&buckets_[hash(key)]); }

  /// Returns the key's index, which is the previous size() for a new key.
  std::uint32_t insert(std::uint32_t key) {
    if (kMinBucketsPerKey * keys_.size() >= buckets_.size()) grow();
    Bucket& bucket = buckets_[find_bucket(key)];
    if (bucket.index == kNone) {
      bucket = {key, static_cast<std::uint32_t>(keys_.size())};
      keys_.push_back(key);
    }
    return bucket.index;
  }

  void clear() {
    // Shrink an oversized table, which would slow every later `clear`.
    if (buckets_.size() > kMaxRetainedBuckets + 16 * size()) buckets_.resize(kInitialBucketCount);
    keys_.clear();
    std::ranges::fill(buckets_, Bucket{});
  }

 private:
  static constexpr size_t kMinBucketsPerKey = 3;
  static constexpr size_t kInitialBucketCount = 32;
  static constexpr size_t kMaxRetainedBuckets = 1 << 16;

  struct Bucket {
    std::uint32_t key = kNone;
    std::uint32_t index = kNone;
  };

  size_t hash(std::uint32_t key) const { return (std::uint64_t{key * 0x9e3779b1U} * buckets_.size()) >> 32; }

  size_t find_bucket(std::uint32_t key) const {
    size_t index = hash(key);
    while (buckets_[index].key != key && buckets_[index].key != kNone)
      index = (index + 1) & (buckets_.size() - 1);
    return index;
  }

  // Out of line, so that `insert` is small enough to be inlined.
  [[gnu::noinline]] void grow() {
    buckets_.assign(2 * buckets_.size(), Bucket{});
    for (std::uint32_t index = 0; index < keys_.size(); ++index)
      buckets_[find_bucket(keys_[index])] = {keys_[index], index};
  }

  std::vector<Bucket> buckets_ = std::vector<Bucket>(kInitialBucketCount);
  std::vector<std::uint32_t> keys_;
};

}  // namespace tpgr
