#include "models/two_stage/sequence_training/ranking_examples.h"

#include <ranges>

#include "base/parallel.h"
#include "base/scratch.h"

namespace tpgr {
namespace {

constexpr size_t kMaxQueriesPerUser = 8;
/// A uniform sample of the negatives leaves the optimum of the softmax loss unchanged, and saves memory.
constexpr size_t kSampledNegativeCount = 47;
constexpr size_t kUsersPerValidationUser = 8;
constexpr float kTimedRequestFraction = 0.2F;
constexpr float kNewItemListsPerPositive = 0.2F;

/// The weight of each kind of list in the loss.
struct ListWeights {
  float retrieved = 1;
  float filtered = 0.5F;
  float shown = 0;
  float filtered_fraction = 0.05F;  ///< Of the queries, those that get a filtered list.
};
/// A positive among items that were not shown then mostly tells what the logging policy chose.
constexpr ListWeights kWeightsWithImpressions{
    .retrieved = 0.09F, .filtered = 0.2F, .shown = 2, .filtered_fraction = 0.3F};

/// Requests differ from the log's histories in these ways, so some examples imitate them.
enum class HistoryKind : std::uint8_t {
  kComplete,
  kEmpty,     ///< A new visitor.
  kShort,     ///< Only the latest few events.
  kUntimed,   ///< No times.
  kWithSkips  ///< A short history in which a slate precedes each event, as in the service.
};

/// Returns the indices of the events that start a group of simultaneous events with a positive one.
std::vector<size_t> find_queries(std::span<const Event> events, double start_time, double end_time) {
  std::vector<size_t> queries;
  for (size_t index = 0, group_start = 0; index < events.size(); ++index) {
    const Event& event = events[index];
    if (event.time != events[group_start].time) group_start = index;
    const bool is_new = queries.empty() || queries.back() != group_start;
    if (is_new && event.reward > 0 && event.time >= start_time && event.time < end_time)
      queries.push_back(group_start);
  }
  return queries;
}

/// Returns the items that have no users, if the model has content to score them by.
ItemFilter make_cold_item_filter(const ItemIndex& index) {
  std::vector<ItemId> items;
  for (ItemId item = 0; index.content && item < index.tree.item_count(); ++item) {
    if (!index.get_item_statistics(item).has_users()) items.push_back(item);
  }
  ItemFilter filter(index.tree);
  filter.intersect(items);
  return filter;
}

class ExampleSampler {
 public:
  ExampleSampler(const TwoStagePolicy& policy, const ItemFilter& cold_items, const ExampleSettings& settings,
                 float variant_probability, Random random)
      : index_(policy.index),
        cold_items_(cold_items),
        settings_(settings),
        variant_probability_(variant_probability),
        random_(random),
        session_(policy),
        all_items_(policy.index.tree) {}

  void add_user(std::span<const Event> events, bool is_validation) {
    std::vector<size_t> queries = find_queries(events, settings_.start_time, settings_.end_time);
    if (queries.empty()) return;
    random_.shuffle(queries);
    queries.resize(std::min(queries.size(), kMaxQueriesPerUser));
    events_ = events;
    is_validation_ = is_validation;
    for (const size_t& query : queries) {
      if (is_validation || random_.uniform() >= variant_probability_) continue;
      add_queries({&query, 1},
                  static_cast<HistoryKind>(1 + random_.uniform_index(settings_.has_impressions ? 3 : 4)));
    }
    std::ranges::sort(queries);
    // Times separate a burst of impressions from a return visit, and the ranker must also do without them.
    add_queries(queries, settings_.has_impressions && random_.uniform_index(3) == 0 ? HistoryKind::kUntimed
                                                                                    : HistoryKind::kComplete);
  }

  std::vector<LabeledList> lists;

 private:
  void add_queries(std::span<const size_t> queries, HistoryKind kind) {
    constexpr size_t kMaxHistoryLength = 1000;
    const bool is_short = kind == HistoryKind::kShort || kind == HistoryKind::kWithSkips;
    const size_t length = kind == HistoryKind::kEmpty ? 0
                          : is_short                  ? 1 + random_.uniform_index(6)
                                                      : kMaxHistoryLength;
    session_.reset();
    size_t next = queries.front() - std::min(queries.front(), length);
    for (const size_t query : queries) {
      for (; next < query; ++next) {
        if (kind == HistoryKind::kWithSkips) show_slate(events_.subspan(next));
        observe({.item = events_[next].item,
                 .reward = events_[next].reward,
                 .time = kind == HistoryKind::kUntimed ? kNoTime : events_[next].time});
      }
      if (kind == HistoryKind::kWithSkips && random_.uniform_index(2) == 0)
        show_slate(events_.subspan(query));
      // Most requests have no time. One that has comes at some point before the next event.
      const double previous_time =
          std::max(query > 0 ? events_[query - 1].time : -HUGE_VAL, index_.sequence.latest_time);
      session_.set_request_time(random_.uniform() < kTimedRequestFraction
                                    ? std::lerp(previous_time, events_[query].time, random_.uniform())
                                    : kNoTime);
      add_lists(events_.subspan(query));
    }
  }

  void observe(Event event) {
    event.is_repeat = !session_.unseen_items().is_eligible(event.item);
    session_.observe(event);
  }

  /// The user skips the items that are not among their `future` events.
  void show_slate(std::span<const Event> future) {
    std::vector<ScoredItem> slate;
    session_.select_items(2 + random_.uniform_index(kHistoryListLength / 2), slate);
    for (const ScoredItem shown : slate) {
      if (!std::ranges::contains(future, shown.item, &Event::item))
        observe({.item = shown.item, .time = future.front().time});
    }
  }

  void add_lists(std::span<const Event> future) {
    positives_.clear();
    for (const Event& event : future) {
      if (event.time != future.front().time) break;
      if (event.reward > 0) positives_.insert(index_.tree.item_slot(event.item));
    }
    const Eligibility& eligible = settings_.has_repeats ? all_items_ : session_.unseen_items();
    add_retrieved_list(eligible);
    // Repeats displace new items from that list, and more so for a basket.
    if (settings_.has_repeats && random_.uniform() < kNewItemListsPerPositive * positives_.size())
      add_retrieved_list(session_.unseen_items());
    if (!is_validation_ && random_.uniform() < weights_.filtered_fraction) add_filtered_list(eligible);
    if (!is_validation_ && cold_items_.is_slot_eligible(positives_.keys().front())) add_cold_list();
    if (settings_.has_impressions) add_shown_list(future);
  }

  void add_retrieved_list(const Eligibility& eligible) {
    session_.retrieve_candidates(eligible, kHistoryListLength, kSequencePhase, candidates_);
    add_list(weights_.retrieved);
  }

  /// Imitates a selective filter: one positive among uniform samples from the catalog.
  void add_filtered_list(const Eligibility& eligible) {
    candidates_.assign(1, {positives_.keys()[random_.uniform_index(positives_.size())], 0});
    for (size_t count = 0; count < kSampledNegativeCount; ++count)
      candidates_.push_back({index_.tree.item_slot(random_.uniform_index(index_.tree.item_count())), 0});
    std::erase_if(candidates_, [&](ScoredSlot leaf) {
      return !eligible.is_slot_eligible(leaf.slot) ||
             !index_.factors.statistics[index_.get_leaf_row(leaf.slot)].has_data();
    });
    add_list(weights_.filtered);
  }

  /// Imitates a list of new arrivals. Other lists have too few cold items to teach their order.
  void add_cold_list() {
    Eligibility eligible = cold_items_;
    for (const ItemId item : session_.seen_items()) eligible.exclude(item);
    session_.retrieve_candidates(eligible, kHistoryListLength, kSequencePhase, candidates_);
    add_list(weights_.retrieved);
  }

  /// The next impressions, among which the user's choice shows preference apart from exposure.
  void add_shown_list(std::span<const Event> future) {
    constexpr size_t kShownListLength = 16;
    positives_.clear();
    candidates_.clear();
    for (const Event& event : future.first(std::min(future.size(), kShownListLength))) {
      if (!(event.time < settings_.end_time)) break;
      const SlotId leaf = index_.tree.item_slot(event.item);
      if (!std::ranges::contains(candidates_, leaf, &ScoredSlot::slot)) candidates_.push_back({leaf, 0});
      if (event.reward > 0) positives_.insert(leaf);
    }
    add_list(weights_.shown);
  }

  void add_list(float weight) {
    const auto is_positive = [&](ScoredSlot leaf) { return positives_.find(leaf.slot) != kNone; };
    const size_t positive_count = std::ranges::count_if(candidates_, is_positive);
    if (positive_count == 0 || positive_count == candidates_.size()) return;
    const Matrix features = session_.extract_features(candidates_, kSequencePhase);
    size_t remaining_count = candidates_.size() - positive_count;
    size_t needed_count =
        is_validation_
            ? remaining_count
            : std::min(remaining_count, kSampledNegativeCount * std::min<size_t>(positive_count, 3));
    LabeledList& list = lists.emplace_back(LabeledList{.weight = weight, .is_validation = is_validation_});
    const size_t word_count = features.cols / 2;
    list.packed_features.resize((positive_count + needed_count) * word_count);
    for (size_t row = 0; row < features.rows; ++row) {
      if (!is_positive(candidates_[row])) {
        if (random_.uniform_index(remaining_count--) >= needed_count) continue;
        --needed_count;
      }
      pack_vector(features.row(row).data(),
                  std::span(list.packed_features).subspan(list.size() * word_count, word_count));
      list.is_positive.push_back(static_cast<std::uint8_t>(is_positive(candidates_[row])));
    }
  }

  const ItemIndex& index_;
  Eligibility cold_items_;
  const ExampleSettings& settings_;
  float variant_probability_;  // That a query is also used with another kind of history.
  ListWeights weights_ = settings_.has_impressions ? kWeightsWithImpressions : ListWeights();
  Random random_;
  TwoStageSession session_;
  Eligibility all_items_;
  std::span<const Event> events_;  // Of the current user.
  bool is_validation_ = false;
  IndexMap positives_;  // Leaf slots.
  std::vector<ScoredSlot> candidates_;
};

}  // namespace

Matrix LabeledList::unpack_features(size_t column_count, Array<float>& buffer) const {
  const PackedMatrix packed{packed_features.data(), size(), packed_features.size() / size()};
  const Matrix features = get_scratch_matrix(buffer, size(), 2 * packed.cols);
  for (size_t row = 0; row < size(); ++row) unpack_vector(packed.row(row), features.row(row).data());
  return {features.data, features.rows, column_count, features.stride};
}

size_t count_ranking_examples(const EventLog& events, double start_time, double end_time) {
  std::vector<Event> history;
  size_t count = 0;
  for (UserId user = 0; user < events.user_count(); ++user) {
    if (events.rows.row(user).empty() || events.times[events.rows.starts[user + 1] - 1] < start_time)
      continue;
    events.get_events(user, history);
    count += std::min(find_queries(history, start_time, end_time).size(), kMaxQueriesPerUser);
  }
  return count;
}

std::vector<LabeledList> sample_ranking_examples(const TwoStagePolicy& policy, const EventLog& events,
                                                 const ExampleSettings& settings, Random random) {
  constexpr size_t kUsersPerBlock = 128;
  // The users are in random order, so the first ones are a sample.
  const size_t available_count = count_ranking_examples(events, settings.start_time, settings.end_time);
  const size_t user_count = available_count <= settings.max_count
                                ? events.user_count()
                                : events.user_count() * settings.max_count / available_count + 1;
  // Each kind of history needs a few hundred examples.
  const float variant_probability = std::clamp(1000.0F / (available_count + 1), 0.12F, 1.0F);
  const ItemFilter cold_items = make_cold_item_filter(policy.index);
  std::vector<std::vector<LabeledList>> blocks(ceil_div(user_count, kUsersPerBlock));
  parallel_blocks(user_count, kUsersPerBlock, [&](size_t begin, size_t end) {
    ExampleSampler sampler(policy, cold_items, settings, variant_probability, random.fork({begin}));
    std::vector<Event> history;
    for (size_t user = begin; user < end; ++user) {
      events.get_events(user, history);
      sampler.add_user(history, user % kUsersPerValidationUser == 0);
    }
    blocks[begin / kUsersPerBlock] = std::move(sampler.lists);
  });
  return blocks | std::views::join | std::views::as_rvalue | std::ranges::to<std::vector>();
}

}  // namespace tpgr
