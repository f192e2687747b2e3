#include "models/tpgr/rollout.h"

#include <atomic>
#include <numeric>

#include "base/argument_checks.h"
#include "base/memory.h"
#include "base/parallel.h"
#include "tree/advantages.h"

namespace tpgr {

std::vector<float> Rollout::compute_step_advantages(float discount) const {
  DenseMatrix table(lengths.size(), std::ranges::max(lengths));
  const auto cell = [&](StepIndex index) -> float& { return table.row(index.episode)[index.step]; };
  for (size_t decision = 0; decision < step_indices.size(); ++decision)
    cell(step_indices[decision]) = rewards[decision];
  compute_advantages(table.view(), discount, lengths);
  std::vector<float> by_decision(step_indices.size());
  std::ranges::transform(step_indices, by_decision.begin(), cell);
  normalize_advantages(by_decision);
  return by_decision;
}

RolloutCollector::RolloutCollector(Environment& environment, const ActionTree& policy, size_t max_steps,
                                   const Callbacks& callbacks)
    : environment_(environment),
      policy_(policy),
      max_steps_(max_steps),
      callbacks_(callbacks),
      steps_(environment.copies()),
      actions_(steps_.size()),
      observations_(steps_.size(), policy.means.size()) {}

const Rollout* RolloutCollector::collect(size_t min_episodes, ActionMode mode, Random random) {
  rollout_.states.resize(0);
  rollout_.slots.clear();
  rollout_.step_indices.clear();
  rollout_.rewards.clear();
  rollout_.lengths.clear();
  // Some generators accept only 31-bit seeds, and vector environments add the copy's index.
  std::optional<std::uint32_t> seed = random.uniform_index(1 << 30);
  while (rollout_.lengths.size() < min_episodes) {
    environment_.reset(std::exchange(seed, std::nullopt), observations_.values());
    rollout_.lengths.resize(rollout_.lengths.size() + steps_.size());
    active_copies_.resize(steps_.size());
    std::ranges::iota(active_copies_, 0);
    for (size_t step = 0; step < max_steps_ && !active_copies_.empty(); ++step) {
      if (callbacks_.should_stop && callbacks_.should_stop()) throw Cancelled();
      if (!choose_actions(step, mode, random)) return nullptr;
      step_environment();
    }
  }
  return &rollout_;
}

bool RolloutCollector::choose_actions(size_t step, ActionMode mode, Random random) {
  const size_t first = rollout_.step_indices.size();
  const size_t width = policy_.nodes.shape.input_size();
  const size_t depth = policy_.tree.depth();
  for (const std::uint32_t copy : active_copies_) {
    require_finite("an observation from the environment", observations_.row(copy));
    const size_t episode = rollout_.lengths.size() - steps_.size() + copy;
    rollout_.step_indices.push_back({static_cast<std::uint32_t>(episode), static_cast<std::uint32_t>(step)});
    rollout_.lengths[episode] = step + 1;
  }
  if (rollout_.step_indices.size() * width > checked_float_count_) {
    checked_float_count_ = 2 * rollout_.step_indices.size() * width;
    require_memory(checked_float_count_ * sizeof(float));
  }
  rollout_.states.resize(rollout_.step_indices.size() * width);
  rollout_.slots.resize(rollout_.step_indices.size() * depth);

  std::atomic<bool> is_finite = true;
  parallel_blocks(active_copies_.size(), 64, [&](size_t begin, size_t end) {
    for (size_t index = begin; index < end; ++index) {
      const size_t row = first + index;
      const std::span<float> state = rollout_.states.slice(row * width, width);
      policy_.standardize(observations_.row(active_copies_[index]), state);
      const ActionScorer scorer(policy_, state);
      const ItemId action =
          mode == ActionMode::kGreedy
              ? scorer.choose_greedy_action()
              : scorer.sample_action(random.fork({row}), {&rollout_.slots[row * depth], depth});
      if (action == kNone) is_finite = false;
      actions_[active_copies_[index]] = policy_.first_action + action;
    }
  });
  return is_finite;
}

void RolloutCollector::step_environment() {
  environment_.step(actions_, observations_.values(), steps_);
  for (const std::uint32_t copy : active_copies_) {
    require_finite("a reward from the environment", {&steps_[copy].reward, 1});
    rollout_.rewards.push_back(steps_[copy].reward);
  }
  std::erase_if(active_copies_, [&](std::uint32_t copy) { return steps_[copy].ended; });
}

}  // namespace tpgr
