#include "models/two_stage/context/context_trainer.h"

#include <numeric>
#include <ranges>

#include "base/parallel.h"
#include "evaluation/context_queries.h"
#include "models/two_stage/context/conditional_logit.h"
#include "models/two_stage/context/context_statistics.h"

namespace tpgr {
namespace {

/// The history length of the examples of each history bucket.
constexpr std::array<size_t, kHistoryBucketStarts.size()> kExampleHistoryLengths{0, 1, 5, 15, 50};
constexpr size_t kExampleListLength = 20;
/// A key is used if its weight in the first list reaches both of these.
constexpr double kMinKeyZScore = 3;
constexpr double kMinKeyWeight = 0.05;
/// In a blend, the ranker still orders what popularity cannot.
constexpr double kMinRankerWeight = 0.05;

/// The columns of a ChoiceList. One per key follows them.
enum ChoiceColumn : std::uint8_t { kRankerScoreColumn, kPopularityScoreColumn, kFirstLiftColumn };

/// Returns whether the most popular items of the whole log still get most of what the best list would get in
/// its last tenth. If not, a fit to the whole log would replace the ranker's current items by stale ones.
bool has_stable_popularity(const Dataset& data, std::span<const UserId> users) {
  constexpr size_t kHeadSize = 50;
  constexpr double kMinFraction = 0.75;
  if (data.times.empty()) return true;
  std::vector<std::pair<double, ItemId>> positives;
  for (const UserId user : users) {
    for (size_t entry = data.interactions.starts[user];
         const auto [item, reward] : data.interactions.row(user)) {
      if (const double time = data.times[entry++]; reward > 0) positives.emplace_back(time, item);
    }
  }
  const size_t recent_start = positives.size() * 9 / 10;
  std::ranges::nth_element(positives, positives.begin() + recent_start, {},
                           &std::pair<double, ItemId>::first);
  std::vector<std::pair<size_t, size_t>> counts(data.interactions.column_count);  // All and recent, per item.
  for (size_t index = 0; index < positives.size(); ++index) {
    ++counts[positives[index].second].first;
    counts[positives[index].second].second += static_cast<size_t>(index >= recent_start);
  }
  const auto count_recent_in_head = [&](auto projection) {
    std::ranges::stable_sort(counts, std::greater(), projection);
    return std::ranges::fold_left(counts | std::views::take(kHeadSize) | std::views::values, 0.0,
                                  std::plus());
  };
  const double overall_head_count = count_recent_in_head(&std::pair<size_t, size_t>::first);
  return overall_head_count >= kMinFraction * count_recent_in_head(&std::pair<size_t, size_t>::second);
}

class ContextWeightTrainer {
 public:
  ContextWeightTrainer(const TrainingJob& job, TwoStagePolicy& policy)
      : job_(job), policy_(policy), model_(policy.context) {}

  void fit() {
    const DatasetContexts& contexts = *job_.contexts;
    // With weights of 0, a session retrieves the keys' candidates and returns the ranker's own scores.
    const std::vector weights(contexts.by_user.keys.size() + contexts.by_entry.keys.size(),
                              Array<float>(kHistoryBucketStarts.size()));
    model_ =
        fit_context_statistics(job_.data.interactions, contexts, job_.split.training, policy_.index, weights);
    screen_keys();
    if (!list_used_keys().empty()) fit_weights();
    if (list_used_keys().empty()) model_ = {.keys = std::move(model_.keys)};
  }

 private:
  std::vector<size_t> list_used_keys() const {
    return std::views::iota(size_t{0}, model_.keys.size()) |
           std::views::filter([&](size_t key) { return model_.keys[key].is_used(); }) |
           std::ranges::to<std::vector>();
  }
  void ignore_key(size_t key) { model_.keys[key] = {.name = model_.keys[key].name}; }

  /// Each key is tested alone, because two correlated keys would hide each other's effect.
  void screen_keys() {
    const std::vector<size_t> keys = list_used_keys();
    const std::vector<ChoiceList> lists = collect_lists(0);
    parallel_for(keys.size(), [&](size_t index) {
      const std::array<size_t, 3> columns{kRankerScoreColumn, kPopularityScoreColumn,
                                          kFirstLiftColumn + keys[index]};
      const LogitFit fit = fit_conditional_logit(lists, columns, std::array{1.0, 0.0, 0.0});
      if (fit.weights.back() < std::max(kMinKeyWeight, kMinKeyZScore * fit.standard_errors.back()))
        ignore_key(keys[index]);
    });
  }

  void fit_weights() {
    const std::vector<size_t> keys = list_used_keys();
    std::vector<size_t> columns{kRankerScoreColumn, kPopularityScoreColumn};
    for (const size_t key : keys) columns.push_back(kFirstLiftColumn + key);
    std::vector<double> prior(columns.size());
    prior[kRankerScoreColumn] = 1;
    std::vector<std::vector<double>> fitted;
    for (const size_t length : kExampleHistoryLengths) {
      // A bucket with few examples stays near the lifts' weights in the previous one.
      fitted.push_back(fit_conditional_logit(collect_lists(length), columns, prior).weights);
      std::ranges::copy(fitted.back() | std::views::drop(+kFirstLiftColumn),
                        prior.begin() + kFirstLiftColumn);
    }

    if (is_blended_) {
      model_.first_ranker_weight = fits_first_ranker_weight_
                                       ? std::max(fitted[0][kRankerScoreColumn], kMinRankerWeight)
                                       : kMinRankerWeight;
      model_.first_popularity_weight = fitted[0][kPopularityScoreColumn];
    }
    for (size_t index = 0; index < keys.size(); ++index) {
      for (size_t bucket = 0; bucket < fitted.size(); ++bucket) {
        const std::vector<double>& weights = fitted[bucket];
        // Outside the blend the ranker's weight is 1, and its score also stands in for popularity.
        const double scale =
            bucket == 0 && is_blended_
                ? 1
                : std::max(weights[kRankerScoreColumn] + std::max(weights[kPopularityScoreColumn], 0.0), 0.5);
        model_.keys[keys[index]].weights[bucket] = std::max(weights[kFirstLiftColumn + index], 0.0) / scale;
      }
      if (fitted[0][kFirstLiftColumn + index] < kMinKeyWeight) ignore_key(keys[index]);
    }
  }

  /// Returns a list for each validation user with a context and a positive among the candidates.
  std::vector<ChoiceList> collect_lists(size_t history_length) const {
    const std::span<const UserId> users = job_.split.validation;
    std::vector<ChoiceList> lists(users.size());
    parallel_blocks(users.size(), 32, [&](size_t begin, size_t end) {
      TwoStageSession session(policy_);
      for (size_t index = begin; index < end; ++index)
        lists[index] =
            make_list(make_context_query(job_.data, *job_.contexts, users[index], history_length), session);
    });
    std::erase_if(lists, [](const ChoiceList& list) { return list.targets.empty(); });
    return lists;
  }

  ChoiceList make_list(const ContextQuery& query, TwoStageSession& session) const {
    const EncodedContext context = model_.encode_context(query.context);
    if (context.empty()) return {};
    session.reset();
    for (const auto [item, reward] : query.history) session.observe({item, reward});
    session.set_request_context(context);
    std::vector<ScoredSlot> candidates;
    session.score_candidates(session.unseen_items(), kExampleListLength, candidates);

    ChoiceList list{DenseMatrix(candidates.size(), kFirstLiftColumn + model_.keys.size())};
    for (const auto [slot, score] : candidates) {
      const ItemId item = policy_.tree().child(slot);
      const std::span<float> features = list.features.row(list.targets.size());
      if (fits_first_ranker_weight_ || !query.history.empty())
        features[kRankerScoreColumn] = score / Ranker::kInverseTemperature;
      features[kPopularityScoreColumn] = compute_popularity_score(policy_.index.get_item_statistics(item));
      for (const std::uint32_t element : context)
        features[kFirstLiftColumn + element / ValueEncoder::kMaxValueCount] =
            model_.compute_item_lift(element, item);
      list.targets.push_back(std::ranges::binary_search(query.positives, item) ? 1 : 0);
    }
    const float positive_count = std::reduce(list.targets.begin(), list.targets.end());
    if (positive_count == 0) return {};
    for (float& target : list.targets) target /= positive_count;
    return list;
  }

  const TrainingJob& job_;
  const TwoStagePolicy& policy_;
  ContextModel& model_;
  // A ranker that has learned from impressions is better than popularity, which follows what was shown.
  bool is_blended_ = !policy_.ranking_stage.components.has_sequence_part("impressions") &&
                     has_stable_popularity(job_.data, job_.split.training);
  // A sequence ranker's first list follows the trend at its index's time, which is later in the final model.
  // So its weight in a blend would not transfer.
  bool fits_first_ranker_weight_ = !is_blended_ || !policy_.ranking_stage.has_sequence_ranker();
};

}  // namespace

void train_context_model(const TrainingJob& job, TwoStagePolicy& policy) {
  ContextWeightTrainer(job, policy).fit();
}

ContextModel refit_context_model(const TrainingJob& job, const ContextModel& trained,
                                 const ItemIndex& index) {
  if (trained.keys.empty()) return {};
  const std::vector weights(std::from_range, trained.keys | std::views::transform(&ContextKey::weights));
  ContextModel model = fit_context_statistics(job.data.interactions, *job.contexts,
                                              job.split.get_non_holdout_users(), index, weights);
  model.first_ranker_weight = trained.first_ranker_weight;
  model.first_popularity_weight = trained.first_popularity_weight;
  return model;
}

}  // namespace tpgr
