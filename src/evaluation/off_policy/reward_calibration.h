#pragma once

#include <algorithm>
#include <cmath>

namespace tpgr {

/// A least-squares regression of logged rewards on a model's predicted rewards, since live response rates
/// differ from those of the training data. A prediction of NaN maps to the mean reward.
class RewardCalibration {
 public:
  /// Each of `steps` has a `reward` and a `predicted_reward`.
  explicit RewardCalibration(const auto& steps) {
    double prediction_count = 0;
    for (const auto& step : steps) {
      mean_reward_ += step.reward / static_cast<double>(steps.size());
      if (std::isnan(step.predicted_reward)) continue;
      mean_prediction_ += (step.predicted_reward - mean_prediction_) / ++prediction_count;
    }
    double squares = 0;
    double products = 0;
    for (const auto& step : steps) {
      squares += center(step.predicted_reward) * center(step.predicted_reward);
      products += center(step.predicted_reward) * (step.reward - mean_reward_);
    }
    if (squares > 0) slope_ = std::clamp(products / squares, 0.0, kMaxSlope);
  }

  double operator()(double prediction) const { return mean_reward_ + slope_ * center(prediction); }

 private:
  /// Limits extrapolation to unlogged items when the logged predictions hardly vary.
  static constexpr double kMaxSlope = 2;

  double center(double prediction) const {
    return std::isnan(prediction) ? 0 : prediction - mean_prediction_;
  }

  double mean_reward_ = 0;
  double mean_prediction_ = 0;
  double slope_ = 0;
};

}  // namespace tpgr
