#pragma once

#include "base/array.h"
#include "base/matrix.h"

namespace tpgr {

/// Returns the calling thread's instance of T. Reusing it avoids allocation on hot paths.
template <class T>
T& get_thread_scratch() {
  thread_local T scratch;
  return scratch;
}

/// Returns a matrix backed by `buffer`, which grows if needed. The values are unspecified.
inline Matrix get_scratch_matrix(Array<float>& buffer, size_t rows, size_t cols) {
  if (buffer.size() < rows * cols) buffer.resize(rows * cols);
  return {buffer.data(), rows, cols};
}

}  // namespace tpgr
