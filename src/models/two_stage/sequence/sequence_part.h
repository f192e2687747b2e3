// The parts of the sequence ranker. Training keeps those that the log supports, and the model file lists them
// by name, so an unused part costs nothing.
#pragma once

#include "models/two_stage/ranking/feature_extractor.h"
#include "models/two_stage/retrieval/candidate_source.h"

namespace tpgr {

/// A group of features, with the user state and the candidates that belong to it.
struct SequencePart {
  std::unique_ptr<UserEncoder> (*make_encoder)(const ItemIndex&) = nullptr;
  std::shared_ptr<const CandidateSource> source;  ///< May be null, as may `make_encoder`.
  FeatureExtractorPtr extractor;
};

/// Recent popularity, the user's recent interests, and the time since their latest interaction.
SequencePart make_trends_part();
/// How often an item gets positive feedback when it is shown.
SequencePart make_impressions_part();
/// The user's own events on a candidate.
SequencePart make_repeats_part();
/// Directed edges from the user's latest items.
SequencePart make_transitions_part();
/// The SRU's logit for a candidate.
SequencePart make_encoder_part();
/// Beam search with node policies on the SRU's output. It needs the encoder part.
SequencePart make_sequence_tree_part();

/// An encoder that receives each event as it happened, with repeats and without merged rewards.
class SequenceEncoder : public UserEncoder {
 public:
  void update(EncoderInput& input) final {
    observe_event(
        {.row = input.row, .reward = input.was_skipped ? Reward() : input.reward, .time = input.time});
  }
  void observe_repeat(EncoderInput& input) final { observe_event(input); }
  virtual void observe_event(const EncoderInput& input) = 0;
};

/// Appends the leaf in `row`, if it is eligible.
inline void append_if_eligible(const RetrievalContext& context, std::uint32_t row,
                               std::vector<ScoredSlot>& candidates) {
  const SlotId leaf = context.index.tree.first_leaf_slot() + row;
  if (context.eligible.is_slot_eligible(leaf)) candidates.push_back({leaf, 0});
}

}  // namespace tpgr
