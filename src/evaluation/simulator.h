// User simulators that replay logged feedback. In the paper's simulator, every episode has max_steps steps.
// In the "tiring" simulator, users churn after too many items of one topic or too many misses in a row.
#pragma once

#include <span>
#include <vector>

#include "base/feedback_counts.h"
#include "base/index_map.h"
#include "base/random.h"
#include "dataset/csr_matrix.h"
#include "tpgr/simulator_options.h"

namespace tpgr {

/// Throws InputError for churn options that would have no effect.
void check_simulator_options(const SimulatorOptions& options);

/// Validates `options`, then returns each item's topic: its k-means cluster over normalized item factors.
/// Returns an empty array for the paper's simulator.
Array<Topic> compute_topics(const SimulatorOptions& options, const CsrMatrix& users);

struct EpisodeRules {
  size_t max_steps = 32;
  float alpha = 0;        ///< Weight of the feedback streak in the reward.
  size_t slate_size = 1;  ///< For evaluation only. Training selects one item per step.
  /// Topic of each item, or kNone if it is exempt from topic_limit. An empty span disables churn.
  std::span<const Topic> topics;
  size_t topic_window = 5;  ///< The user churns when topic_limit of this many latest items share a topic.
  size_t topic_limit = 3;
  size_t miss_limit = 8;  ///< The user churns after this many consecutive items without positive feedback.

  /// `topics` must outlive the result.
  static EpisodeRules from_options(const SimulatorOptions& options, double alpha,
                                   std::span<const Topic> topics);

  bool has_churn() const { return !topics.empty(); }
  /// Returns whether showing `next_item` after `shown_items` makes the user churn by topic_limit.
  bool exceeds_topic_limit(std::span<const ItemId> shown_items, ItemId next_item) const;
};

class SimulatedUser {
 public:
  /// `interactions` must outlive its use.
  void set_interactions(std::span<const SparseEntry> interactions) {
    interactions_ = interactions;
    item_to_index_.clear();
    for (const SparseEntry entry : interactions) item_to_index_.insert(entry.index);
  }

  std::span<const SparseEntry> get_interactions() const { return interactions_; }

  Event get_feedback(ItemId item) const {
    const std::uint32_t index = item_to_index_.find(item);
    return {item, index == kNone ? Reward() : interactions_[index].reward};
  }

 private:
  std::span<const SparseEntry> interactions_;
  IndexMap item_to_index_;
};

/// One simulated session of one user.
class Episode {
 public:
  struct Step {
    Event event;
    float reward;  ///< Includes the streak term. The step that causes churn is rewarded; later ones are 0.
    bool churned;  ///< The user left, as opposed to reaching max_steps.
  };

  /// `rules` and `user` must outlive this object.
  Episode(const EpisodeRules& rules, const SimulatedUser& user) : rules_(&rules), user_(&user) {}

  void reset();
  /// Returns what step(item) would return, without changing the state.
  Step peek(ItemId item) const;
  Step step(ItemId item);

  bool has_churned() const { return has_churned_; }
  bool is_done() const { return has_churned_ || shown_items_.size() >= rules_->max_steps; }
  size_t step_count() const { return shown_items_.size(); }
  const FeedbackCounts& feedback_counts() const { return feedback_counts_; }
  /// Returns the total reward if users can churn, and otherwise the mean reward per step.
  double score() const;

 private:
  const EpisodeRules* rules_;
  const SimulatedUser* user_;
  std::vector<ItemId> shown_items_;
  FeedbackCounts feedback_counts_;
  double total_reward_ = 0;
  bool has_churned_ = false;
};

}  // namespace tpgr
