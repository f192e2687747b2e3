#include "models/two_stage/two_stage_policy.h"

#include <algorithm>
#include <numbers>
#include <ranges>

#include "kernels/kernels.h"
#include "models/two_stage/encoders/kalman_encoder.h"

namespace tpgr {
namespace {

/// The ranker has no training example like an item without data, so such an item must not outrank any
/// candidate with a positive mean reward.
void cap_scores_without_data(const ItemIndex& index, std::span<ScoredSlot> candidates) {
  const auto get_statistics = [&](ScoredSlot leaf) -> const ItemStatistics& {
    return index.factors.statistics[index.get_leaf_row(leaf.slot)];
  };
  float cap = HUGE_VALF;
  for (const ScoredSlot leaf : candidates) {
    if (get_statistics(leaf).mean_reward > 0) cap = std::min(cap, leaf.score - 1);
  }
  for (ScoredSlot& leaf : candidates) {
    if (!get_statistics(leaf).has_data()) leaf.score = std::min(leaf.score, cap);
  }
}

}  // namespace

RankingStage RankingStage::make_untrained(std::span<const Topic> item_topics, Random random,
                                          ComponentNames components) {
  const size_t input_size = Pipeline(components, {item_topics}).get_columns(kHistoryPhase).size();
  RankingStage stage{.components = std::move(components)};
  stage.beam_widths.fill(1);
  for (size_t phase = 0; phase < kBasePhaseCount; ++phase)
    stage.rankers[phase] = Ranker(input_size, random.fork({phase}));
  return stage;
}

std::unique_ptr<PolicySession> TwoStagePolicy::start_session() const {
  return std::make_unique<TwoStageSession>(*this);
}

std::vector<std::string> TwoStagePolicy::list_sequence_parts() const {
  return std::views::split(ranking_stage.components.sequence_parts, ',') |
         std::ranges::to<std::vector<std::string>>();
}

std::vector<std::string> TwoStagePolicy::list_content_fields() const {
  return index.content ? index.content->list_fields() : std::vector<std::string>();
}

std::vector<std::string> TwoStagePolicy::list_context_keys() const {
  return {std::from_range, context.keys | std::views::transform(&ContextKey::name)};
}

bool TwoStagePolicy::is_context_key_used(std::string_view key) const {
  const auto found = std::ranges::find(context.keys, key, &ContextKey::name);
  return found != context.keys.end() && found->is_used();
}

EncodedContext TwoStagePolicy::encode_context(const Context& values, UnknownKeys unknown_keys) const {
  check_context_keys(values, unknown_keys);
  return context.encode_context(values);
}

bool TwoStagePolicy::is_valid() const {
  if (!context.matches_catalog(index.tree.item_count())) return false;
  for (size_t phase = 0; phase < ranking_stage.phase_count(); ++phase) {
    const size_t width = ranking_stage.beam_widths[phase];
    const size_t column_count = pipeline.get_columns(static_cast<SessionPhase>(phase)).size();
    if (width < 1 || width > kMaxBeamWidth || ranking_stage.rankers[phase].input_size() != column_count)
      return false;
  }
  const ComponentNames& names = ranking_stage.components;
  return (item_topics().empty() || item_topics().size() == index.tree.item_count()) &&
         names.matches_content(index.content != nullptr) &&
         ranking_stage.min_sequence_length <= kMaxBeamWidth &&
         ranking_stage.has_sequence_ranker() == !index.sequence.empty() &&
         names.has_sequence_part("transitions") == index.sequence.has_transitions() &&
         names.has_sequence_part("encoder") == index.sequence.has_encoder() &&
         (index.sequence.has_encoder() || !names.has_sequence_part("sequence-tree"));
}

void TwoStageSession::reset_state() {
  user_.reset();
  clock_ = SessionClock(index_.sequence);
  skipped_rows_.clear();
  skip_counts_.clear();
  tail_interaction_count_ = 0;
  phase_ = kColdStartPhase;
}

void TwoStageSession::update_state(const Event& event) {
  EncoderInput input = record_event(event);
  // These load from memory while the Kalman filter runs.
  index_.neighbors.prefetch_edges(input.row);
  if (index_.sequence.has_transitions()) index_.sequence.transitions.prefetch_edges(input.row);
  if (!index_.sequence.empty()) index_.sequence.prefetch_row(input.row);
  user_.update(input);

  tail_interaction_count_ += static_cast<float>(event.reward && !index_.is_in_head(input.row));
  const UserProfile& profile = user_.get_encoder<KalmanEncoder>().profile();
  const bool is_past_cold_start = profile.interaction_count() + profile.ignored_count >= kColdStartSteps;
  if ((tail_interaction_count_ > 0 || is_past_cold_start) &&
      tail_interaction_count_ >= 2 * profile.ignored_count) {
    phase_ = kHistoryPhase;
  } else if (is_past_cold_start || phase_ == kHistoryPhase) {
    phase_ = kWarmPhase;
  }
}

void TwoStageSession::observe_repeat(const Event& event) {
  EncoderInput input = record_event(event);
  user_.observe_repeat(input);
}

EncoderInput TwoStageSession::record_event(const Event& event) {
  EncoderInput input{
      .row = index_.get_item_row(event.item), .reward = event.reward, .was_skipped = event.was_skipped};
  if (index_.sequence.empty()) return input;
  input.time = clock_.advance(event);
  if (!event.reward) {
    const size_t index = skipped_rows_.insert(input.row);
    skip_counts_.resize(skipped_rows_.size());
    ++skip_counts_[index];
  } else if (const std::uint32_t index = skipped_rows_.find(input.row); index != kNone) {
    skip_counts_[index] = 0;
  }
  return input;
}

/// A ranker that has seen no real impressions would repeat a skipped item forever, so each skip halves its
/// odds.
void TwoStageSession::penalize_skipped_items(std::span<ScoredSlot> candidates) const {
  for (ScoredSlot& leaf : candidates) {
    if (const std::uint32_t index = skipped_rows_.find(index_.get_leaf_row(leaf.slot)); index != kNone)
      leaf.score -= Ranker::kInverseTemperature * std::numbers::ln2_v<float> * skip_counts_[index];
  }
}

SessionPhase TwoStageSession::get_phase(size_t k) const {
  if (!ranking_stage_.has_sequence_ranker()) return get_base_phase(k);
  if (k > 1) return kSequencePhase;
  // The base rankers maximize the reward of a whole session of single items, and only they know about churn.
  const bool is_interactive =
      phase_ != kHistoryPhase && user_.get_encoder<KalmanEncoder>().profile().ignored_count > 0;
  return is_interactive || !pipeline_.item_topics().empty() ? get_base_phase(k) : kSequencePhase;
}

SessionPhase TwoStageSession::get_base_phase(size_t k) const {
  // With topics, one ranker learns about churn from every step, and the history ranker serves only lists.
  return !pipeline_.item_topics().empty() && (k == 1 || phase_ != kHistoryPhase) ? kWarmPhase : phase_;
}

float TwoStageSession::predict_reward(ItemId item) const {
  const std::uint32_t row = index_.get_item_row(item);
  const std::span<const float> mean = user_.get_encoder<KalmanEncoder>().posterior().mean();
  const float reward = index_.factors.mean_rewards[row] +
                       kernels::dot(ChannelVectors(index_.factors, row).reward(), mean.data());
  return std::clamp(index_.online_statistics.response_rate_ratio * reward, -1.0F, 1.0F);
}

void TwoStageSession::retrieve_candidates(const Eligibility& eligible, size_t k, SessionPhase phase,
                                          std::vector<ScoredSlot>& candidates) const {
  constexpr size_t kLongHistoryLength = 20;
  const bool is_sequence_phase = phase == kSequencePhase;
  pipeline_.retrieve_candidates({.index = index_,
                                 .user = user_,
                                 .eligible = eligible,
                                 .is_unfiltered = &eligible == &unseen_items(),
                                 .k = k,
                                 .phase = phase,
                                 .beam_width = ranking_stage_.beam_widths[phase],
                                 .item_topics = pipeline_.item_topics(),
                                 .min_length = is_sequence_phase ? ranking_stage_.min_sequence_length : 1,
                                 .is_narrow = is_sequence_phase && index_.sequence.has_encoder() &&
                                              (index_.content || seen_items().size() >= kLongHistoryLength)},
                                candidates);
  if (!request_context().empty()) context_model_->add_candidates(request_context(), eligible, k, candidates);
}

float TwoStageSession::apply_context(std::span<const ScoredSlot> candidates, std::span<float> scores) const {
  if (request_context().empty()) return 1;
  const auto count = static_cast<size_t>(user_.get_encoder<KalmanEncoder>().profile().interaction_count());
  const size_t bucket = event_count() == 0 ? 0
                                           : std::ranges::upper_bound(kHistoryBucketStarts, count) -
                                                 kHistoryBucketStarts.begin() - 1;
  return context_model_->adjust_scores(request_context(), bucket, index_, candidates, scores);
}

Matrix TwoStageSession::extract_features(std::span<const ScoredSlot> candidates, SessionPhase phase) const {
  return pipeline_.extract_features(
      {.index = index_,
       .user = user_,
       .history = seen_items(),
       .candidates = candidates,
       .time = phase == kSequencePhase ? clock_.get_request_time(request_time()) : SessionTime()},
      phase);
}

void TwoStageSession::score_candidates(const Eligibility& eligible, size_t k,
                                       std::vector<ScoredSlot>& candidates) const {
  const SessionPhase phase = get_phase(k);
  retrieve_candidates(eligible, k, phase, candidates);
  const Matrix features = extract_features(candidates, phase);
  thread_local std::vector<float> scores;
  scores.resize(candidates.size());
  const Ranker& ranker = ranking_stage_.rankers[phase];
  ranker.scaler().transform(features);
  ranker.compute_scores(features, scores);
  apply_context(candidates, scores);
  for (size_t candidate = 0; candidate < candidates.size(); ++candidate)
    candidates[candidate].score = Ranker::kInverseTemperature * scores[candidate];
  if (!skip_counts_.empty() && &eligible != &unseen_items() &&
      (phase != kSequencePhase || !ranking_stage_.components.has_sequence_part("impressions")))
    penalize_skipped_items(candidates);
  cap_scores_without_data(index_, candidates);
}

}  // namespace tpgr
