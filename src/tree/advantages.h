#pragma once

#include <cmath>
#include <numeric>
#include <span>

#include "base/matrix.h"

namespace tpgr {

/// Replaces one episode's rewards by its discounted returns: G[t] = r[t] + discount * G[t + 1].
inline void compute_discounted_returns(std::span<float> rewards, float discount) {
  for (size_t step = rewards.size(); step-- > 1;) rewards[step - 1] += discount * rewards[step];
}

/// Replaces `rewards` (episodes x steps) by advantages: the discounted return, minus its mean over the
/// episodes at that step as a baseline. Steps beyond `lengths[episode]` must be 0 and are skipped.
inline void compute_advantages(const Matrix& rewards, float discount, std::span<const size_t> lengths = {}) {
  for (size_t episode = 0; episode < rewards.rows; ++episode)
    compute_discounted_returns(rewards.row(episode), discount);
  for (size_t step = 0; step < rewards.cols; ++step) {
    const auto is_active = [&](size_t episode) { return lengths.empty() || step < lengths[episode]; };
    float total = 0;
    size_t count = 0;
    for (size_t episode = 0; episode < rewards.rows; ++episode) {
      total += rewards.row(episode)[step];
      count += static_cast<size_t>(is_active(episode));
    }
    for (size_t episode = 0; episode < rewards.rows; ++episode) {
      if (is_active(episode)) rewards.row(episode)[step] -= total / count;
    }
  }
}

/// Divides the advantages by their root mean square.
inline void normalize_advantages(std::span<float> advantages) {
  // Keeps nearly identical episodes from having their noise scaled up to unit size.
  constexpr float kEpsilon = 0.05F;
  const float squares = std::inner_product(advantages.begin(), advantages.end(), advantages.begin(), 0.0F);
  const float scale = std::sqrt(squares / advantages.size()) + kEpsilon;
  for (float& advantage : advantages) advantage /= scale;
}

}  // namespace tpgr
