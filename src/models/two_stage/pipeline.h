#pragma once

#include <string>

#include "models/two_stage/ranking/feature_extractor.h"
#include "models/two_stage/retrieval/candidate_source.h"

namespace tpgr {

/// The components of a model, as comma-separated names in execution order. The defaults are those of a model
/// file that lists none, so they must never change.
struct ComponentNames {
  std::string encoders = "kalman,item_knn";
  std::string sources = "item_knn,tree_beam";
  std::string features = "item_knn,factor_scores,statistics,topic_recency";
  /// What the sequence ranker uses in addition; see sequence/sequence_part.h. Empty if there is none.
  std::string sequence_parts;

  bool has_sequence_part(std::string_view name) const;
  /// Whether the components named "content", which need a ContentIndex, are all listed or all absent.
  bool matches_content(bool has_content) const;
  /// Returns every registered component but the sequence parts, which is what a new model starts with.
  static ComponentNames list_registered(bool has_content = false);
};

/// The components that a model lists, resolved from their names. Immutable, and cheap to copy.
class Pipeline {
 public:
  Pipeline() = default;
  /// Throws InputError if a name is unknown or repeated, or if a required component is missing.
  Pipeline(const ComponentNames& names, const ItemAttributes& attributes);

  /// The inputs of the phase's ranker. Unnamed columns of zeros pad them to a multiple of kPad.
  std::span<const FeatureColumn> get_columns(SessionPhase phase) const {
    return std::span(columns_).first(phase == kSequencePhase ? columns_.size() : base_column_count_);
  }
  /// The topic-recency extractor's topics, or an empty span.
  std::span<const Topic> item_topics() const { return item_topics_; }

  /// `index` must outlive the result.
  CompositeEncoder make_encoder(const ItemIndex& index) const;
  /// Replaces `candidates` by the union of the sources' candidates, in order of first appearance.
  void retrieve_candidates(const RetrievalContext& context, std::vector<ScoredSlot>& candidates) const;
  /// Returns candidates x columns raw features, which are valid until this thread's next call. It sets the
  /// `rows` and `features` of `context`.
  Matrix extract_features(FeatureContext context, SessionPhase phase) const;

 private:
  struct ColumnGroup {
    FeatureExtractorPtr extractor;
    size_t first_column;
    size_t column_count;
  };

  void add_extractor(const FeatureExtractorPtr& extractor);

  std::vector<std::unique_ptr<UserEncoder> (*)(const ItemIndex&)> encoder_factories_;
  std::vector<std::shared_ptr<const CandidateSource>> sources_;  // Those of the sequence parts come first.
  size_t sequence_source_count_ = 0;
  size_t base_column_count_ = 0;
  std::vector<ColumnGroup> column_groups_;
  std::vector<FeatureColumn> columns_;
  std::span<const Topic> item_topics_;
};

}  // namespace tpgr
