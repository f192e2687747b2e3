#pragma once

#include <algorithm>
#include <span>
#include <vector>

#include "base/random.h"

namespace tpgr {

/// Splits a user's interactions into a history and held-out targets. Both keep their order.
struct HistorySplit {
  std::vector<SparseEntry> history;
  std::vector<SparseEntry> held_out;

  /// Assigns each interaction to the history with probability `history_fraction`, and the first one always.
  void split_randomly(std::span<const SparseEntry> interactions, float history_fraction, Random& random) {
    history.clear();
    held_out.clear();
    for (const SparseEntry entry : interactions)
      (history.empty() || random.uniform() < history_fraction ? history : held_out).push_back(entry);
  }

  /// Assigns the earliest `history_fraction` of the interactions to the history, and at least one.
  void split_by_time(std::span<const SparseEntry> interactions, float history_fraction) {
    const auto split_point =
        interactions.begin() +
        std::min(std::max<size_t>(history_fraction * interactions.size(), 1), interactions.size());
    history.assign(interactions.begin(), split_point);
    held_out.assign(split_point, interactions.end());
  }

  size_t count_held_out_positives() const {
    return std::ranges::count_if(held_out, [](SparseEntry entry) { return entry.reward > 0; });
  }
};

}  // namespace tpgr
