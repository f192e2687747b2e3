// To add ranker features, implement FeatureExtractor in a new .cpp file in this directory and add its
// factory function to feature_registry.inc.
#pragma once

#include <memory>
#include <span>
#include <string_view>
#include <vector>

#include "models/two_stage/retrieval/item_index.h"

namespace tpgr {

struct FeatureColumn {
  /// The transform that FeatureScaler applies before it standardizes the column.
  enum Transform : std::uint8_t {
    kLinear,     ///< For values between about -32 and 32. Larger ones are compressed logarithmically.
    kSignedLog,  ///< For values that span orders of magnitude.
  };

  std::string_view name;
  Transform transform = kLinear;
};

/// One batch of candidates for one user.
struct FeatureContext {
  const ItemIndex& index;
  const CompositeEncoder& user;
  std::span<const ItemId> history;         ///< Oldest first.
  std::span<const std::uint32_t> rows;     ///< Each candidate's row in `index`. Never empty.
  ConstMatrix features;                    ///< All columns. Those of earlier extractors are already filled.
  std::span<const ScoredSlot> candidates;  ///< With the scores of their sources.
  SessionTime time;                        ///< Of the request.
};

/// Computes a group of the ranker's input columns. An extractor is immutable and shared by all threads.
///
/// A feature must not depend on item ids or on the orientation of the embedding space, because a ranker is
/// trained on several indexes and then used with another.
class FeatureExtractor {
 public:
  virtual ~FeatureExtractor() = default;
  virtual std::vector<FeatureColumn> list_columns() const = 0;
  /// Fills `out` (candidates x columns), which holds zeros on entry. Must not allocate.
  virtual void extract_features(const FeatureContext& context, const Matrix& out) const = 0;
  /// The extractor's copy of ItemAttributes::topics, if it has one, which the model file then stores.
  virtual std::span<const Topic> item_topics() const { return {}; }
};

/// Per-item data that an extractor copies when it is made. An attribute that the model lacks is empty.
struct ItemAttributes {
  std::span<const Topic> topics;
};

using FeatureExtractorPtr = std::shared_ptr<const FeatureExtractor>;

// A factory returns null if its extractor needs an attribute that the model lacks.
#define TPGR_FEATURE_EXTRACTOR(name, factory) FeatureExtractorPtr factory(const ItemAttributes& attributes);
#include "models/two_stage/ranking/feature_registry.inc"
#undef TPGR_FEATURE_EXTRACTOR

/// Every model starts with the same extractors, so the columns that other code reads have fixed indices.
inline constexpr size_t kPositiveSimilarityColumn = 0;
inline constexpr size_t kInnovationColumn = 5;
inline constexpr size_t kPredictedRewardColumn = 7;
inline constexpr size_t kLogPopularityColumn = 15;

}  // namespace tpgr
