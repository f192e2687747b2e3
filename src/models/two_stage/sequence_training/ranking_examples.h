// The training data of the sequence ranker. A query is a prefix of a user's history that ends after the
// cutoff at which the index stopped learning. Its labels are the user's next positive events.
#pragma once

#include "models/two_stage/two_stage_policy.h"

namespace tpgr {

/// The candidates of one example, at least one of which is positive.
struct LabeledList {
  std::vector<std::uint32_t> packed_features;  ///< One PackedVector of raw features per candidate.
  std::vector<std::uint8_t> is_positive;
  float weight = 1;
  bool is_validation = false;

  size_t size() const { return is_positive.size(); }
  /// Returns the first `column_count` features, in `buffer`.
  Matrix unpack_features(size_t column_count, Array<float>& buffer) const;
};

struct ExampleSettings {
  double start_time;  ///< Events from this time on, and before `end_time`, are labels.
  double end_time;
  size_t max_count;  ///< An approximate limit on the number of queries.
  bool has_repeats;
  bool has_impressions;
};

/// Returns the number of queries that the window has.
size_t count_ranking_examples(const EventLog& events, double start_time, double end_time);

/// `policy` must not have learned from the window's events. Its sequence ranker may be untrained.
std::vector<LabeledList> sample_ranking_examples(const TwoStagePolicy& policy, const EventLog& events,
                                                 const ExampleSettings& settings, Random random);

}  // namespace tpgr
