// Out-of-fold episodes for training the rankers. Each simulates a user against an index that was built
// without that user. In-fold users would leak their labels into the item-kNN features.
#pragma once

#include <span>
#include <vector>

#include "evaluation/history_split.h"
#include "evaluation/simulator.h"
#include "models/two_stage/two_stage_policy.h"

namespace tpgr {

struct Fold {
  const ItemIndex* index;
  CsrMatrix held_out_users;
};

/// The candidates of one decision. The views are valid until the next decision.
struct LabeledCandidates {
  SessionPhase phase;
  Matrix features;                 ///< Unscaled.
  std::span<const float> rewards;  ///< Each candidate's immediate reward, without the streak term.
};

/// Not thread-safe.
class EpisodeSampler {
 public:
  /// `is_ordered` tells whether each user's interactions are in time order. The arguments must outlive this.
  EpisodeSampler(const Fold& fold, const RankingStage& ranking_stage, const Pipeline& pipeline,
                 bool is_ordered);

  void sample_user(Random& random);
  /// Prefers a user with an interaction in the head. On sparse data most users have none, and their
  /// cold-start episodes have no reward.
  void sample_head_user(Random& random);
  /// Restarts the session with an empty history.
  void start_cold();
  /// Restarts the session with part of the user's interactions as its history. Only the rest give rewards.
  /// Returns false, without restarting, if the rest has no positive.
  bool start_with_history(Random& random);

  /// Returns the candidates for a list of k items, or none once every item has been shown.
  LabeledCandidates get_candidates(size_t k);
  /// Simulates a selective filter: returns one unseen positive item and uniform samples from the catalog, or
  /// no candidates if it finds no such positive.
  LabeledCandidates sample_filtered_candidates(size_t k, Random& random);
  /// Shows one of the latest candidates, and observes the feedback.
  void step(size_t candidate);
  ItemId get_item(size_t candidate) const { return fold_.index->tree.child(candidates_[candidate].slot); }
  /// Shows the policy's top `count` items. Returns false if there are none.
  bool step_greedily(size_t count = 1);

  const SimulatedUser& user() const { return user_; }
  const TwoStageSession& session() const { return session_; }

 private:
  LabeledCandidates label_candidates(size_t k);

  TwoStageSession session_;
  const Fold& fold_;
  bool is_ordered_;
  std::span<const SparseEntry> interactions_;
  HistorySplit split_;
  SimulatedUser user_;
  std::vector<ScoredSlot> candidates_;
  std::vector<float> rewards_;
};

}  // namespace tpgr
