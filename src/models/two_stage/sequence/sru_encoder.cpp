#include "models/two_stage/sequence/sru_encoder.h"

#include <cmath>

#include "base/index_map.h"
#include "kernels/kernels.h"

namespace tpgr {
namespace {

class EncoderExtractor final : public FeatureExtractor {
 public:
  std::vector<FeatureColumn> list_columns() const override {
    return {{"encoder_logit"}, {"encoder_logit_deficit"}, {"encoder_odds", FeatureColumn::kSignedLog}};
  }

  void extract_features(const FeatureContext& context, const Matrix& out) const override {
    const auto& encoder = context.user.get_encoder<SruEncoder>();
    if (!encoder.has_input()) return;
    thread_local std::vector<float> logits;
    logits.assign(pad_size(out.rows), kernels::kMaskedLogit);
    kernels::dot_packed(context.index.sequence.embeddings(), context.rows, encoder.get_output().data(),
                        logits.data(), 1);
    for (size_t candidate = 0; candidate < out.rows; ++candidate) out.row(candidate)[0] = logits[candidate];
    kernels::log_softmax(logits, 0);
    for (size_t candidate = 0; candidate < out.rows; ++candidate) out.row(candidate)[1] = logits[candidate];
    kernels::softmax(logits);
    for (size_t candidate = 0; candidate < out.rows; ++candidate) out.row(candidate)[2] = logits[candidate];
  }
};

/// Each candidate's score is its leaf bucket's path log-probability, plus kPathOffset.
class SequenceBeamSource final : public CandidateSource {
 public:
  void retrieve_candidates(const RetrievalContext& context,
                           std::vector<ScoredSlot>& candidates) const override {
    const auto& encoder = context.user.get_encoder<SruEncoder>();
    if (!encoder.has_input()) return;
    const size_t leaf_count = context.get_primary_quota();
    thread_local std::vector<ScoredSlot> leaves;
    beam_search(
        SequenceQuery(context.index, encoder.get_output()), context.eligible,
        ceil_div(context.beam_width * leaf_count, kHistoryListLength + RetrievalContext::kQuotaSpread),
        leaf_count, leaves);
    if (leaves.empty()) return;
    const std::span<const ScoredSlot> buckets = get_searched_buckets();
    // A selective filter renormalizes the node policies, to probabilities that the ranker has not seen.
    const Tree& tree = context.index.tree;
    thread_local IndexMap bucket_indices;
    bucket_indices.clear();
    if (!context.eligible.is_selective() && tree.depth() > 1) {
      for (const ScoredSlot bucket : buckets) bucket_indices.insert(tree.child(bucket.slot));
    }
    for (const ScoredSlot leaf : leaves) {
      const std::uint32_t index = bucket_indices.find(tree.get_parent_node(leaf.slot));
      candidates.push_back(
          {leaf.slot, index == kNone ? 0 : std::max(buckets[index].score + kPathOffset, 0.0F)});
    }
  }

 private:
  /// Makes the score of 0, which the candidates of other sources have, stand for an improbable path.
  static constexpr float kPathOffset = 8;
};

class PathExtractor final : public FeatureExtractor {
 public:
  std::vector<FeatureColumn> list_columns() const override { return {{"path_log_probability"}}; }
  void extract_features(const FeatureContext& context, const Matrix& out) const override {
    for (size_t candidate = 0; candidate < out.rows; ++candidate)
      out.row(candidate)[0] = context.candidates[candidate].score;
  }
};

}  // namespace

void SruEncoder::observe_event(const EncoderInput& input) {
  if (!input.reward || !index_.has_embedding(input.row)) return;
  SequenceNetwork::Vector embedding;
  unpack_vector(index_.embeddings().row(input.row), embedding.data());
  index_.network.update(state_, embedding,
                        SequenceNetwork::Context::make(input.time.gap_seconds, *input.reward));
  output_.reset();
  has_input_ = true;
}

void SequenceQuery::compute_logits(NodeId node, std::span<float> out) const {
  if (!index_.tree.is_leaf_bucket(node))
    return index_.sequence.node_policies.compute_logits(node, output_, out);
  compute_masked_logits(node, index_.tree.get_occupied_mask(node), out);
}

void SequenceQuery::compute_masked_logits(NodeId node, SlotMask mask, std::span<float> out) const {
  if (!index_.tree.is_leaf_bucket(node)) return NodeScorer::compute_masked_logits(node, mask, out);
  static constexpr std::array<float, 64> kNoOffsets{};
  const PackedMatrix embeddings = index_.sequence.embeddings();
  std::ranges::fill(out, kernels::kMaskedLogit);
  for (size_t word = 0; word < mask.size(); ++word) {
    const size_t first_row = index_.get_leaf_row(node * out.size() + 64 * word);
    kernels::dot_packed_masked(embeddings.slice(first_row, embeddings.rows - first_row), mask[word],
                               output_.data(), kNoOffsets.data(), 0, &out[64 * word]);
  }
}

SequencePart make_encoder_part() {
  return {.make_encoder = [](const ItemIndex& index) -> std::unique_ptr<UserEncoder> {
            return std::make_unique<SruEncoder>(index.sequence);
          },
          .extractor = std::make_shared<EncoderExtractor>()};
}

SequencePart make_sequence_tree_part() {
  return {.source = std::make_shared<SequenceBeamSource>(), .extractor = std::make_shared<PathExtractor>()};
}

}  // namespace tpgr
