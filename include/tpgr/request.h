/// @file
/// The request and result types that every front end and the decision log share.
#pragma once

#include <cstddef>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "tpgr/filter.h"

namespace tpgr {

/// Converts a Unix time or an ISO 8601 date or time to Unix seconds, as in a data file.
/// The default zone is UTC.
/// @throws InputError if `text` is neither.
double parse_time(std::string_view text);

/// What is known about a user or a request, as a value per key, such as `{{"country", "DE"}, {"age", "25"}}`.
/// The keys are the columns of the training options `user_features` and `context_columns`.
using Context = std::map<std::string, std::string>;

/// A user's feedback on one item.
struct ItemFeedback {
  std::string item;              ///< The item id.
  std::optional<double> rating;  ///< On the scale of the training data. Empty for an impression only.
  /// Whether a rating of 0 withdraws an earlier like or event instead of counting as another impression.
  bool is_correction = false;
  std::optional<double> time;  ///< In Unix seconds. If empty, the feedback follows the latest data.

  bool operator==(const ItemFeedback&) const = default;
};

/// The parameters of one recommendation list.
struct Request {
  std::size_t k = 10;  ///< The maximum list length.
  /// The user's feedback, oldest first. If set, it is used instead of the session's history. Unknown items
  /// are skipped.
  std::optional<std::vector<ItemFeedback>> history;
  FilterRules filter;          ///< Restricts the eligible items.
  bool repeats = false;        ///< Whether items of the history are eligible.
  double explore = 0;          ///< The exploration probability per position, in [0, 1].
  std::optional<double> time;  ///< See ListOptions::time.
  Context context;             ///< See ListOptions::context.
};

/// One position of a list. The string views are valid while the model or one of its sessions exists.
struct Recommendation {
  std::string_view item;   ///< The item id.
  std::string_view title;  ///< Empty if the item has no title.
  float score = 0;         ///< Higher is better. Comparable only within one list.
  /// The propensity: the probability of this item at this position, given the preceding items.
  double probability = 1;
};

}  // namespace tpgr
