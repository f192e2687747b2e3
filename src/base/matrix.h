#pragma once

#include <span>

#include "base/types.h"

namespace tpgr {

/// Kernels process this many floats at a time, so rows are padded to a multiple of it.
inline constexpr size_t kPad = 8;

constexpr size_t pad_size(size_t size) {
  return round_up(size, kPad);
}

/// A non-owning row-major view.
template <class T>
struct MatrixView {
  T* data = nullptr;
  size_t rows = 0;
  size_t cols = 0;
  size_t stride = cols;

  std::span<T> row(size_t index) const { return {data + index * stride, cols}; }
  MatrixView slice(size_t first, size_t count) const { return {data + first * stride, count, cols, stride}; }
  operator MatrixView<const T>() const { return {data, rows, cols, stride}; }
};

using Matrix = MatrixView<float>;
using ConstMatrix = MatrixView<const float>;

}  // namespace tpgr
