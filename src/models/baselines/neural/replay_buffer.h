#pragma once

#include "models/baselines/neural/recommender.h"

namespace tpgr::neural {

struct Transition {
  ItemId item;
  ItemId greedy_item;  ///< The item selected without exploration.
  float reward;
  bool is_terminal;
};

struct Trajectory {
  Array<float> states;  ///< One row per transition.
  std::vector<Transition> transitions;
};

/// Fills each trajectory with an epsilon-greedy episode of a random user. Exploration samples items by
/// popularity, because uniformly sampled items are rarely rated.
void collect_rollouts(const Recommender& recommender, const CsrMatrix& users, const EpisodeRules& rules,
                      float epsilon, Random random, std::span<Trajectory> trajectories);

/// A ring buffer of transitions. Eviction is oldest first, so a transition's successor is always present.
class ReplayBuffer {
 public:
  ReplayBuffer(size_t capacity, size_t state_width)
      : states_(capacity, state_width), transitions_(capacity) {}

  void add(const Trajectory& trajectory) {
    for (size_t step = 0; step < trajectory.transitions.size(); ++step) {
      const size_t slot = added_count_++ % transitions_.size();
      transitions_[slot] = trajectory.transitions[step];
      std::ranges::copy(trajectory.states.slice(step * states_.cols(), states_.cols()),
                        states_.row(slot).begin());
    }
  }
  size_t sample_slot(Random& random) const {
    return random.uniform_index(std::min(added_count_, transitions_.size()));
  }
  size_t get_next_slot(size_t slot) const { return (slot + 1) % transitions_.size(); }
  const Transition& get_transition(size_t slot) const { return transitions_[slot]; }
  std::span<const float> get_state(size_t slot) const { return states_.row(slot); }

 private:
  DenseMatrix states_;
  std::vector<Transition> transitions_;
  size_t added_count_ = 0;
};

}  // namespace tpgr::neural
