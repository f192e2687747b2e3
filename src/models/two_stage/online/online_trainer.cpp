#include "models/two_stage/online/online_trainer.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "base/parallel.h"
#include "decision_log/steps.h"
#include "models/two_stage/online/factor_updater.h"
#include "models/two_stage/online/off_policy_gradient.h"
#include "models/two_stage/online/sequence_learning.h"
#include "nn/training_loop.h"
#include "tpgr/error.h"

namespace tpgr {
namespace {

constexpr size_t kStepsPerBatch = 2048;
constexpr size_t kShardsPerBatch = 16;
/// Each slate costs a search, and the rankers are too small to gain from more slates than the larger of
/// these two limits allows.
constexpr size_t kRankerSlatesPerBatch = 512;
constexpr size_t kRankerSlatesPerLog = 16'384;
/// The factors drift from the tree, so it is rebuilt after this many steps, then at doubling intervals.
constexpr size_t kFirstRebuildInterval = 50'000;
constexpr Adam::Settings kOnlineAdamSettings{.learning_rate = 0.003F, .weight_decay = 0.1F};
constexpr size_t kRecentSessionCount = 2000;
constexpr size_t kSampledSteps = 20'000;
constexpr size_t kSampledCandidates = 100'000;
/// A response rate within this factor of the prediction is left to the per-item updates.
constexpr double kResponseTolerance = 1.5;
/// A pseudo-count that keeps a few rewards, or none, from determining the ratio.
constexpr double kResponsePrior = 10;

class OnlineTrainer {
 public:
  OnlineTrainer(TwoStagePolicy& policy, const OnlineTrainingJob& job) : policy_(policy), job_(job) {}

  LogCounts run() {
    reset_replay();
    const LogCounts counts = replay_->counts();
    if (counts.used == 0) {
      std::vector<std::string> reasons = collect_log_notes(job_.log, counts);
      reasons.insert(reasons.begin(), counts.already_learned > 0 ? "it has learned from these already"
                                                                 : explain_unusable_log(counts));
      throw InputError(fmt::format("{}: nothing to learn from: {}", job_.log.name, fmt::join(reasons, "; ")));
    }
    for (size_t session = 0; session < job_.log.session_count(); ++session) {
      if (replay_->get_used_step_count(session) > 0) sessions_.push_back(session);
    }
    total_steps_ = counts.used;
    if (!index_.online_statistics.has_learned()) initialize_online_statistics();

    const Callbacks callbacks{.should_stop = job_.callbacks.should_stop};
    OnlineFactorUpdater updater(index_, job_.training_user_count, job_.random.fork({0}));
    for (size_t interval = std::max(kFirstRebuildInterval, index_.tree.item_count());
         next_session_ < sessions_.size(); interval *= 2) {
      const size_t rebuild_step = total_steps_ - step_ < 2 * interval ? total_steps_ : step_ + interval;
      report_stage(fmt::format("learning from the log, {}%", 100 * step_ / total_steps_), job_.callbacks);
      const size_t first_session = next_session_;
      while (step_ < rebuild_step) train_batch(updater);
      const bool was_untrained = std::exchange(index_.online_statistics.is_untrained, false);
      const SequenceIndex sequence =
          learn_sequences(index_, *replay_, std::span(sessions_).first(next_session_).subspan(first_session),
                          callbacks, job_.random.fork({2, next_session_}));
      rebuild_index(index_, sequence, collect_recent_interactions(), job_.index_settings, callbacks,
                    job_.random.fork({1, next_session_}));
      if (next_session_ == sessions_.size() && !was_untrained && !sequence.has_encoder()) break;
      reset_replay();  // Its filters refer to the old tree's slots.
      if (was_untrained) fit_feature_scalers();
    }
    if (index_.sequence.has_encoder())
      reinforce_from_log(index_, *replay_, get_recent_sessions(), callbacks, job_.random.fork({3}));
    return counts;
  }

 private:
  void reset_replay() {
    replay_.emplace(ReplayModel{policy_, job_.catalog, job_.scale}, job_.log, job_.learned_logs);
  }

  std::span<const size_t> get_recent_sessions() const {
    return std::span(sessions_).first(next_session_).last(std::min(next_session_, kRecentSessionCount));
  }

  /// Organic interactions and responses to impressions can differ by orders of magnitude. If ignored,
  /// every item with impressions would rise above, or fall below, all items without.
  float estimate_response_rate_ratio() const {
    double observed_reward = kResponsePrior;
    // The item means underestimate a personalized policy's reward, and the factors may overestimate it.
    double mean_prediction = kResponsePrior;
    double personalized_prediction = kResponsePrior;
    size_t steps = 0;
    TwoStageSession session(policy_);
    for (const size_t session_index : sessions_) {
      if (steps >= kSampledSteps && observed_reward >= 10 * kResponsePrior) break;
      replay_->replay_session(session_index, session, [&](const DecisionContext& context) {
        for (const LoggedStep& step : context.slate) {
          if (step.status != LoggedStep::kUsed) continue;
          ++steps;
          observed_reward += std::max(step.reward.value_or(0), 0.0F);
          mean_prediction += std::max(index_.factors.mean_rewards[index_.get_item_row(step.item)], 0.0F);
          personalized_prediction += std::max(context.session.predict_reward(step.item), 0.0F);
        }
      });
    }
    const auto [low, high] = std::minmax(mean_prediction, personalized_prediction);
    return observed_reward / std::clamp(observed_reward, low / kResponseTolerance, high * kResponseTolerance);
  }

  /// Sets each item's effective count, and the ratio of the log's response rate to the training data's.
  void initialize_online_statistics() {
    OnlineStatistics& statistics = index_.online_statistics;
    if (!statistics.is_untrained) statistics.response_rate_ratio = estimate_response_rate_ratio();
    constexpr float kPriorCount = OnlineStatistics::kColdItemPriorCount;
    const float warm_count = std::max<float>(job_.training_user_count, kPriorCount);
    statistics.effective_counts = Array<float>(index_.tree.item_count(), kPriorCount);
    for (ItemId item = 0; item < index_.tree.item_count(); ++item) {
      if (index_.get_item_statistics(item).has_users()) statistics.effective_counts[item] = warm_count;
    }

    // With fewer users than dimensions, some axes have no variance and could never be learned.
    DenseMatrix& covariance = index_.factors.covariance;
    const float mean_variance =
        std::max(index_.factors.compute_total_variance() / index_.factors.dimensions(), 1e-6F);
    for (size_t axis = 0; axis < index_.factors.dimensions(); ++axis) {
      float& variance = covariance.row(axis)[axis];
      if (variance < mean_variance / 100) variance = mean_variance;
    }
  }

  /// For a model trained without users: fits the rankers' feature scalers on recent sessions' candidates.
  void fit_feature_scalers() {
    const std::span<const FeatureColumn> columns = policy_.pipeline.get_columns(kHistoryPhase);
    const size_t width = columns.size();
    std::vector<float> sample;
    std::vector<ScoredSlot> candidates;
    TwoStageSession session(policy_);
    for (const size_t session_index : get_recent_sessions()) {
      if (sample.size() >= kSampledCandidates * width) break;
      replay_->replay_session(session_index, session, [&](const DecisionContext& context) {
        if (sample.size() >= kSampledCandidates * width) return;
        const SessionPhase phase = session.get_phase(context.slate.size());
        session.retrieve_candidates(context.eligible, context.slate.size(), phase, candidates);
        const Matrix features = session.extract_features(candidates, phase);
        sample.insert(sample.end(), features.data, features.data + features.rows * width);
      });
    }
    for (Ranker& ranker : std::span(policy_.ranking_stage.rankers).first(kBasePhaseCount)) {
      ranker.scaler().fit(sample, columns);
      ranker.scaler().enable_column(kPredictedRewardColumn);  // The base score needs it.
    }
  }

  void train_batch(OnlineFactorUpdater& updater) {
    if (job_.callbacks.should_stop && job_.callbacks.should_stop()) throw Cancelled();
    const size_t first_session = next_session_;
    const size_t end_step = std::min(step_ + kStepsPerBatch, total_steps_);
    while (step_ < end_step) step_ += replay_->get_used_step_count(sessions_[next_session_++]);
    const auto batch = std::span(sessions_).subspan(first_session, next_session_ - first_session);

    const size_t max_slates =
        std::max(kRankerSlatesPerBatch, kRankerSlatesPerLog / ceil_div(total_steps_, kStepsPerBatch));
    const size_t shard_size = ceil_div(batch.size(), kShardsPerBatch);
    for (std::vector<FactorGradient>& gradients : factor_gradients_) gradients.clear();
    parallel_blocks(batch.size(), shard_size, [&](size_t begin, size_t end) {
      const size_t shard = begin / shard_size;
      TwoStageSession session(policy_);
      size_t slate_count = 0;
      for (const size_t session_index : batch.subspan(begin, end - begin)) {
        const SessionEvents events(*replay_, session_index);
        if (!index_.online_statistics.is_untrained && slate_count * kShardsPerBatch < max_slates) {
          slate_count += events.slate_rewards.size();
          accumulate_off_policy_gradients(*replay_, session_index, events, policy_, session, job_, optimizer_,
                                          shard);
        }
        append_factor_gradients(index_, events.context, events.impressions, factor_gradients_[shard]);
      }
    });
    optimizer_.step(batch_index_++, 1 - 0.9 * step_ / total_steps_);
    updater.apply_gradients(factor_gradients_);
  }

  /// Returns one row per recent session. They replace the training users in node policy distillation.
  CsrMatrix collect_recent_interactions() const {
    CsrMatrix users{.column_count = index_.tree.item_count()};
    for (const size_t session_index : get_recent_sessions()) {
      const SessionEvents events(*replay_, session_index);
      std::vector<SparseEntry> row;
      for (const std::vector<Event>* part : {&events.context, &events.impressions}) {
        for (const Event& event : *part) {
          if (event.reward) row.push_back({event.item, *event.reward});
        }
      }
      // Only the sequence encoder needs the order and the repeats.
      if (!index_.sequence.has_encoder()) {
        std::ranges::stable_sort(row, {}, &SparseEntry::index);
        row.erase(std::ranges::unique(row, {}, &SparseEntry::index).begin(), row.end());
      }
      users.add_row(row);
    }
    return users;
  }

  TwoStagePolicy& policy_;
  const OnlineTrainingJob& job_;
  ItemIndex& index_ = policy_.index;
  std::optional<LogReplay> replay_;
  std::vector<size_t> sessions_;  // The log's sessions that have usable steps.
  size_t next_session_ = 0;       // An index into sessions_.
  size_t step_ = 0;
  size_t total_steps_ = 0;
  std::uint64_t batch_index_ = 0;
  RankerOptimizer optimizer_{policy_.ranking_stage, kShardsPerBatch, kOnlineAdamSettings};
  std::array<std::vector<FactorGradient>, kShardsPerBatch> factor_gradients_;
};

}  // namespace

LogCounts train_online(TwoStagePolicy& policy, const OnlineTrainingJob& job) {
  return OnlineTrainer(policy, job).run();
}

}  // namespace tpgr
