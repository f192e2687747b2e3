#include "models/two_stage/training/episode_sampler.h"

namespace tpgr {

void EpisodeSampler::sample_user(Random& random) {
  interactions_ = fold_.held_out_users.row(random.uniform_index(fold_.held_out_users.row_count()));
}

void EpisodeSampler::sample_head_user(Random& random) {
  constexpr int kMaxAttempts = 8;
  const ItemIndex& index = *fold_.index;
  const auto is_in_head = [&](SparseEntry entry) {
    return index.is_in_head(index.get_item_row(entry.index));
  };
  for (int attempt = 0; attempt < kMaxAttempts; ++attempt) {
    sample_user(random);
    if (std::ranges::any_of(interactions_, is_in_head)) return;
  }
}

void EpisodeSampler::start_cold() {
  session_.reset();
  user_.set_interactions(interactions_);
}

bool EpisodeSampler::start_with_history(Random& random) {
  constexpr float kMaxHistoryEvents = 2000;  // The cost of a longer history far exceeds its training value.
  // 90% of histories are nearly complete. The others resemble a new user's.
  const float sampled_fraction =
      random.uniform_index(10) == 0 ? 0.7F * random.uniform() : 0.7F + 0.2F * random.uniform();
  const float history_fraction = std::min(sampled_fraction, kMaxHistoryEvents / interactions_.size());
  if (is_ordered_ && random.uniform_index(4) > 0) {
    split_.split_by_time(interactions_, history_fraction);
  } else {
    split_.split_randomly(interactions_, history_fraction, random);
    if (!is_ordered_) random.shuffle(split_.history);
  }
  if (split_.count_held_out_positives() == 0) return false;
  session_.reset();
  for (const SparseEntry entry : split_.history) session_.observe({entry.index, entry.reward});
  user_.set_interactions(split_.held_out);
  // 20% of users have already been shown a list.
  if (random.uniform_index(5) == 0)
    step_greedily(1 + random.uniform_index(1 + random.uniform_index(kHistoryListLength)));
  return true;
}

LabeledCandidates EpisodeSampler::get_candidates(size_t k) {
  session_.retrieve_candidates(session_.unseen_items(), k, session_.get_phase(k), candidates_);
  return label_candidates(k);
}

LabeledCandidates EpisodeSampler::sample_filtered_candidates(size_t k, Random& random) {
  constexpr size_t kFilterSize = 48;
  constexpr int kMaxAttempts = 8;
  const ItemIndex& index = *fold_.index;
  candidates_.clear();
  const auto add = [&](ItemId item) {
    const SlotId leaf = index.tree.item_slot(item);
    if (session_.unseen_items().is_slot_eligible(leaf) && index.get_item_statistics(item).has_data())
      candidates_.push_back({leaf, 0});
  };
  const std::span<const SparseEntry> labels = user_.get_interactions();
  for (int attempt = 0; attempt < kMaxAttempts && candidates_.empty() && !labels.empty(); ++attempt) {
    if (const SparseEntry entry = labels[random.uniform_index(labels.size())]; entry.reward > 0)
      add(entry.index);
  }
  for (size_t count = 1; count < kFilterSize && !candidates_.empty(); ++count)
    add(random.uniform_index(index.tree.item_count()));
  return label_candidates(k);
}

LabeledCandidates EpisodeSampler::label_candidates(size_t k) {
  rewards_.clear();
  for (size_t candidate = 0; candidate < candidates_.size(); ++candidate)
    rewards_.push_back(user_.get_feedback(get_item(candidate)).reward.value_or(0));
  return {session_.get_phase(k), session_.extract_features(candidates_, session_.get_phase(k)), rewards_};
}

bool EpisodeSampler::step_greedily(size_t count) {
  std::vector<ScoredItem> best;
  session_.select_items(count, best);
  for (const ScoredItem scored : best) session_.observe(user_.get_feedback(scored.item));
  return !best.empty();
}

}  // namespace tpgr
