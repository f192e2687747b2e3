// Helpers for the kernel files. Highway includes this once for each instruction set.
#if defined(TPGR_KERNELS_VECTORS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef TPGR_KERNELS_VECTORS_INL_H
#undef TPGR_KERNELS_VECTORS_INL_H
#else
#define TPGR_KERNELS_VECTORS_INL_H
#endif

#include <hwy/highway.h>

#include <cmath>
#include <numbers>

#include "kernels/kernels.h"

/// Defines the kernel `name` of kernels.h, which forwards to its version for the best instruction set.
#define TPGR_EXPORT_KERNEL(Result, name, parameters, ...) \
  HWY_EXPORT(name);                                       \
  Result name parameters {                                \
    return HWY_DYNAMIC_DISPATCH(name)(__VA_ARGS__);       \
  }

HWY_BEFORE_NAMESPACE();
namespace tpgr::kernels::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

/// The widest vector type, and the widest whose lane count divides every padded row.
using Wide = hn::ScalableTag<float>;
using Narrow = hn::CappedTag<float, kPad>;
using Floats = hn::Vec<Narrow>;
constexpr Narrow kTag;
constexpr hn::RebindToUnsigned<Narrow> kIndexTag;
constexpr hn::RebindToSigned<Narrow> kBits;
constexpr size_t kLanes = hn::MaxLanes(kTag);

HWY_INLINE Floats load(const float* from) {
  return hn::LoadU(kTag, from);
}

HWY_INLINE void store(Floats value, float* to) {
  hn::StoreU(value, kTag, to);
}

HWY_INLINE Floats broadcast(float value) {
  return hn::Set(kTag, value);
}

HWY_INLINE float reduce_sum(Floats value) {
  return hn::GetLane(hn::SumOfLanes(kTag, value));
}

HWY_INLINE float reduce_max(Floats value) {
  return hn::GetLane(hn::MaxOfLanes(kTag, value));
}

/// Returns exp(clamp(value, -40, 40)), which avoids overflow and slow denormals. It needs half the
/// instructions of Highway's Exp, which took a third of the training time.
HWY_INLINE Floats bounded_exp(Floats value) {
  constexpr float kRounder = 0x1.8p23F;  // Adding it leaves the nearest integer in the low bits.
  const Floats x = hn::Min(hn::Max(value, broadcast(-40)), broadcast(40));
  const Floats exponent = hn::MulAdd(x, broadcast(std::numbers::log2e_v<float>), broadcast(kRounder));
  const Floats remainder =
      hn::NegMulAdd(exponent - broadcast(kRounder), broadcast(std::numbers::ln2_v<float>), x);
  Floats series = broadcast(1.0F / 120);
#pragma GCC unroll 5
  for (const float coefficient : {1.0F / 24, 1.0F / 6, 0.5F, 1.0F, 1.0F}) {
    series = hn::MulAdd(series, remainder, broadcast(coefficient));
  }
  return hn::BitCast(kTag, hn::BitCast(kBits, series) + hn::ShiftLeft<23>(hn::BitCast(kBits, exponent)));
}

HWY_INLINE Floats sigmoid(Floats value) {
  return broadcast(1) / (broadcast(1) + bounded_exp(hn::Neg(value)));
}

HWY_INLINE auto is_unmasked(Floats score) {
  return score > broadcast(kMaskedLogit / 2);
}

HWY_INLINE float find_max(std::span<const float> values) {
  Floats best = broadcast(kMaskedLogit);
  for (size_t i = 0; i < values.size(); i += kLanes) best = hn::Max(best, load(&values[i]));
  return reduce_max(best);
}

/// Returns exp(logit - shift), or 0 for a masked logit.
HWY_INLINE Floats softmax_weight(Floats logit, float shift) {
  return hn::IfThenElseZero(is_unmasked(logit), bounded_exp(logit - broadcast(shift)));
}

HWY_INLINE float log_sum_exp(std::span<const float> logits) {
  const float shift = find_max(logits);
  Floats total = broadcast(0);
  for (size_t i = 0; i < logits.size(); i += kLanes) total += softmax_weight(load(&logits[i]), shift);
  return shift + std::log(reduce_sum(total));
}

}  // namespace tpgr::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
