#include "models/baselines/neural/replay_buffer.h"

#include <deque>

#include "base/parallel.h"

namespace tpgr::neural {
namespace {

/// Episodes that advance in lockstep, so that one pass over the action vectors serves all of them.
constexpr size_t kRolloutBatchSize = 6;

struct Rollout {
  void step(std::span<const float> state, ItemId greedy_item, const CsrMatrix& users, float epsilon) {
    ItemId item = greedy_item;
    if (random.uniform() < epsilon) {
      const ItemId sampled_item = users.entries[random.uniform_index(users.entries.size())].index;
      if (encoder.seen().find(sampled_item) == kNone) item = sampled_item;
    }
    const Episode::Step outcome = episode.step(item);
    encoder.observe(outcome.event);
    trajectory.states.append(state);
    trajectory.transitions.push_back(
        {item, greedy_item, outcome.reward, episode.is_done() || episode.step_count() == users.column_count});
  }

  const EpisodeRules& rules;
  StateEncoder encoder;
  Random random;
  Trajectory& trajectory;
  SimulatedUser user;
  Episode episode{rules, user};
};

}  // namespace

void collect_rollouts(const Recommender& recommender, const CsrMatrix& users, const EpisodeRules& rules,
                      float epsilon, Random random, std::span<Trajectory> trajectories) {
  parallel_blocks(trajectories.size(), kRolloutBatchSize, [&](size_t begin, size_t end) {
    std::deque<Rollout> rollouts;  // Episode points to its user, so addresses must be stable.
    std::vector<Rollout*> active;
    for (size_t index = begin; index < end; ++index) {
      Rollout& rollout = rollouts.emplace_back(rules, recommender.make_state_encoder(), random.fork({index}),
                                               trajectories[index]);
      rollout.user.set_interactions(users.row(rollout.random.uniform_index(users.row_count())));
      rollout.trajectory.states.resize(0);
      rollout.trajectory.transitions.clear();
      active.push_back(&rollout);
    }
    std::vector<const StateEncoder*> encoders;
    std::vector<std::vector<ScoredItem>> lists(active.size());
    while (!active.empty()) {
      encoders.clear();
      for (const Rollout* rollout : active) encoders.push_back(&rollout->encoder);
      const ConstMatrix states = recommender.select_items(encoders, 1, lists);
      for (size_t row = 0; row < active.size(); ++row)
        active[row]->step(states.row(row), lists[row].at(0).item, users, epsilon);
      std::erase_if(
          active, [](const Rollout* rollout) { return rollout->trajectory.transitions.back().is_terminal; });
    }
  });
}

}  // namespace tpgr::neural
