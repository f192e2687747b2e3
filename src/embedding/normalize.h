#pragma once

#include <cmath>
#include <span>

#include "kernels/kernels.h"

namespace tpgr {

/// Scales `vector` to the L2 norm `norm`, unless it is all zeros.
inline void normalize(std::span<float> vector, float norm = 1) {
  const float ratio = std::sqrt(kernels::dot(vector, vector.data())) / norm;
  if (ratio > 0) {
    for (float& value : vector) value /= ratio;
  }
}

}  // namespace tpgr
