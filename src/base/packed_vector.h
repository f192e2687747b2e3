// Embeddings stored as bfloat16, which halves the memory traffic of a search.
#pragma once

#include <array>
#include <bit>
#include <cstdint>
#include <span>

#include "base/matrix.h"

namespace tpgr {

inline constexpr size_t kDefaultDimensions = 64;
inline constexpr size_t kMaxDimensions = 256;
/// Kernels read each half of a packed vector in groups of kPad.
inline constexpr size_t kDimensionMultiple = 2 * kPad;

/// Stack storage for one embedding, of which the first `dimensions` elements are used.
using VectorBuffer = std::array<float, kMaxDimensions>;
/// Word i holds elements i and i + dimensions / 2, so that unpacking is a shift and a mask at any SIMD width.
using PackedVector = std::span<const std::uint32_t>;
/// Each row is a PackedVector.
using PackedMatrix = MatrixView<const std::uint32_t>;

inline constexpr std::uint32_t kHighHalf = 0xffff0000;

/// Rounds two floats to bfloat16 and packs them in one word.
inline std::uint32_t pack_pair(float low, float high) {
  const auto round_bits = [](float value) { return std::bit_cast<std::uint32_t>(value) + 0x8000; };
  return round_bits(low) >> 16 | (round_bits(high) & kHighHalf);
}
inline float unpack_low(std::uint32_t pair) {
  return std::bit_cast<float>(pair << 16);
}
inline float unpack_high(std::uint32_t pair) {
  return std::bit_cast<float>(pair & kHighHalf);
}

inline bool is_finite_pair(std::uint32_t pair) {
  // Only an exponent of all ones carries into its sign bit.
  return (((pair & 0x7f807f80) + 0x00800080) & 0x80008000) == 0;
}

/// Reads 2 * words.size() values.
inline void pack_vector(const float* values, std::span<std::uint32_t> words) {
  for (size_t i = 0; i < words.size(); ++i) words[i] = pack_pair(values[i], values[words.size() + i]);
}

/// Writes 2 * words.size() values, and returns them.
inline std::span<float> unpack_vector(PackedVector words, float* values) {
  for (size_t i = 0; i < words.size(); ++i) values[i] = unpack_low(words[i]);
  for (size_t i = 0; i < words.size(); ++i) values[words.size() + i] = unpack_high(words[i]);
  return {values, 2 * words.size()};
}

}  // namespace tpgr
