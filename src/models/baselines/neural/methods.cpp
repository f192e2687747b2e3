// DDPG-KNN (Dulac-Arnold et al. 2015), DDPG-R (Zhao et al. 2018) and DQN-R (Zheng et al. 2018), as three
// configurations of one temporal-difference trainer.
#include <fmt/format.h>

#include <numeric>

#include "evaluation/metrics.h"
#include "models/baselines/neural/td_trainer.h"
#include "tpgr/error.h"

namespace tpgr {
namespace neural {
namespace {

constexpr double kEpisodeCount = 30'000;
constexpr size_t kValidationCount = 10;
constexpr size_t kMaxValidationUsers = 1000;

enum Stream : std::uint8_t { kActions, kWeights, kIterations };

class NeuralAgent final : public Agent {
 public:
  explicit NeuralAgent(std::shared_ptr<const Recommender> recommender)
      : recommender_(std::move(recommender)), encoder_(recommender_->make_state_encoder()) {}

  void reset() override { encoder_.reset(); }
  void observe(const Event& event) override { encoder_.observe(event); }
  void select_items(size_t k, std::vector<ScoredItem>& best) override {
    recommender_->select_items(std::array<const StateEncoder*, 1>{&encoder_}, k, {&best, 1});
  }

 private:
  std::shared_ptr<const Recommender> recommender_;
  StateEncoder encoder_;
};

AgentFactory fit_neural_baseline(std::string_view name, const AgentConfig& config, const BaselineJob& job) {
  const auto recommender = std::make_shared<Recommender>(
      config, compute_action_vectors(job.training, job.rules, job.random.fork({kActions})), job.rules,
      job.random.fork({kWeights}));
  AgentFactory make_agent = [recommender] { return std::make_unique<NeuralAgent>(recommender); };
  if (job.training.entries.empty()) return make_agent;

  TdTrainer trainer(*recommender, config, job);
  const size_t iteration_count =
      std::max(std::ceil(kEpisodeCount * job.effort / TdTrainer::kEpisodesPerIteration), 1.0);
  Stage stage{
      .name = std::string(name),
      .parameters = trainer.get_parameters(),
      .train_step =
          [&](Iteration iteration) {
            return trainer.run_iteration(iteration, job.random.fork({kIterations, iteration.index}));
          },
      .episodes_per_iteration = TdTrainer::kEpisodesPerIteration,
      .max_iterations = iteration_count,
      .validation_interval = ceil_div(iteration_count, kValidationCount),
      // Early stopping is lenient, because the last iterations have the lowest learning rate and often win.
      .early_stopping_rounds = kValidationCount * 2 / 3};
  std::vector<UserId> validation_users(std::min(job.validation.row_count(), kMaxValidationUsers));
  std::ranges::iota(validation_users, 0);
  const CsrMatrix validation = job.validation.select_rows(validation_users);
  if (validation.row_count() > 0)
    stage.validate = [&] { return compute_mean_reward(make_agent, validation, job.rules); };

  Checkpoint no_checkpoint;
  if (run_stage(stage, job.callbacks, no_checkpoint).stop_reason == StopReason::kInterrupted)
    throw Cancelled();
  recommender->update_action_index();
  return make_agent;
}

/// Each decision scores the whole catalog. kMaxScoreCount bounds training to minutes, and bounds memory.
std::string check_catalog_size(const BaselineJob& job) {
  constexpr double kMaxScoreCount = 1e11;
  const size_t steps = std::max(job.rules.max_steps, EpisodeRules().max_steps);
  const size_t max_items = kMaxScoreCount / (kEpisodeCount * steps);
  if (job.training.column_count <= max_items) return {};
  return fmt::format(
      "it scores all {} items at each step of training; with {}-step sessions the limit is {} items",
      job.training.column_count, job.rules.max_steps, max_items);
}

AgentConfig make_ddpg_knn_config(double neighbor_fraction, size_t item_count) {
  const size_t k = std::max<size_t>(std::lround(neighbor_fraction * item_count), 1);
  // If k covers the catalog, the actor has no effect.
  return {.has_actor = k < item_count, .neighbor_count = k < item_count ? k : 0, .learning_rate = 1e-3F};
}

AgentConfig make_ddpg_r_config(double learning_rate, size_t /*item_count*/) {
  return {.has_actor = true, .learning_rate = static_cast<float>(learning_rate)};
}

AgentConfig make_dqn_r_config(double learning_rate, size_t /*item_count*/) {
  return {.learns_actions = true, .learning_rate = static_cast<float>(learning_rate)};
}

Baseline make_baseline(std::string_view name, const Hyperparameter& hyperparameter,
                       AgentConfig (*make_config)(double value, size_t item_count)) {
  return {.name = name,
          .hyperparameter = hyperparameter,
          .trains_in_simulator = true,
          .depends_on_seed = true,
          .fit =
              [=](const BaselineJob& job, double value) {
                return fit_neural_baseline(name, make_config(value, job.training.column_count), job);
              },
          .check_feasibility = check_catalog_size};
}

}  // namespace
}  // namespace neural

std::vector<Baseline> make_neural_baselines() {
  const Hyperparameter learning_rate{"learning rate", {3e-4, 1e-3, 3e-3}};
  // k / items = 0 means k = 1.
  return {neural::make_baseline("ddpg-knn", {"k / items", {0, 0.1, 1}}, neural::make_ddpg_knn_config),
          neural::make_baseline("ddpg-r", learning_rate, neural::make_ddpg_r_config),
          neural::make_baseline("dqn-r", learning_rate, neural::make_dqn_r_config)};
}

}  // namespace tpgr
