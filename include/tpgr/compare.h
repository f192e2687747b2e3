/// @file
/// Trains and evaluates several methods on one split of the users. docs/compare.md describes the protocol.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "tpgr/data.h"
#include "tpgr/progress.h"
#include "tpgr/study.h"

namespace tpgr {

/// The training users' interactions as parallel columns, grouped by user and in order.
struct TrainingRows {
  std::vector<std::string> item_ids;  ///< The id of each item index.
  std::vector<std::uint32_t> users;   ///< User indices, from 0.
  std::vector<std::uint32_t> items;   ///< Item indices.
  std::vector<float> rewards;         ///< In [-1, 1]. Positive feedback is above 0.
  bool integer_ids = false;           ///< See ModelInfo::integer_ids.
};

/// The interface of a user-defined method. `compare` calls it on the calling thread, for one user at a time.
/// An InputError skips the method; any other exception ends the study.
class CustomPolicy {
 public:
  virtual ~CustomPolicy() = default;
  /// Trains the method. Called once per seed.
  virtual void fit(const TrainingRows& rows, std::int64_t seed) = 0;
  /// Starts the session of a new user.
  virtual void reset() = 0;
  /// Records feedback on `item`. An empty `reward` is an impression without feedback.
  virtual void observe(std::uint32_t item, std::optional<float> reward) = 0;
  /// Returns exactly `k` distinct unobserved items, best first. At least `k` always exist.
  virtual std::vector<std::uint32_t> choose(std::size_t k) = 0;
};

/// A CustomPolicy and its name in the results.
struct CustomMethod {
  std::string name;                      ///< The name in the results.
  std::shared_ptr<CustomPolicy> policy;  ///< The implementation.
};

/// Throws the InputError that `compare` would throw for these options, without reading data.
void check_study(const CompareOptions& options, const std::vector<CustomMethod>& custom = {});

/// Runs the methods in `options`, then those in `custom`, on the items that occur in the log. If `callbacks`
/// stop it, the result holds the methods that finished.
/// @throws Cancelled if it is stopped before any method has finished.
/// @throws InputError if every method is skipped.
Study compare(const Data& data, const CompareOptions& options = {}, const Callbacks& callbacks = {},
              const std::vector<CustomMethod>& custom = {});

}  // namespace tpgr
