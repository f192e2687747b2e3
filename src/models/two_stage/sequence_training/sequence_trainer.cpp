#include "models/two_stage/sequence_training/sequence_trainer.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <numeric>

#include "models/two_stage/sequence_training/log_tests.h"
#include "models/two_stage/sequence_training/sequence_update.h"
#include "models/two_stage/sequence_training/token_sequences.h"
#include "models/two_stage/training/index_builder.h"
#include "models/two_stage/training/training_content.h"

namespace tpgr {
namespace {

/// Folds are added until they have the target number of queries. With fewer than the minimum, validation
/// could not tell whether the sequence ranker helps.
constexpr size_t kTargetQueryCount = 15'000;
constexpr size_t kMaxQueryCount = 50'000;
constexpr size_t kMinQueryCount = 300;
constexpr size_t kMinValidationListCount = 20;
constexpr size_t kMaxSequenceFolds = 4;
constexpr size_t kSequenceBeamWidth = 8;
/// The encoder costs time in every request, so it must lower the validation loss by this fraction.
constexpr double kMinEncoderGain = 0.005;
constexpr size_t kMaxBasketFactor = 4;

enum SequenceStream : std::uint8_t {
  kOrderTest,
  kEventTimes,
  kEncoder,
  kFoldIndex,
  kExamples,
  kSequenceRanker
};

/// File order may be anything, such as clicks first, so a log without times is split at random.
void assign_random_times(EventLog& events, Random random) {
  events.times.resize(events.event_count());
  for (double& time : events.times) time = random.uniform();
  for (size_t user = 0; user < events.user_count(); ++user)
    sort_by_time(events.rows.row(user),
                 events.times.slice(events.rows.starts[user], events.rows.row(user).size()));
}

}  // namespace

SequenceTrainer::SequenceTrainer(const TrainingJob& job) : job_(job), random_(job.random.fork({kNone})) {
  if (job.events == nullptr || job.options.without == "sequence" || job.options.without == "ranker") return;
  std::vector<UserId> users = job.split.training;
  users.append_range(job.split.validation);
  events_ = job.events->select_users(users);
  choose_parts();
  if (is_enabled()) plan_cutoffs();
  if (!is_enabled()) events_ = {};
}

void SequenceTrainer::choose_parts() {
  const bool has_times = !events_.times.empty();
  const bool is_ordered = has_order(events_, random_.fork({kOrderTest}));
  has_repeats_ = has_times && has_repeats(events_);
  has_impressions_ = has_impressions(events_);
  if (!is_ordered && !has_repeats_ && !has_impressions_ && !has_trends(events_)) return;
  const std::string& without = job_.options.without;
  const bool has_encoder =
      is_ordered && without != "encoder" && is_concentrated(events_, TokenSequences::kMaxVocabularySize);
  // The encoder's parts come last, so that a ranker without them reads a prefix of the same features.
  for (const auto& [name, is_supported] : {std::pair<std::string_view, bool>{"trends", has_times},
                                           {"impressions", has_impressions_},
                                           {"repeats", has_repeats_ || has_impressions_},
                                           {"transitions", is_ordered},
                                           {"encoder", has_encoder},
                                           {"sequence-tree", has_encoder}}) {
    if (is_supported && name != without) parts_.push_back(name);
  }
}

void SequenceTrainer::plan_cutoffs() {
  constexpr size_t kQuantileCount = 200;
  const bool has_times = !events_.times.empty();
  if (!has_times) assign_random_times(events_, random_.fork({kEventTimes}));
  const std::vector<double> quantiles = compute_time_quantiles(events_, kQuantileCount);
  if (quantiles.size() < kQuantileCount) return parts_.clear();
  const size_t positive_count =
      std::ranges::count_if(events_.rows.entries, [](SparseEntry entry) { return entry.reward > 0; });

  // A fold's labels are 1% to 10% of the events, and at least 40% of the events precede every cutoff.
  const size_t window = std::clamp<size_t>(kQuantileCount * kMaxQueryCount / positive_count,
                                           kQuantileCount / 100, kQuantileCount / 10);
  size_t query_count = 0;
  for (size_t end = kQuantileCount; query_count < kTargetQueryCount && cutoffs_.size() < kMaxSequenceFolds;) {
    const double cutoff = quantiles[end - window];
    end = std::ranges::lower_bound(quantiles, cutoff) - quantiles.begin();
    if (end < 2 * kQuantileCount / 5) break;
    query_count += count_ranking_examples(events_, cutoff, cutoffs_.empty() ? HUGE_VAL : cutoffs_.front());
    cutoffs_.insert(cutoffs_.begin(), cutoff);
  }
  if (query_count < kMinQueryCount) return parts_.clear();
  mean_basket_size_ = compute_mean_basket_size(events_);
  has_ample_examples_ = query_count >= kTargetQueryCount;

  index_.activity.base_half_life = std::max(positive_count / 320.0F, 1.0F);
  const auto tenth = std::ranges::lower_bound(quantiles, quantiles[kQuantileCount * 9 / 10]);
  if (has_times)
    index_.time_scale = static_cast<float>(
        std::clamp(find_latest_time(events_) - *(tenth - (tenth > quantiles.begin() ? 1 : 0)), 1.0, 1e12));
}

RankingStage SequenceTrainer::add_sequence_parts(RankingStage stage) const {
  stage.components.sequence_parts = fmt::to_string(fmt::join(parts_, ","));
  const Pipeline pipeline(stage.components, {job_.topics});
  stage.rankers[kSequencePhase] = Ranker(pipeline.get_columns(kSequencePhase).size(), random_);
  stage.beam_widths[kSequencePhase] = get_option_or(job_.options.beam, kSequenceBeamWidth);
  // The items of a basket are more diverse than a single next item.
  stage.min_sequence_length =
      kHistoryListLength * std::clamp<size_t>(std::sqrt(mean_basket_size_), 1, kMaxBasketFactor);
  return stage;
}

StageRunner SequenceTrainer::make_runner(std::string name, double max_seconds) const {
  return [this, name = std::move(name), max_seconds](Stage stage) {
    stage.name = name;
    stage.max_seconds = max_seconds;
    return job_.run(std::move(stage));
  };
}

/// The encoder outlives the fold, so it also learns from the events that `visible_past` lacks.
StageResult SequenceTrainer::learn_until(size_t fold, const EventLog& past, const EventLog& visible_past,
                                         double max_seconds) {
  const NewEvents new_events{index_.latest_time, events_.user_count()};
  recount_events(index_, visible_past, has_part("transitions"));
  if (!has_part("encoder")) return {};
  const Random random = random_.fork({kEncoder, fold});
  const StageRunner run = make_runner(fmt::format("sequence encoder, part {}", fold + 1), max_seconds);
  return fold == 0 ? train_encoder(index_, past, random, run)
                   : continue_encoder(index_, past, new_events, random, run);
}

std::optional<double> SequenceTrainer::get_shared_cutoff() const {
  constexpr size_t kMinEventCount = 4'000'000;
  const bool is_shared = is_enabled() && index_.time_scale > 0 && cutoffs_.size() == 1 &&
                         events_.event_count() >= kMinEventCount;
  return is_shared ? std::optional(cutoffs_.front()) : std::nullopt;
}

ItemIndex SequenceTrainer::build_fold_index(size_t fold, const EventLog& past,
                                            const ItemIndex& base_index) const {
  const auto settings = IndexSettings::from_options(job_.options, job_.custom_tree,
                                                    fmt::format("cutoff {}", fold + 1), base_index.content);
  const Callbacks callbacks{job_.callbacks.progress};
  if (get_shared_cutoff() && !index_.has_encoder()) {
    ItemIndex index = base_index;
    index.sequence = index_.select_rows(index.tree.leaves());
    return index;
  }
  const CsrMatrix users = past.merge_rewards();
  const std::vector<ContentNeighbor> neighbors = find_content_neighbors(settings.content.get(), users);
  if (!get_shared_cutoff())
    return build_index(users, index_, neighbors, settings, callbacks, random_.fork({kFoldIndex}));
  ItemIndex index = base_index;
  SequenceIndex sequence = index_;
  impute_embeddings(sequence, neighbors);
  rebuild_index(index, sequence, users, settings, callbacks, random_.fork({kFoldIndex}));
  return index;
}

StageResult SequenceTrainer::fit(std::shared_ptr<TwoStagePolicy>& policy,
                                 std::span<const std::string_view> ignored_features,
                                 const std::function<double()>& get_spare_seconds) {
  const auto disable = [&](StageResult result) {
    parts_.clear();
    return result;
  };
  RankingStage stage = add_sequence_parts(policy->ranking_stage);
  std::vector<UserId> users(events_.user_count());
  std::ranges::iota(users, 0);
  std::vector<LabeledList> lists;
  std::optional<TwoStagePolicy> fold_policy;
  // A log that is large enough for a shared index has enough cold items of its own.
  const bool hides_items = policy->index.content && !get_shared_cutoff();
  for (size_t fold = 0; fold < cutoffs_.size(); ++fold) {
    if (get_spare_seconds() <= 0) return disable({StopReason::kTimeLimit});
    if (job_.callbacks.should_stop && job_.callbacks.should_stop())
      return disable({StopReason::kInterrupted});
    fold_policy.reset();
    const EventLog past = events_.select_users(users, cutoffs_[fold]);
    std::optional<EventLog> reduced_past;
    if (hides_items) reduced_past.emplace(past).remap_items(hide_fold_items(job_, fold), past.item_count());
    const EventLog& visible_past = reduced_past ? *reduced_past : past;
    const StageResult result =
        learn_until(fold, past, visible_past, get_spare_seconds() / (fold == 0 ? 3 : 10));
    if (!result.is_complete()) return disable(result);
    fold_policy.emplace(build_fold_index(fold, visible_past, policy->index), stage, job_.topics);
    const ExampleSettings examples{cutoffs_[fold], fold + 1 < cutoffs_.size() ? cutoffs_[fold + 1] : HUGE_VAL,
                                   kMaxQueryCount / cutoffs_.size(), has_repeats_, has_impressions_};
    std::ranges::move(
        sample_ranking_examples(*fold_policy, events_, examples, random_.fork({kExamples, fold})),
        std::back_inserter(lists));
  }
  const size_t validation_count = std::ranges::count_if(lists, &LabeledList::is_validation);
  if (std::min(validation_count, lists.size() - validation_count) < kMinValidationListCount)
    return disable({});
  const StageResult result = fit_ranker(stage, ignored_features, lists, get_spare_seconds() / 3);
  if (!result.is_complete() || !is_enabled()) return disable(result);
  if (!has_part("encoder")) {
    index_.remove_encoder();
    fold_policy->index.sequence.remove_encoder();
  }
  if (hides_items) {  // The policy is evaluated next, and hidden items would lower its figures.
    const EventLog past = events_.select_users(users, cutoffs_.back());
    recount_events(index_, past, has_part("transitions"));
    fold_policy->index = build_fold_index(cutoffs_.size() - 1, past, policy->index);
  }
  policy = std::make_shared<TwoStagePolicy>(std::move(fold_policy->index), std::move(stage), job_.topics);
  return result;
}

/// Also removes the parts that validation does not support.
StageResult SequenceTrainer::fit_ranker(RankingStage& stage,
                                        std::span<const std::string_view> ignored_features,
                                        std::span<const LabeledList> lists, double max_seconds) {
  StageResult result;
  const auto train = [&](RankingStage& trained, std::string name) {
    Ranker& ranker = trained.rankers[kSequencePhase];
    std::vector columns(std::from_range,
                        Pipeline(trained.components, {job_.topics}).get_columns(kSequencePhase));
    for (FeatureColumn& column : columns) {
      if (std::ranges::contains(ignored_features, column.name)) column.name = {};
    }
    result = train_on_lists(ranker, columns, lists, random_.fork({kSequenceRanker}),
                            make_runner(std::move(name), max_seconds));
    return validate_on_lists(ranker, lists);
  };
  ListScores scores = train(stage, "sequence ranker");
  if (result.is_complete() && has_part("encoder")) {
    const std::vector<std::string_view> all_parts = parts_;
    parts_.erase(std::ranges::find(parts_, "encoder"), parts_.end());
    RankingStage reduced = add_sequence_parts(stage);
    const ListScores reduced_scores = train(reduced, "sequence ranker without the encoder");
    if (scores.loss < (1 - kMinEncoderGain) * reduced_scores.loss) {
      parts_ = all_parts;
    } else {
      stage = std::move(reduced);
      scores = reduced_scores;
    }
  }
  if (scores.dcg <= validate_on_lists(stage.rankers[kHistoryPhase], lists).dcg) parts_.clear();
  return result;
}

SequenceIndex SequenceTrainer::fit_all_users() {
  if (!is_enabled()) return {};
  const NewEvents new_events{index_.latest_time, events_.user_count()};
  events_ = job_.events->select_users(job_.split.get_non_holdout_users());
  recount_events(index_, events_, has_part("transitions"));
  if (index_.has_encoder()) {
    // Like the final index, this stage ignores requests to stop.
    continue_encoder(index_, events_, new_events, random_.fork({kEncoder, kNone}), [&](Stage stage) {
      stage.max_seconds = job_.get_remaining_seconds() / 3;
      return run_inner_stage(stage, {});
    });
  }
  events_ = {};
  return std::move(index_);
}

}  // namespace tpgr
