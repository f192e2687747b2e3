#include <algorithm>
#include <array>
#include <bit>
#include <cmath>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/selection.cpp"
#include <hwy/foreach_target.h>

#include "kernels/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tpgr::kernels::HWY_NAMESPACE {
namespace {

HWY_INLINE size_t count_at_least(std::span<const float> scores, float threshold) {
  auto count = hn::Zero(kIndexTag);
#pragma GCC unroll 4
  for (size_t i = 0; i < scores.size(); i += kLanes) {
    count -= hn::BitCast(kIndexTag, hn::VecFromMask(kTag, load(&scores[i]) >= broadcast(threshold)));
  }
  return hn::GetLane(hn::SumOfLanes(kIndexTag, count));
}

/// Appends the indices of scores in [low, high) until `count` reaches `limit`. Few scores qualify, so
/// iterating over the set bits of a mask is much faster than Highway's CompressStore.
HWY_INLINE size_t collect_indices(std::span<const float> scores, float low, float high,
                                  std::uint32_t* indices, size_t count, size_t limit) {
  constexpr size_t kWord = 64;
  for (size_t first = 0; first < scores.size(); first += kWord) {
    std::uint64_t mask = 0;
#pragma GCC unroll 8
    for (size_t i = first; i < std::min(first + kWord, scores.size()); i += kLanes) {
      const Floats score = load(&scores[i]);
      std::array<std::uint8_t, 8> bits{};
      hn::StoreMaskBits(kTag, hn::And(score >= broadcast(low), score < broadcast(high)), bits.data());
      mask |= std::uint64_t{bits[0]} << (i - first);
    }
    for (; mask != 0 && count < limit; mask &= mask - 1) indices[count++] = first + std::countr_zero(mask);
  }
  return count;
}

size_t bisect_top_k(std::span<const float> scores, size_t k, std::uint32_t* indices) {
  const float best = find_max(scores);
  if (k == 0 || !(best > kMaskedLogit / 2)) return 0;
  if (k == 1) return collect_indices(scores, best, HUGE_VALF, indices, 0, 1);

  Floats negated_worst = broadcast(-best);
  for (size_t i = 0; i < scores.size(); i += kLanes) {
    const Floats score = load(&scores[i]);
    negated_worst = hn::IfThenElse(is_unmasked(score), hn::Max(negated_worst, hn::Neg(score)), negated_worst);
  }
  // Bisect on the threshold: counting passes are branch-free, which makes this faster than a heap.
  // Invariant: fewer than k scores are at least `high`.
  float low = -reduce_max(negated_worst);
  float high = std::nextafter(best, HUGE_VALF);
  for (size_t low_count = count_at_least(scores, low); low_count > k;) {
    const float middle = low / 2 + high / 2;
    if (!(low < middle && middle < high)) {
      return collect_indices(scores, low, high, indices,
                             collect_indices(scores, high, HUGE_VALF, indices, 0, k), k);
    }
    const size_t middle_count = count_at_least(scores, middle);
    const bool has_k_scores = middle_count >= k;
    low = has_k_scores ? middle : low;
    high = has_k_scores ? high : middle;
    low_count = has_k_scores ? middle_count : low_count;
  }
  return collect_indices(scores, low, HUGE_VALF, indices, 0, k);
}

}  // namespace

void softmax(std::span<float> logits) {
  const float shift = find_max(logits);
  Floats total = broadcast(0);
  for (size_t i = 0; i < logits.size(); i += kLanes) {
    const Floats weight = softmax_weight(load(&logits[i]), shift);
    store(weight, &logits[i]);
    total += weight;
  }
  const Floats scale = broadcast(1 / reduce_sum(total));
  for (size_t i = 0; i < logits.size(); i += kLanes) store(load(&logits[i]) * scale, &logits[i]);
}

void log_softmax(std::span<float> logits, float offset) {
  const Floats shift = broadcast(log_sum_exp(logits));
  for (size_t i = 0; i < logits.size(); i += kLanes)
    store(load(&logits[i]) - shift + broadcast(offset), &logits[i]);
}

std::uint32_t sample_index(std::span<const float> probabilities, float uniform) {
  size_t index = 0;
  for (; index + kLanes < probabilities.size(); index += kLanes) {
    const float mass = reduce_sum(load(&probabilities[index]));
    if (uniform < mass) break;
    uniform -= mass;
  }
  for (; index < probabilities.size(); ++index) {
    if (uniform < probabilities[index]) return index;
    uniform -= probabilities[index];
  }
  // Rounding left the sum just below 1.
  while (index-- > 0) {
    if (probabilities[index] > 0) return index;
  }
  return kNone;
}

size_t select_top_k(std::span<const float> scores, size_t k, std::uint32_t* indices) {
  constexpr size_t kMaxGroups = 256;
  constexpr size_t kMaxCandidates = 512;
  const size_t groups = pad_size(2 * k);
  if (k <= 1 || groups > kMaxGroups || scores.size() < 4 * groups) return bisect_top_k(scores, k, indices);

  // Prefilter a long array. At least k scores, and seldom many more, reach the k-th largest group maximum.
  std::array<float, kMaxCandidates + kPad> values;
  std::array<std::uint32_t, kMaxCandidates> candidates;
  for (size_t group = 0; group < groups; group += kLanes) {
    Floats best = broadcast(kMaskedLogit);
    for (size_t i = group; i < scores.size(); i += groups) best = hn::Max(best, load(&scores[i]));
    store(best, &values[group]);
  }
  const size_t top_group_count = bisect_top_k({values.data(), groups}, k, indices);
  float threshold = top_group_count < k ? kMaskedLogit / 4 : HUGE_VALF;
  for (size_t rank = 0; rank < top_group_count; ++rank)
    threshold = std::min(threshold, values[indices[rank]]);
  const size_t count = collect_indices(scores, threshold, HUGE_VALF, candidates.data(), 0, kMaxCandidates);
  if (count == kMaxCandidates) return bisect_top_k(scores, k, indices);

  for (size_t i = 0; i < count; ++i) values[i] = scores[candidates[i]];
  std::fill_n(&values[count], kPad, kMaskedLogit);
  const size_t found = bisect_top_k({values.data(), pad_size(count)}, k, indices);
  for (size_t rank = 0; rank < found; ++rank) indices[rank] = candidates[indices[rank]];
  return found;
}

void apply_signed_log(const Matrix& x, const float* scale, const float* gain, const float* shift) {
  for (size_t col = 0; col < x.cols; col += kLanes) {
    const Floats scales = load(scale + col);
    const Floats gains = load(gain + col) * broadcast(0x1p-23F);
    const Floats shifts = load(shift + col);
    for (size_t row = 0; row < x.rows; ++row) {
      const Floats value = load(&x.row(row)[col]);
      const auto bits = hn::BitCast(kBits, hn::MulAdd(hn::Abs(value), scales, broadcast(1))) -
                        hn::BitCast(kBits, broadcast(1));
      store(hn::MulAdd(hn::CopySignToAbs(hn::ConvertTo(kTag, bits), value), gains, shifts), &x.row(row)[col]);
    }
  }
}

}  // namespace tpgr::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tpgr::kernels {

TPGR_EXPORT_KERNEL(void, softmax, (std::span<float> logits), logits)
TPGR_EXPORT_KERNEL(void, log_softmax, (std::span<float> logits, float offset), logits, offset)
TPGR_EXPORT_KERNEL(std::uint32_t, sample_index, (std::span<const float> probabilities, float uniform),
                   probabilities, uniform)
TPGR_EXPORT_KERNEL(size_t, select_top_k, (std::span<const float> scores, size_t k, std::uint32_t* indices),
                   scores, k, indices)
TPGR_EXPORT_KERNEL(void, apply_signed_log,
                   (const Matrix& x, const float* scale, const float* gain, const float* shift), x, scale,
                   gain, shift)

}  // namespace tpgr::kernels
#endif
