#pragma once

#include <array>
#include <cmath>
#include <optional>

#include "kernels/kernels.h"
#include "models/baselines/baseline.h"
#include "models/baselines/neural/replay_buffer.h"
#include "nn/adam.h"
#include "nn/training_loop.h"

namespace tpgr::neural {

/// Temporal-difference learning with a replay buffer and a target network.
class TdTrainer {
 public:
  static constexpr size_t kEpisodesPerIteration = 24;

  /// `recommender` and `job` must outlive this object.
  TdTrainer(Recommender& recommender, const AgentConfig& config, const BaselineJob& job)
      : recommender_(recommender),
        job_(job),
        target_(recommender.critic()),
        critic_optimizer_(recommender.critic().network.parameters, {config.learning_rate}),
        trajectories_(kEpisodesPerIteration),
        replay_(kReplayCapacity, target_.network.mlp.input_size()),
        states_(kBatchSize, target_.network.mlp.input_size()),
        next_states_(states_),
        items_(kBatchSize),
        targets_(kBatchSize) {
    const Adam::Settings settings{config.learning_rate};
    if (config.learns_actions) action_optimizer_.emplace(recommender.critic().actions.values(), settings);
    if (auto& actor = recommender.actor()) actor_optimizer_.emplace(actor->network.parameters, settings);
  }

  std::vector<std::span<float>> get_parameters() {
    std::vector<std::span<float>> parameters{recommender_.critic().network.parameters};
    if (action_optimizer_) parameters.emplace_back(recommender_.critic().actions.values());
    if (auto& actor = recommender_.actor()) parameters.emplace_back(actor->network.parameters);
    return parameters;
  }

  /// Collects kEpisodesPerIteration episodes, then runs minibatch updates. Returns the mean critic loss.
  double run_iteration(Iteration iteration, Random random) {
    const float epsilon = std::lerp(kFinalEpsilon, kInitialEpsilon, iteration.remaining_fraction);
    collect_rollouts(recommender_, job_.training, job_.rules, epsilon, random.fork({0}), trajectories_);
    for (const Trajectory& trajectory : trajectories_) replay_.add(trajectory);

    double loss = 0;
    for (size_t index = 0; index < kUpdatesPerIteration; ++index) {
      sample_batch(random);
      loss += update_networks(iteration.index * kUpdatesPerIteration + index, iteration.remaining_fraction);
    }
    apply_polyak_update(recommender_.critic().network.parameters, target_.network.parameters);
    if (action_optimizer_) {
      apply_polyak_update(recommender_.critic().actions.values(), target_.actions.values());
      recommender_.update_action_index();
    }
    return loss / kUpdatesPerIteration;
  }

 private:
  static constexpr size_t kBatchSize = 128;
  static constexpr size_t kUpdatesPerIteration = 12;
  static constexpr size_t kReplayCapacity = 1 << 15;
  static constexpr float kInitialEpsilon = 0.4F;
  static constexpr float kFinalEpsilon = 0.05F;
  /// The Polyak averaging coefficient of the target network, applied once per iteration.
  static constexpr float kTargetUpdateRate = 0.5F;
  /// kDiscount is the value of the TPGR authors. Churn needs a longer horizon.
  static constexpr float kDiscount = 0.6F;
  static constexpr float kChurnDiscount = 0.9F;

  static void apply_polyak_update(std::span<const float> source, std::span<float> target) {
    kernels::add_scaled(target, -kTargetUpdateRate, target.data());
    kernels::add_scaled(source, kTargetUpdateRate, target.data());
  }

  /// Double Q-learning: the online network selects the next item and the target network evaluates it. The
  /// selection is the one recorded in the rollout, which saves a catalog scan per transition.
  void sample_batch(Random& random) {
    std::array<size_t, kBatchSize> slots{};
    for (size_t row = 0; row < kBatchSize; ++row) {
      slots[row] = replay_.sample_slot(random);
      std::ranges::copy(replay_.get_state(slots[row]), states_.row(row).begin());
      std::ranges::copy(replay_.get_state(replay_.get_next_slot(slots[row])), next_states_.row(row).begin());
    }
    const ConstMatrix next = target_.network.forward(next_states_.view(), critic_workspace_);
    const float discount = job_.rules.has_churn() ? kChurnDiscount : kDiscount;
    for (size_t row = 0; row < kBatchSize; ++row) {
      const Transition& transition = replay_.get_transition(slots[row]);
      const float next_value =
          transition.is_terminal
              ? 0
              : target_.compute_q_value(
                    next.row(row), replay_.get_transition(replay_.get_next_slot(slots[row])).greedy_item);
      items_[row] = transition.item;
      targets_[row] = transition.reward + discount * next_value;
    }
  }

  double update_networks(std::uint64_t update_index, double learning_rate_scale) {
    const Critic& critic = recommender_.critic();
    const size_t width = critic.actions.cols();
    const double loss =
        critic.compute_loss(states_.view(), items_, targets_, critic_gradient_, critic_workspace_);
    critic_optimizer_.begin_step(update_index, learning_rate_scale);
    critic_optimizer_.update(0, critic_gradient_.network);

    if (action_optimizer_) {
      action_optimizer_->begin_step(update_index, learning_rate_scale);
      for (size_t row = 0; const ItemId item : critic_gradient_.items.keys())
        action_optimizer_->update(item * width, critic_gradient_.actions.slice(row++ * width, width));
    }
    if (const auto& actor = recommender_.actor(); actor && actor_optimizer_) {
      const ConstMatrix state_embeddings{critic_workspace_.outputs.data(), kBatchSize, width,
                                         critic.network.mlp.output_size()};
      actor->compute_loss(states_.view(), state_embeddings, actor_gradient_, actor_workspace_);
      actor_optimizer_->begin_step(update_index, learning_rate_scale);
      actor_optimizer_->update(0, actor_gradient_);
    }
    return loss;
  }

  Recommender& recommender_;
  const BaselineJob& job_;
  Critic target_;
  Adam critic_optimizer_;
  std::optional<Adam> action_optimizer_;
  std::optional<Adam> actor_optimizer_;
  std::vector<Trajectory> trajectories_;
  ReplayBuffer replay_;

  DenseMatrix states_;
  DenseMatrix next_states_;
  std::vector<ItemId> items_;
  std::vector<float> targets_;
  Critic::Gradient critic_gradient_;
  Array<float> actor_gradient_;
  Workspace critic_workspace_;
  Workspace actor_workspace_;
};

}  // namespace tpgr::neural
