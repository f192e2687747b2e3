// The base class of baselines that score every item. They index items by rank in the fixed list, so that
// ties and cold starts fall back to that order.
#pragma once

#include <algorithm>
#include <span>

#include "base/index_map.h"
#include "dataset/csr_matrix.h"
#include "evaluation/fixed_list.h"
#include "kernels/kernels.h"
#include "policy/agent.h"
#include "tree/search.h"

namespace tpgr {

struct PopularityOrder {
  /// Only the first `max_scored_count` ranks are scored.
  explicit PopularityOrder(const CsrMatrix& users, size_t max_scored_count = kNone)
      : PopularityOrder(compute_fixed_list(users), max_scored_count) {}
  explicit PopularityOrder(Array<ItemId> sorted_items, size_t max_scored_count = kNone)
      : items(std::move(sorted_items)),
        ranks(items.size()),
        scored_count(std::min(max_scored_count, items.size())) {
    for (size_t rank = 0; rank < items.size(); ++rank) ranks[items[rank]] = rank;
  }

  /// Returns `users` with one column per scored rank.
  CsrMatrix index_by_rank(const CsrMatrix& users) const {
    Array<std::uint32_t> columns = ranks;
    std::ranges::replace_if(columns, [&](std::uint32_t rank) { return rank >= scored_count; }, kNone);
    return users.remap_columns(columns, scored_count);
  }

  /// Returns the binary matrix of positive interactions, with columns indexed by rank.
  CsrMatrix make_positive_matrix(const CsrMatrix& users) const {
    CsrMatrix positives{.column_count = users.column_count};
    for (size_t user = 0; user < users.row_count(); ++user) {
      for (const SparseEntry entry : users.row(user)) {
        if (entry.reward > 0) positives.entries.push_back({ranks[entry.index], 1});
      }
      positives.starts.push_back(positives.entries.size());
    }
    return positives;
  }

  Array<ItemId> items;         ///< Indexed by rank.
  Array<std::uint32_t> ranks;  ///< Indexed by item.
  size_t scored_count;
};

/// Returns unseen items by descending score, then unscored items. Repeated feedback on an item is ignored.
class FullScanAgent : public Agent {
 public:
  void reset() final {
    seen_.clear();
    reset_state();
  }

  void observe(const Event& event) final {
    const std::uint32_t rank = order_.ranks[event.item];
    const size_t seen_count = seen_.size();
    if (seen_.insert(rank) == seen_count && rank < order_.scored_count)
      update_state(rank, event.reward.value_or(0));
  }

  void select_items(size_t k, std::vector<ScoredItem>& best) final { rank_items(k, seen_, best); }

 protected:
  explicit FullScanAgent(const PopularityOrder& order) : order_(order) {}

  void rank_items(size_t k, const IndexMap& excluded_ranks, std::vector<ScoredItem>& best) {
    const std::span<float> scores = compute_scores();
    std::ranges::fill(scores.subspan(order_.scored_count), kernels::kMaskedLogit);
    for (const std::uint32_t rank : excluded_ranks.keys()) {
      if (rank < order_.scored_count) scores[rank] = kernels::kMaskedLogit;
    }
    best.clear();
    for (const std::uint32_t rank : select_top_k(scores, std::min(k, order_.scored_count)))
      best.push_back({order_.items[rank], scores[rank]});
    std::ranges::sort(best, [&](ScoredItem a, ScoredItem b) {
      return a.score != b.score ? a.score > b.score : order_.ranks[a.item] < order_.ranks[b.item];
    });
    for (size_t rank = order_.scored_count; rank < order_.items.size() && best.size() < k; ++rank) {
      if (excluded_ranks.find(rank) == kNone)
        best.push_back({order_.items[rank], best.empty() ? 0 : best.back().score});
    }
  }

  virtual void reset_state() = 0;
  /// `reward` is 0 if the user gave no feedback.
  virtual void update_state(std::uint32_t rank, float reward) = 0;
  /// Returns one score per scored rank, padded. The caller overwrites the padding and the seen ranks.
  virtual std::span<float> compute_scores() = 0;

 private:
  const PopularityOrder& order_;
  IndexMap seen_;  // Ranks.
};

/// Returns a factory of agents that share ownership of `model`.
template <class AgentType, class Model>
AgentFactory make_shared_model_factory(std::shared_ptr<Model> model) {
  return [model = std::move(model)] { return std::make_unique<AgentType>(model); };
}

}  // namespace tpgr
