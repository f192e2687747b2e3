// The default model: two-stage retrieval and ranking. Start reading here.
//
//   event   -> UserEncoder       (encoders/)   updates the user's state
//   request -> CandidateSource   (retrieval/)  selects a few dozen eligible items
//           -> FeatureExtractor  (ranking/)    describes each of them
//           -> Ranker            (ranking/)    scores them
//
// context/ adds candidates and a term of the score for the request's context.
// sequence/ adds encoders, sources and features that know order, time and impressions. training/ fits a model
// to interactions, sequence_training/ to a log's events, and online/ updates it from decision logs. content/
// adds what titles, attributes and vectors say about items.
#pragma once

#include <array>

#include "models/two_stage/context/context_model.h"
#include "models/two_stage/pipeline.h"
#include "models/two_stage/ranking/ranker.h"
#include "policy/policy.h"

namespace tpgr {

/// The part of the model that is independent of the catalog, and so survives a rebuild of the index.
struct RankingStage {
  ComponentNames components;  ///< What the rankers were trained with.
  std::array<Ranker, kPhaseCount> rankers;
  std::array<size_t, kPhaseCount> beam_widths{};  ///< For a list of the phase's default length.
  /// The sequence phase retrieves candidates as for a list of at least this length.
  size_t min_sequence_length = kHistoryListLength;

  bool has_sequence_ranker() const { return !components.sequence_parts.empty(); }
  /// The number of phases that have a ranker.
  size_t phase_count() const { return has_sequence_ranker() ? size_t{kPhaseCount} : kBasePhaseCount; }

  /// Returns rankers that compute only the base score, and beam widths of 1.
  static RankingStage make_untrained(std::span<const Topic> item_topics, Random random,
                                     ComponentNames components = ComponentNames::list_registered());

  static void serialize(auto& self, auto& archive) {
    for (size_t phase = 0; const std::string name : {"history", "opening", "later"}) {
      archive(name, self.rankers[phase]);
      archive(name + "_beam", self.beam_widths[phase++]);
    }
    if (archive.has_optional_section("encoders", true)) archive("encoders", self.components.encoders);
    if (archive.has_optional_section("sources", true)) archive("sources", self.components.sources);
    if (archive.has_optional_section("features", true)) archive("features", self.components.features);
    if (archive.has_optional_section("sequence_parts", self.has_sequence_ranker())) {
      archive("sequence_parts", self.components.sequence_parts);
      archive("sequence", self.rankers[kSequencePhase]);
      archive("sequence_beam", self.beam_widths[kSequencePhase]);
      archive("sequence_length", self.min_sequence_length);
    }
  }
};

struct TwoStagePolicy final : Policy {
  ItemIndex index;
  RankingStage ranking_stage;
  Pipeline pipeline;
  ContextModel context;

  TwoStagePolicy() = default;
  /// `topics` has one entry per item if the rankers have topic-recency features, and is empty otherwise.
  TwoStagePolicy(ItemIndex item_index, RankingStage stage, std::span<const Topic> topics)
      : index(std::move(item_index)),
        ranking_stage(std::move(stage)),
        pipeline(ranking_stage.components, {topics}) {}

  std::span<const Topic> item_topics() const { return pipeline.item_topics(); }
  const Tree& tree() const override { return index.tree; }
  std::unique_ptr<PolicySession> start_session() const override;
  std::vector<std::string> list_sequence_parts() const override;
  std::vector<std::string> list_content_fields() const override;
  std::vector<std::string> list_context_keys() const override;
  bool is_context_key_used(std::string_view key) const override;
  EncodedContext encode_context(const Context& values, UnknownKeys unknown_keys) const override;
  void save(ArchiveWriter& archive) const override { archive("default", *this); }

  template <class Archive>
  static void serialize(auto& self, Archive& archive) {
    archive("index", self.index);
    archive("chooser", self.ranking_stage);
    if (archive.has_optional_section("context.key_count", !self.context.keys.empty()))
      archive("context", self.context);
    auto topics = Array<Topic>::borrow(self.item_topics(), nullptr);
    archive("topics", topics);
    if constexpr (std::is_same_v<Archive, ArchiveReader>)
      self.pipeline = Pipeline(self.ranking_stage.components, {topics});
  }
  bool is_valid() const;
};

class TwoStageSession final : public PolicySession {
 public:
  /// The arguments must outlive the session. Training combines one ranking stage with several indexes.
  TwoStageSession(const ItemIndex& index, const RankingStage& ranking_stage, const Pipeline& pipeline)
      : PolicySession(index.tree), index_(index), ranking_stage_(ranking_stage), pipeline_(pipeline) {}
  explicit TwoStageSession(const TwoStagePolicy& policy)
      : TwoStageSession(policy.index, policy.ranking_stage, policy.pipeline) {
    context_model_ = &policy.context;
  }

  std::unique_ptr<PolicySession> clone() const override { return std::make_unique<TwoStageSession>(*this); }
  void compute_logits(NodeId node, std::span<float> out) const override {
    TreeQuery(index_, user_).compute_logits(node, out);
  }
  std::span<const float> exploration_logits() const override { return index_.exploration_logits; }
  const OnlineStatistics& online_statistics() const override { return index_.online_statistics; }
  float predict_reward(ItemId item) const override;
  void score_candidates(const Eligibility& eligible, size_t k,
                        std::vector<ScoredSlot>& candidates) const override;

  /// Returns the phase whose ranker serves a list of k items.
  SessionPhase get_phase(size_t k) const;
  /// The first stage alone: replaces `candidates` by those for a list of k items.
  void retrieve_candidates(const Eligibility& eligible, size_t k, SessionPhase phase,
                           std::vector<ScoredSlot>& candidates) const;
  /// Returns the raw features of any leaves, which are valid until this thread's next call or ranking.
  Matrix extract_features(std::span<const ScoredSlot> candidates, SessionPhase phase) const;
  /// Adds the effect of the request's context to the ranker's `scores` of `candidates`. Returns the
  /// derivative of a new score with respect to the old one.
  float apply_context(std::span<const ScoredSlot> candidates, std::span<float> scores) const;

 private:
  void reset_state() override;
  void update_state(const Event& event) override;
  void observe_repeat(const Event& event) override;

  /// Like `get_phase`, for a model without a sequence ranker.
  SessionPhase get_base_phase(size_t k) const;
  /// Returns the event as the encoders receive it, and records its time and whether it is a skip.
  EncoderInput record_event(const Event& event);
  void penalize_skipped_items(std::span<ScoredSlot> candidates) const;

  const ItemIndex& index_;
  const RankingStage& ranking_stage_;
  const Pipeline& pipeline_;
  const ContextModel* context_model_ = nullptr;  // Null in training, whose requests have no context.
  CompositeEncoder user_ = pipeline_.make_encoder(index_);
  SessionClock clock_{index_.sequence};
  // Only with a sequence ranker: per row, its impressions without feedback since its latest interaction.
  IndexMap skipped_rows_;
  std::vector<float> skip_counts_;
  float tail_interaction_count_ = 0;
  SessionPhase phase_ = kColdStartPhase;
};

}  // namespace tpgr
