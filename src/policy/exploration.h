#pragma once

#include <vector>

#include "policy/policy.h"

namespace tpgr {

struct SampledItem {
  ScoredItem scored;
  double probability;  ///< The propensity: P(item at this position | preceding items).
};

/// The epsilon-greedy distribution of a slate's next item: the best remaining candidate or, with probability
/// `explore`, a sample from a mixture that gives every eligible item a positive probability.
class SlateSampler {
 public:
  /// The softmax is recomputed at each position, so a slate takes O(k^2) time.
  static constexpr size_t kMaxSlateSize = 10'000;

  /// Throws InputError if `k` exceeds kMaxSlateSize. `session` must outlive the sampler and stay unchanged.
  SlateSampler(const PolicySession& session, const Eligibility& eligible, size_t k, double explore);

  /// Returns whether no item remains. The methods below require that one does.
  bool exhausted() const { return candidates_.empty(); }
  ItemId get_best_item() const { return eligible_.tree().child(candidates_.front().slot); }
  ItemId sample_item(Random& random) const;
  /// Returns the exact probability that `sample_item` returns `item`.
  double compute_probability(ItemId item) const;
  /// Returns the lowest candidate score if `item` is not a candidate.
  float get_score(ItemId item) const;
  /// Fills the current position with `item` and moves to the next.
  void advance(ItemId item);

 private:
  std::vector<ScoredSlot>::const_iterator find_candidate(ItemId item) const;
  void update_softmax();

  const PolicySession& session_;
  double explore_;
  Eligibility eligible_;
  std::vector<ScoredSlot> candidates_;  // In descending order of score.
  std::vector<float> softmax_;
};

/// Samples min(k, eligible) items without replacement.
std::vector<SampledItem> sample_slate(const PolicySession& session, const Eligibility& eligible, size_t k,
                                      double explore, Random& random);

}  // namespace tpgr
