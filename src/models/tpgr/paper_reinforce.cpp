#include "models/tpgr/paper_reinforce.h"

#include <atomic>

#include "base/parallel.h"
#include "tree/advantages.h"

namespace tpgr {

PaperReinforce::PaperReinforce(PaperPolicy& policy, const ReinforceSettings& settings)
    : policy_(policy),
      settings_(settings),
      reinforce_(tree_, policy.nodes, settings.entropy_weight, {settings.learning_rate, settings.l2}),
      sru_optimizer_(policy.sru.parameters(), {settings.learning_rate, settings.l2}) {}

double PaperReinforce::train_step(const CsrMatrix& users, std::uint64_t iteration, Random random) {
  if (!sample_episodes(users, random)) return NAN;
  const double loss = reinforce_.train_step(batch(), iteration, state_gradients_.view());
  sru_optimizer_.begin_step(iteration);
  sru_optimizer_.update(0, backpropagate_sru(state_gradients_.view()));
  return loss;
}

bool PaperReinforce::sample_episodes(const CsrMatrix& users, Random random) {
  const size_t episode_count = settings_.episodes_per_user;
  std::atomic<bool> is_finite = true;
  parallel_for(settings_.users_per_iteration, [&](size_t user_index) {
    thread_local SimulatedUser user;
    user.set_interactions(users.row(random.fork({user_index}).uniform_index(users.row_count())));
    PaperSession session(policy_);
    const size_t first = user_index * episode_count;
    for (size_t episode = first; episode < first + episode_count; ++episode) {
      if (!sample_episode(session, user, episode, random.fork({user_index, episode}))) is_finite = false;
    }
    // The baseline is the mean return of the same user, which removes the variance between users.
    const std::span<float> rewards = advantages_.slice(first * step_count_, episode_count * step_count_);
    compute_advantages({rewards.data(), episode_count, step_count_}, settings_.discount);
    normalize_advantages(rewards);
  });
  return is_finite;
}

bool PaperReinforce::sample_episode(PaperSession& session, const SimulatedUser& user, size_t episode,
                                    Random random) {
  const size_t depth = tree_.depth();
  const Eligibility& eligible = session.unseen_items();
  session.reset();
  Episode simulation(settings_.rules, user);
  // Every episode has `step_count_` decisions. Those after the user has left get a reward of 0.
  for (size_t decision = episode * step_count_; decision < (episode + 1) * step_count_; ++decision) {
    const ItemId item = sample_path(session, eligible, random, paths_.slice(decision * depth, depth));
    if (item == kNone) return false;
    std::ranges::copy(session.state(), states_.row(decision).begin());
    for (size_t index = decision * depth; index < (decision + 1) * depth; ++index) {
      const SlotMask mask = eligible.get_mask(tree_.get_parent_node(paths_[index]));
      std::ranges::copy(mask, &masks_[index * mask.size()]);
    }
    const Episode::Step step = simulation.step(item);
    advantages_[decision] = step.reward;
    session.observe(events_[decision] = step.event);
  }
  return true;
}

std::vector<float> PaperReinforce::backpropagate_sru(const Matrix& state_gradients) {
  const size_t depth = tree_.depth();
  const size_t width = policy_.sru.width();
  parallel_for(settings_.users_per_iteration, [&](size_t user_index) {
    const std::span<float> gradient = sru_gradients_.row(user_index);
    std::ranges::fill(gradient, 0.0F);
    for (size_t episode = 0; episode < settings_.episodes_per_user && step_count_ > 1; ++episode) {
      // Skip the first state, which is constant, and the last event, which affects no state.
      const size_t first = (user_index * settings_.episodes_per_user + episode) * step_count_;
      const Matrix by_step{state_gradients.row((first + 1) * depth).data(), step_count_ - 1, width,
                           depth * width};
      for (size_t step = 0; step < by_step.rows; ++step)  // Sums over the levels of each path.
        kernels::add_rows({by_step.row(step).data() + width, depth - 1, width}, by_step.row(step).data());
      policy_.sru.backward({&events_[first], step_count_ - 1}, by_step, gradient.data());
    }
  });
  std::vector<float> total(sru_gradients_.cols());
  kernels::add_rows(sru_gradients_.view(), total.data());
  return total;
}

}  // namespace tpgr
