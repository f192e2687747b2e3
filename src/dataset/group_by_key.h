// A stable, parallel, two-pass counting sort. The first pass partitions values into buckets of adjacent keys,
// and the second sorts each bucket in cache. A single pass would need a counter per key and thread, and would
// touch the whole output before any input could be freed.
#pragma once

#include <array>
#include <bit>
#include <cstdint>
#include <numeric>
#include <vector>

#include "base/array.h"
#include "base/parallel.h"

namespace tpgr {

template <class Value>
struct Groups {
  Array<std::uint64_t> starts;  ///< key_count + 1 offsets into `values`.
  Array<Value> values;
};

/// `visit(block, emit)` calls `emit(key, value)` for each element of a block, and is called twice.
/// `release(block)` is called once a block is no longer needed.
template <class Value>
Groups<Value> group_by_key(size_t key_count, size_t block_count, const auto& visit, const auto& release) {
  constexpr size_t kBucketCount = 256;
  const auto shift = std::bit_width(key_count / kBucketCount);

  std::vector<std::array<std::uint64_t, kBucketCount>> cursors(block_count);
  parallel_for(block_count, [&](size_t block) {
    visit(block, [&counts = cursors[block], shift](std::uint32_t key, Value) { ++counts[key >> shift]; });
  });
  std::array<std::uint64_t, kBucketCount + 1> bucket_starts{};
  std::uint64_t total = 0;
  for (size_t bucket = 0; bucket < kBucketCount; ++bucket) {
    for (auto& cursor : cursors) total += std::exchange(cursor[bucket], total);
    bucket_starts[bucket + 1] = total;
  }

  Groups<Value> groups{Array<std::uint64_t>(key_count + 1), Array<Value>(total)};
  Array<std::uint32_t> element_keys(total);
  parallel_for(block_count, [&](size_t block) {
    visit(block, [&, &cursor = cursors[block]](std::uint32_t key, Value value) {
      const std::uint64_t index = cursor[key >> shift]++;
      element_keys[index] = key;
      groups.values[index] = value;
    });
    release(block);
  });

  parallel_for(kBucketCount, [&](size_t bucket) {
    const size_t first_key = std::min(key_count, bucket << shift);
    const size_t end_key = std::min(key_count, (bucket + 1) << shift);
    const std::uint64_t begin = bucket_starts[bucket];
    const auto bucket_keys = element_keys.slice(begin, bucket_starts[bucket + 1] - begin);
    // ends[key] holds the key's count, then its start offset, and after the scatter its end offset.
    std::uint64_t* const ends = groups.starts.data() + 1;
    for (const std::uint32_t key : bucket_keys) ++ends[key];
    if (std::ranges::is_sorted(bucket_keys)) {
      std::inclusive_scan(ends + first_key, ends + end_key, ends + first_key, std::plus(), begin);
      return;
    }
    std::uint64_t start = begin;
    for (size_t key = first_key; key < end_key; ++key) start += std::exchange(ends[key], start);
    const Array<Value> unsorted(groups.values.slice(begin, bucket_keys.size()));
    for (size_t index = 0; index < unsorted.size(); ++index)
      groups.values[ends[bucket_keys[index]]++] = unsorted[index];
  });
  return groups;
}

}  // namespace tpgr
