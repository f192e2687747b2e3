// Not <random>: its distributions differ between standard libraries, and seeding a Mersenne Twister costs
// more than an episode. Each episode forks its own stream, so threads never share a generator.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <ranges>
#include <utility>

#include "base/types.h"

namespace tpgr {

/// SplitMix64.
class Random {
 public:
  explicit Random(std::uint64_t seed) : state_(seed) {}

  /// Returns an independent stream for each distinct list of keys, without advancing this one.
  Random fork(std::initializer_list<std::uint64_t> keys) const {
    Random child(state_);
    for (const std::uint64_t key : keys) child = Random(child.next() ^ Random(key).next());
    return child;
  }

  std::uint64_t next() {
    std::uint64_t bits = state_ += 0x9e3779b97f4a7c15;
    bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9;
    bits = (bits ^ (bits >> 27)) * 0x94d049bb133111eb;
    return bits ^ (bits >> 31);
  }

  /// In [0, 1).
  float uniform() { return static_cast<float>(next() >> 40) * 0x1p-24F; }
  /// In [-1, 1).
  float uniform_signed() { return 2 * uniform() - 1; }
  /// In [0, count).
  size_t uniform_index(size_t count) { return static_cast<size_t>((__uint128_t{next()} * count) >> 64); }

  void shuffle(std::ranges::random_access_range auto&& values) {
    for (size_t size = values.size(); size > 1; --size)
      std::swap(values[size - 1], values[uniform_index(size)]);
  }

 private:
  std::uint64_t state_;
};

}  // namespace tpgr
