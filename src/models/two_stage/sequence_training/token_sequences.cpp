#include "models/two_stage/sequence_training/token_sequences.h"

#include <cmath>

namespace tpgr {

TokenSequences::TokenSequences(const SequenceIndex& index, const EventLog& events, NewEvents new_events,
                               Random random)
    : random_(random) {
  constexpr size_t kContextLength = 48;
  /// The network must also serve histories without times.
  constexpr float kFractionWithoutGaps = 0.1F;
  const std::vector<std::uint32_t> ids = build_vocabulary(events);
  std::vector<bool> is_new_item(ids.size());
  for (const ItemId item : items_) is_new_item[item] = !index.has_embedding(item);
  const auto is_new = [&](size_t entry) {
    return !(events.get_time(entry) <= new_events.after_time) ||
           is_new_item[events.rows.entries[entry].index];
  };
  std::vector<Range> old_ranges;
  for (size_t user = 0; user < events.user_count(); ++user) {
    const size_t begin = events.rows.starts[user];
    const size_t end = events.rows.starts[user + 1];
    size_t first_new = begin;
    while (user < new_events.first_user && first_new < end && !is_new(first_new)) ++first_new;
    const size_t split = first_new == end ? end : first_new - std::min(first_new - begin, kContextLength);
    if (split > begin) old_ranges.push_back({begin, split});
    append_sequence(events, {split, end}, ids, random.uniform() >= kFractionWithoutGaps);
  }
  // Rehearsing old events keeps the network from forgetting them.
  random.shuffle(old_ranges);
  for (const size_t new_step_count = step_count_; const Range range : old_ranges) {
    if (step_count_ >= 2 * new_step_count) break;
    append_sequence(events, range, ids, random.uniform() >= kFractionWithoutGaps);
  }
}

std::vector<std::uint32_t> TokenSequences::build_vocabulary(const EventLog& events) {
  std::vector<std::uint32_t> item_counts(events.item_count());
  for (const auto [item, reward] : events.rows.entries)
    item_counts[item] += static_cast<std::uint32_t>(!std::isnan(reward));
  for (ItemId item = 0; item < item_counts.size(); ++item) {
    if (item_counts[item] > 0) items_.push_back(item);
  }
  std::ranges::stable_sort(items_, std::greater(), [&](ItemId item) { return item_counts[item]; });
  items_.resize(std::min(items_.size(), kMaxVocabularySize));
  std::vector<std::uint32_t> ids(item_counts.size(), kNone);
  for (const ItemId item : items_) {
    ids[item] = counts_.size();
    counts_.push_back(item_counts[item]);
  }
  return ids;
}

void TokenSequences::append_sequence(const EventLog& events, Range entries,
                                     std::span<const std::uint32_t> ids, bool has_gaps) {
  const size_t begin = tokens_.size();
  double previous_time = kNoTime;
  for (size_t entry = entries.begin; entry < entries.end; ++entry) {
    const auto [item, reward] = events.rows.entries[entry];
    if (std::isnan(reward)) continue;
    const double time = has_gaps ? events.get_time(entry) : kNoTime;
    const double gap = time - std::exchange(previous_time, time);
    if (ids[item] != kNone)
      tokens_.push_back({ids[item], SequenceNetwork::Context::make(gap, reward), reward > 0});
  }
  if (tokens_.size() < begin + 2) return tokens_.resize(begin);
  sequences_.push_back({begin, tokens_.size()});
  step_count_ += tokens_.size() - begin - 1;
}

void TokenSequences::shuffle(size_t epoch) {
  if (std::exchange(epoch_, epoch) == epoch) return;
  order_ = sequences_;
  random_.fork({epoch}).shuffle(order_);
  step_ends_.clear();
  for (size_t total = 0; const Range range : order_)
    step_ends_.push_back(total += range.end - range.begin - 1);
}

}  // namespace tpgr
