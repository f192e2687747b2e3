#include <cmath>

#include "kernels/kernels.h"
#include "models/two_stage/encoders/row_map.h"
#include "models/two_stage/sequence/sequence_part.h"
#include "models/two_stage/sequence/transition_graph.h"

namespace tpgr {
namespace {

/// Sums the edges of the user's positive items per target, at several rates of decay. Instead of decaying
/// every sum at each event, the weight of new edges grows, and a reader divides by it.
class TransitionScores final : public SequenceEncoder {
 public:
  struct alignas(64) Sums {
    TransitionWeights latest;  ///< Of the edge from the item at `step`.
    TransitionWeights fast;
    TransitionWeights slow;
    float cosine_by_time;
    float retrieval_score;
    std::uint32_t step;
    float seen_offset;  ///< kMaskedLogit for an item of the history, and otherwise 0.
  };
  /// The current weight of an edge in each of the sums.
  struct Scales {
    float fast = 1;
    float slow = 1;
    float by_time = 1;
    float retrieval = 1;
  };

  /// `graph` must outlive this.
  explicit TransitionScores(const NeighborGraph& graph) : graph_(graph) {}

  std::unique_ptr<UserEncoder> clone() const override { return std::make_unique<TransitionScores>(*this); }
  void reset() override {
    clear_rows();
    step_ = 0;
  }

  void observe_event(const EncoderInput& input) override {
    if (!(input.reward > 0)) return;
    const std::span<const NeighborEdge> edges = graph_.get_edges(input.row);
    if (rows_.size() > kMaxRowCount || std::max(scales_.fast, scales_.by_time) > kMaxScale) compact_rows();
    scales_ = {scales_.fast / kFastDecay, scales_.slow / kSlowDecay, get_time_scale(input.time.value),
               scales_.retrieval / kRetrievalDecay};
    time_ = input.time.value;
    latest_row_ = input.row;
    ++step_;
    const std::uint32_t own_index = rows_.insert(input.row);
    const std::span<const std::uint32_t> indices = rows_.insert_targets(edges);
    resize_sums();
    sums_[own_index].seen_offset = unseen_scores_[own_index] = kernels::kMaskedLogit;
    for (const std::uint32_t index : indices) __builtin_prefetch(&sums_[index]);
    const Scales scales = scales_;
    for (size_t edge = 0; edge < edges.size(); ++edge) {
      const std::uint32_t index = indices[edge];
      const TransitionWeights weights = unpack_transition_weights(edges[edge]);
      Sums sums = sums_[index];
      for (size_t kind = 0; kind < weights.size(); ++kind) {
        sums.fast[kind] += scales.fast * weights[kind];
        sums.slow[kind] += scales.slow * weights[kind];
      }
      sums.latest = weights;
      sums.cosine_by_time += scales.by_time * weights[kCosineWeight];
      sums.retrieval_score += scales.retrieval * (weights[kForwardWeight] + weights[kBackwardWeight] / 2);
      sums.step = step_;
      sums_[index] = sums;
      scores_[index] = sums.retrieval_score;
      unseen_scores_[index] = sums.retrieval_score + sums.seen_offset;
    }
  }

  /// Returns what `Scales::by_time` would be at `time`.
  float get_time_scale(double time) const {
    constexpr double kHalfLife = 2;  // In units of SequenceIndex::time_scale.
    return scales_.by_time *
           std::exp2(static_cast<float>(step_ == 0 ? 0 : std::min((time - time_) / kHalfLife, 20.0)));
  }

  const RowMap& rows() const { return rows_; }
  const Sums& sums(size_t index) const { return sums_[index]; }
  /// A padded copy of the retrieval scores. On a long history, its own items would take most of the quota.
  std::span<const float> get_scores(bool masks_history) const {
    return masks_history ? unseen_scores_ : scores_;
  }
  const Scales& scales() const { return scales_; }
  /// The number of positive events.
  size_t step() const { return step_; }
  std::uint32_t latest_row() const { return latest_row_; }

 private:
  // Per positive event.
  static constexpr float kFastDecay = 0.7F;
  static constexpr float kSlowDecay = 0.95F;
  static constexpr float kRetrievalDecay = 0.8F;
  static constexpr size_t kMaxRowCount = 2048;
  static constexpr float kMaxScale = 1e20F;

  void clear_rows() {
    rows_.clear();
    sums_.clear();
    scores_.clear();
    unseen_scores_.clear();
    scales_ = {};
  }

  void resize_sums() {
    sums_.resize(rows_.size());
    scores_.resize(pad_size(rows_.size()), kernels::kMaskedLogit);
    unseen_scores_.resize(scores_.size(), kernels::kMaskedLogit);
  }

  /// Keeps the best half of the maximum number of rows, and resets the scales to 1.
  void compact_rows() {
    thread_local std::vector<std::pair<std::uint32_t, Sums>> kept;
    const auto rescale = [](float& sum, float scale) { sum = sum < 1e-12F * scale ? 0 : sum / scale; };
    for (size_t index = 0; index < sums_.size(); ++index) {
      scores_[index] = scores_[index] / scales_.retrieval + sums_[index].slow[kCosineWeight] / scales_.slow +
                       sums_[index].cosine_by_time / scales_.by_time / 8;
    }
    kept.clear();
    for (const std::uint32_t index : select_top_k(scores_, kMaxRowCount / 2)) {
      Sums& sums = kept.emplace_back(rows_.keys()[index], sums_[index]).second;
      for (float& sum : sums.fast) rescale(sum, scales_.fast);
      for (float& sum : sums.slow) rescale(sum, scales_.slow);
      rescale(sums.cosine_by_time, scales_.by_time);
      rescale(sums.retrieval_score, scales_.retrieval);
    }
    clear_rows();
    for (const auto& [row, sums] : kept) {
      rows_.insert(row);
      sums_.push_back(sums);
      scores_.push_back(sums.retrieval_score);
      unseen_scores_.push_back(sums.retrieval_score + sums.seen_offset);
    }
  }

  const NeighborGraph& graph_;
  RowMap rows_{graph_.rows()};
  std::vector<Sums> sums_;
  std::vector<float> scores_;
  std::vector<float> unseen_scores_;
  Scales scales_;
  std::uint32_t step_ = 0;
  double time_ = 0;
  std::uint32_t latest_row_ = 0;
};

class TransitionSource final : public CandidateSource {
 public:
  void retrieve_candidates(const RetrievalContext& context,
                           std::vector<ScoredSlot>& candidates) const override {
    const auto& transitions = context.user.get_encoder<TransitionScores>();
    append_best_rows(context, transitions.rows().keys(), transitions.get_scores(context.is_unfiltered),
                     context.get_primary_quota(), candidates);
  }
};

class TransitionExtractor final : public FeatureExtractor {
 public:
  std::vector<FeatureColumn> list_columns() const override {
    std::vector<FeatureColumn> columns{{"latest_item_log_count"}};
    for (const std::string_view name :
         {"latest_successor", "latest_forward", "latest_backward", "latest_cosine", "fast_successor",
          "fast_forward", "fast_backward", "fast_cosine", "slow_successor", "slow_forward", "slow_backward",
          "slow_cosine", "cosine_by_time"})
      columns.push_back({name, FeatureColumn::kSignedLog});
    return columns;
  }

  void extract_features(const FeatureContext& context, const Matrix& out) const override {
    const auto& transitions = context.user.get_encoder<TransitionScores>();
    if (transitions.step() == 0) return;
    // The count tells how reliable the latest item's edges are.
    const float log_count =
        std::log(context.index.sequence.activity.counts[transitions.latest_row()].user_count + 1);
    const float fast_scale = 1 / transitions.scales().fast;
    const float slow_scale = 1 / transitions.scales().slow;
    const float time_scale = 1 / transitions.get_time_scale(context.time.value);
    for (size_t candidate = 0; candidate < out.rows; ++candidate) {
      float* const row = out.row(candidate).data();
      row[0] = log_count;
      const std::uint32_t index = transitions.rows().find(context.rows[candidate]);
      if (index == kNone) continue;
      const TransitionScores::Sums sums = transitions.sums(index);
      const auto is_latest = static_cast<float>(sums.step == transitions.step());
      for (size_t kind = 0; kind < kTransitionWeightCount; ++kind) {
        row[1 + kind] = is_latest * sums.latest[kind];
        row[5 + kind] = fast_scale * sums.fast[kind];
        row[9 + kind] = slow_scale * sums.slow[kind];
      }
      row[13] = time_scale * sums.cosine_by_time;
    }
  }
};

}  // namespace

SequencePart make_transitions_part() {
  return {[](const ItemIndex& index) -> std::unique_ptr<UserEncoder> {
            return std::make_unique<TransitionScores>(index.sequence.transitions);
          },
          std::make_shared<TransitionSource>(), std::make_shared<TransitionExtractor>()};
}

}  // namespace tpgr
