/// @file
/// The results of an offline evaluation.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "tpgr/option.h"

namespace tpgr {

/// The `split` option of `eval` and `compare`.
inline constexpr Option kSplitOption{
    .name = "split",
    .help = "Each user's test interactions; random: 20%, time: the latest 20%, next-item: the last like",
    .choices = "random|time|next-item"};
/// The `split-date` option of `eval` and `compare`.
inline constexpr Option kSplitDateOption{
    "split-date", "Predict the likes from this date or Unix time on, from the interactions before it"};

/// A sample mean with its confidence interval.
struct Estimate {
  double mean = 0;                   ///< The sample mean.
  std::optional<double> half_width;  ///< Half the width of the 95% interval. Empty for a single sample.
};

/// One metric of the model and of the non-personalized baseline, on the same users.
struct Comparison {
  std::string metric;   ///< The metric's name, such as "reward" or "ndcg@20".
  Estimate model;       ///< The model's value.
  Estimate fixed_list;  ///< The baseline's value. It ranks items by total reward.
  Estimate difference;  ///< `model` minus `fixed_list`, paired by user.
};

/// One metric of a next-item baseline.
struct BaselineEstimate {
  std::string name;     ///< "recent-popularity", "buy-again" or "transitions".
  Estimate value;       ///< The baseline's value.
  Estimate difference;  ///< The model's value minus `value`, paired by user.
};

/// One next-item metric of the model and of the baselines, on the same users.
struct NextItemComparison {
  std::string metric;                       ///< "ndcg@20", "hr@20" or "mrr@20", with the chosen cutoff.
  Estimate model;                           ///< The model's value.
  std::vector<BaselineEstimate> baselines;  ///< Empty if the model has no users file to fit them on.
};

/// One kind of target of a next-item evaluation.
struct TargetGroup {
  /// "new" for items outside the user's history, "repeat" for items in it, "any" for both, or "visitor" for
  /// the items of users without a history.
  std::string name;
  std::uint64_t users = 0;  ///< The number of users who have such a target.
};

/// The next-item metrics for one kind of target.
struct NextItemResult {
  TargetGroup targets;                      ///< The kind of target.
  std::vector<NextItemComparison> metrics;  ///< NDCG, hit rate and mean reciprocal rank.
};

/// The result of Model::evaluate.
struct Evaluation {
  std::uint64_t users = 0;          ///< The number of evaluated users.
  bool held_out = false;            ///< False if they are training users, which biases the metrics upward.
  std::vector<Comparison> metrics;  ///< One entry per metric. Empty for a next-item or date split.
  std::vector<std::string> notes;   ///< Warnings.
  /// One entry per kind of target. Set by a next-item or date split, and by training on a log with times.
  std::vector<NextItemResult> next_item;
};

}  // namespace tpgr
