// Each function replaces a list's scores by the gradient of its loss, and returns the loss. `scores` is
// padded with kMaskedLogit; the other spans have one entry per candidate.
#pragma once

#include <span>

#include "base/types.h"

namespace tpgr {

/// Softmax cross-entropy with unnormalized targets, which may be negative.
float compute_listwise_loss(std::span<float> scores, std::span<const float> targets);

/// The negative expected return. The immediate reward enters by its exact expectation over the candidates,
/// and only the future rewards, as `advantage`, by REINFORCE through the chosen candidate.
float compute_policy_loss(std::span<float> scores, std::span<const float> rewards, size_t chosen,
                          float advantage);

/// The loss for users who can churn: the policy loss with each reward reduced by
/// churn_costs[remaining_misses], where 0 remaining misses means that the user leaves. The learning rate that
/// this needs would undo the supervised training, so a weighted listwise loss over the candidates that retain
/// the user is added.
float compute_churn_loss(std::span<float> scores, std::span<const float> rewards, size_t chosen,
                         float advantage, std::span<const size_t> remaining_misses,
                         std::span<const float> churn_costs);

}  // namespace tpgr
