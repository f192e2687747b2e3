#include <cmath>

#include "base/index_map.h"
#include "kernels/kernels.h"
#include "models/two_stage/sequence/sequence_part.h"

namespace tpgr {
namespace {

/// The user's events on each item of the history.
class ItemHistories final : public SequenceEncoder {
 public:
  static constexpr size_t kLatestCount = 12;

  /// The decayed counts are as of `last_step` and `last_time`.
  struct Entry {
    float positive_count = 0;
    float skip_count = 0;  ///< Events without a positive reward since the latest positive.
    float step_count = 0;  ///< Positives, decayed per positive event of the user.
    float short_count = 0;
    float long_count = 0;
    size_t last_step = 0;
    double last_time = 0;
  };

  std::unique_ptr<UserEncoder> clone() const override { return std::make_unique<ItemHistories>(*this); }
  void reset() override {
    rows_.clear();
    entries_.clear();
    scores_.clear();
    step_ = repeat_count_ = visit_count_ = 0;
  }

  void observe_event(const EncoderInput& input) override {
    const std::uint32_t index = rows_.insert(input.row);
    if (index == entries_.size()) entries_.emplace_back();
    scores_.resize(pad_size(entries_.size()), kernels::kMaskedLogit);
    Entry& entry = entries_[index];
    if (!(input.reward > 0)) {
      ++entry.skip_count;
      return;
    }
    latest_rows_[step_++ % kLatestCount] = input.row;
    repeat_count_ += static_cast<size_t>(entry.positive_count > 0);
    visit_count_ += static_cast<size_t>(input.time.gap_seconds != 0);
    const Entry old = decay_entry(entry, input.time.value);
    entry = {old.positive_count + 1, 0,     old.step_count + 1, old.short_count + 1,
             old.long_count + 1,     step_, input.time.value};
    // Orders items as their decayed counts do, at any later time.
    scores_[index] =
        static_cast<float>(std::log2(entry.long_count) + input.time.value / kLongHalfLife + step_ * 1e-3);
  }

  Entry decay_entry(Entry entry, double time) const {
    if (entry.positive_count == 0) return entry;
    const auto decay = [](double half_lives) {
      return std::exp2(-static_cast<float>(std::min(half_lives, 40.0)));
    };
    entry.step_count *= decay((step_ - entry.last_step) / kStepHalfLife);
    entry.short_count *= decay((time - entry.last_time) / kShortHalfLife);
    entry.long_count *= decay((time - entry.last_time) / kLongHalfLife);
    return entry;
  }

  const IndexMap& rows() const { return rows_; }
  const Entry& entry(size_t index) const { return entries_[index]; }
  /// Per entry, padded. Masked for an item without a positive event.
  std::span<const float> scores() const { return scores_; }
  std::span<const std::uint32_t> latest_rows() const {
    return std::span(latest_rows_).first(std::min(step_, kLatestCount));
  }
  size_t step() const { return step_; }
  size_t visit_count() const { return visit_count_; }
  float compute_repeat_rate() const { return repeat_count_ / (step_ + 2.0F); }

 private:
  static constexpr double kStepHalfLife = 2;
  // In units of SequenceIndex::time_scale.
  static constexpr double kShortHalfLife = 0.3;
  static constexpr double kLongHalfLife = 2.5;

  IndexMap rows_;
  std::vector<Entry> entries_;
  std::vector<float> scores_;
  std::array<std::uint32_t, kLatestCount> latest_rows_{};  // A ring buffer of the latest positives.
  size_t step_ = 0;                                        // The number of positive events.
  size_t repeat_count_ = 0;
  size_t visit_count_ = 0;  // Simultaneous events, such as those of a basket, count once.
};

/// The user's latest and most frequent items, if the request allows repeats.
class RepeatSource final : public CandidateSource {
 public:
  void retrieve_candidates(const RetrievalContext& context,
                           std::vector<ScoredSlot>& candidates) const override {
    if (context.is_unfiltered) return;
    const auto& histories = context.user.get_encoder<ItemHistories>();
    for (const std::uint32_t row : histories.latest_rows()) append_if_eligible(context, row, candidates);
    append_best_rows(context, histories.rows().keys(), histories.scores(), context.get_primary_quota(),
                     candidates);
  }
};

class RepeatExtractor final : public FeatureExtractor {
 public:
  std::vector<FeatureColumn> list_columns() const override {
    using enum FeatureColumn::Transform;
    return {{"item_repeat_rate"},
            {"item_immediate_repeat_rate"},
            {"user_repeat_rate"},
            {"own_skip_count", kSignedLog},
            {"own_count", kSignedLog},
            {"own_count_per_visit"},
            {"own_step_count", kSignedLog},
            {"own_short_count", kSignedLog},
            {"own_long_count", kSignedLog},
            {"own_recency"},
            {"own_is_latest"},
            {"own_is_positive"}};
  }

  void extract_features(const FeatureContext& context, const Matrix& out) const override {
    const auto& histories = context.user.get_encoder<ItemHistories>();
    const float user_repeat_rate = histories.compute_repeat_rate();
    for (size_t candidate = 0; candidate < out.rows; ++candidate) {
      const ItemCounts& item = context.index.sequence.activity.counts[context.rows[candidate]];
      const float scale = 1 / (item.user_count + item.repeat_count + 5);
      float* const own_columns =
          std::ranges::copy(
              std::array{item.repeat_count * scale, item.immediate_repeat_count * scale, user_repeat_rate},
              out.row(candidate).data())
              .out;
      const std::uint32_t index = histories.rows().find(context.rows[candidate]);
      if (index == kNone) continue;
      const ItemHistories::Entry entry = histories.decay_entry(histories.entry(index), context.time.value);
      own_columns[0] = entry.skip_count;
      if (entry.positive_count == 0) continue;
      const size_t age = histories.step() - entry.last_step;
      std::ranges::copy(std::array{entry.positive_count,
                                   std::min(entry.positive_count / (histories.visit_count() + 1), 1.0F),
                                   entry.step_count, entry.short_count, entry.long_count,
                                   1 / std::sqrt(age + 1.0F), static_cast<float>(age == 0), 1.0F},
                        own_columns + 1);
    }
  }
};

}  // namespace

SequencePart make_repeats_part() {
  return {[](const ItemIndex&) -> std::unique_ptr<UserEncoder> { return std::make_unique<ItemHistories>(); },
          std::make_shared<RepeatSource>(), std::make_shared<RepeatExtractor>()};
}

}  // namespace tpgr
