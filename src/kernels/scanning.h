// SIMD kernels for text, apart from kernels.h because their callers need no matrices.
#pragma once

#include <cstdint>
#include <span>

namespace tpgr::kernels {

/// Writes one bit per byte of `text` to `bitmap`, set if the byte is `separator`, a double quote or at most
/// 0x20 (a space or control character). The length of `text` is a multiple of 64.
void find_delimiters(std::span<const char> text, char separator, std::uint64_t* bitmap);

}  // namespace tpgr::kernels
