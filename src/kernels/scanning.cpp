#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/scanning.cpp"
#include <hwy/foreach_target.h>

#include "kernels/scanning.h"
#include "kernels/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tpgr::kernels::HWY_NAMESPACE {

void find_delimiters(std::span<const char> text, char separator, std::uint64_t* bitmap) {
  constexpr size_t kWord = 64;
  constexpr hn::CappedTag<std::uint8_t, kWord> kBytes;
  const auto* const bytes = reinterpret_cast<const std::uint8_t*>(text.data());
  const auto separators = hn::Set(kBytes, static_cast<std::uint8_t>(separator));
  for (size_t first = 0; first < text.size(); first += kWord) {
    std::uint64_t word = 0;
    for (size_t i = 0; i < kWord; i += hn::MaxLanes(kBytes)) {
      const auto block = hn::LoadU(kBytes, bytes + first + i);
      const auto blank = hn::Min(block, hn::Set(kBytes, ' ')) == block;
      std::uint64_t bits = 0;
      hn::StoreMaskBits(kBytes, hn::Or(blank, hn::Or(block == separators, block == hn::Set(kBytes, '"'))),
                        reinterpret_cast<std::uint8_t*>(&bits));
      word |= bits << i;
    }
    bitmap[first / kWord] = word;
  }
}

}  // namespace tpgr::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tpgr::kernels {

TPGR_EXPORT_KERNEL(void, find_delimiters, (std::span<const char> text, char separator, std::uint64_t* bitmap),
                   text, separator, bitmap)

}  // namespace tpgr::kernels
#endif
