#include <array>

#include "base/argument_checks.h"
#include "base/memory.h"
#include "base/parallel.h"
#include "models/tpgr/rollout.h"
#include "nn/checkpoint.h"
#include "nn/training_loop.h"
#include "tree/reinforce.h"
#include "tree/tree_builder.h"

namespace tpgr {
namespace {

constexpr size_t kDefaultMaxFanout = 16;
constexpr size_t kMaxActions = size_t{1} << 24;
constexpr size_t kMaxObservationSize = size_t{1} << 20;
constexpr size_t kValidationInterval = 20;
constexpr size_t kValidationBatches = 2;
constexpr float kL2 = 1e-5F;
/// Used until the scaler is fitted. It is so small that no observation is clipped and the policy is uniform.
constexpr float kInitialScale = 0x1p-37F;

enum Stream : std::uint8_t { kTree, kWeights, kWarmUp, kLearning, kValidation };

Tree build_action_tree(size_t action_count, std::span<const float> vectors, const PolicyOptions& options,
                       Random random) {
  size_t depth = std::max<size_t>(options.depth, 1);
  while (options.depth == 0 && compute_min_fanout(action_count, depth) > kDefaultMaxFanout) ++depth;
  const size_t width = vectors.empty() ? 1 : vectors.size() / action_count;
  float max_magnitude = vectors.empty() ? action_count : 1e-30F;
  for (const float value : vectors) max_magnitude = std::max(max_magnitude, std::abs(value));
  const auto points = [&](ItemId action, std::span<float> point) {
    std::ranges::fill(point, 0.0F);
    for (size_t axis = 0; axis < width; ++axis)
      point[axis] = (vectors.empty() ? action : vectors[action * width + axis]) / max_magnitude;
  };
  const TreeBuildDefaults defaults{TreeShape::make_balanced(action_count, depth), points, pad_size(width)};
  return build_tree({.column_count = action_count}, {.split = options.tree_split}, defaults, {}, random);
}

void check_environment(const Spaces& spaces, size_t copies, std::span<const float> vectors) {
  const auto check_count = [](std::string_view name, size_t count, size_t max_count) {
    if (count == 0 || count > max_count)
      throw InputError(
          fmt::format("the environment has {} {}; the range is 1 to {}", count, name, max_count));
  };
  check_count("actions", spaces.actions, kMaxActions);
  check_count("elements per observation", spaces.observation_size(), kMaxObservationSize);
  check_count("copies", copies, kMaxObservationSize);
  if (vectors.size() % spaces.actions != 0)
    throw InputError(fmt::format("action_vectors must have {} rows, one per action", spaces.actions));
  require_finite("an action vector", vectors);
}

std::shared_ptr<ActionTree> make_untrained_policy(const Spaces& spaces, std::span<const float> vectors,
                                                  const PolicyOptions& options, Random random) {
  // The weights, Adam's two moments, the best weights, the gradients and the checkpoint state.
  constexpr double kCopies = 9;
  const size_t size = spaces.observation_size();
  Tree tree = build_action_tree(spaces.actions, vectors, options, random.fork({kTree}));
  const Mlp network(std::array<size_t, 4>{pad_size(size), 32, 16, tree.stride()});
  require_memory(kCopies * tree.node_count() * network.parameter_count() * sizeof(float));
  NodePolicies nodes(tree.node_count(), network, random.fork({kWeights}));
  return std::make_shared<ActionTree>(ActionTree{Array<size_t>(spaces.observation_shape), spaces.first_action,
                                                 Array<float>(size), Array<float>(size, kInitialScale),
                                                 std::move(tree), std::move(nodes)});
}

/// Fits the scaler that gives each column of `states` a mean of 0 and a standard deviation of 1.
void fit_observation_scaler(const ConstMatrix& states, ActionTree& policy) {
  for (size_t column = 0; column < policy.scales.size(); ++column) {
    const auto get_value = [&](size_t row) {
      return static_cast<double>(states.row(row)[column]) / kInitialScale;
    };
    double mean = 0;
    double variance = 0;
    for (size_t row = 0; row < states.rows; ++row) mean += get_value(row) / states.rows;
    for (size_t row = 0; row < states.rows; ++row)
      variance += std::pow(get_value(row) - mean, 2) / states.rows;
    const bool is_constant = std::sqrt(variance) <= 1e-6 * std::abs(mean) + 1e-12;
    policy.means[column] = mean;
    policy.scales[column] = 1 / (is_constant ? std::max(std::abs(mean), 1.0) : std::sqrt(variance));
  }
}

PolicyResult fit_policy(Environment& environment, const PolicyOptions& options,
                        std::span<const float> vectors, const Callbacks& callbacks) {
  const Stopwatch stopwatch;
  const Random random(options.seed);
  const std::shared_ptr<ActionTree> policy =
      make_untrained_policy(environment.spaces(), vectors, options, random);
  RolloutCollector collector(environment, *policy, options.steps, callbacks);
  Reinforce reinforce(policy->tree, policy->nodes, options.entropy,
                      {static_cast<float>(options.learning_rate), kL2});
  const auto get_states = [&](const Rollout& rollout) {
    return ConstMatrix{rollout.states.data(), rollout.step_indices.size(), policy->nodes.shape.input_size()};
  };
  const Rollout* warm_up = collector.collect(options.batch, ActionMode::kSampled, random.fork({kWarmUp}));
  fit_observation_scaler(get_states(*warm_up), *policy);

  bool is_stopped = false;
  std::uint64_t episode_count = 0;
  double best_score = -HUGE_VAL;
  // Returns null if stopped or diverged. A stop discards unfinished episodes: an environment may be slow.
  const auto collect = [&](size_t min_episodes, ActionMode mode, Random stream) -> const Rollout* {
    try {
      return is_stopped ? nullptr : collector.collect(min_episodes, mode, stream);
    } catch (const Cancelled&) {
      is_stopped = true;
      return nullptr;
    }
  };
  const auto train_step = [&](Iteration iteration) -> double {
    const Rollout* rollout =
        collect(options.batch, ActionMode::kSampled, random.fork({kLearning, iteration.index}));
    if (rollout == nullptr) return NAN;
    episode_count += rollout->lengths.size();
    const std::vector<float> advantages = rollout->compute_step_advantages(options.discount);
    return reinforce.train_step({rollout->lengths.size(), get_states(*rollout), advantages, rollout->slots},
                                iteration.index);
  };
  // Uses the same seed every time (common random numbers), which reduces the noise between scores.
  const auto validate = [&] {
    const Rollout* rollout =
        collect(kValidationBatches * options.batch, ActionMode::kGreedy, random.fork({kValidation}));
    const double score = rollout == nullptr ? -HUGE_VAL : rollout->compute_mean_return();
    best_score = std::max(best_score, score);
    return score;
  };
  const auto report = [&](const Progress& progress) {
    if (!is_stopped && callbacks.progress) callbacks.progress(progress);
  };

  const size_t batch_size = collector.get_episode_count(options.batch);
  const Stage stage{.name = "policy gradient",
                    .parameters = {policy->nodes.parameters.values()},
                    .train_step = train_step,
                    .validate = validate,
                    .episodes_per_iteration = batch_size,
                    .max_iterations = ceil_div(options.episodes, batch_size),
                    .max_seconds = stopwatch.get_remaining_seconds(options.time_limit),
                    .validation_interval = kValidationInterval,
                    .early_stopping_rounds = static_cast<size_t>(options.patience)};
  Checkpoint no_checkpoint;
  const StageResult result = run_stage(stage, {report, [&] { return is_stopped; }}, no_checkpoint);
  if (is_stopped && best_score == -HUGE_VAL) throw Cancelled();
  if (!is_stopped && result.stop_reason == StopReason::kDiverged && result.best_iteration == 0)
    throw InputError("training diverged before any improvement; lower " + format_option("learning-rate"));
  return {TreePolicy(policy), best_score, episode_count,
          get_stop_reason_name(is_stopped ? StopReason::kInterrupted : result.stop_reason)};
}

}  // namespace

PolicyResult train_policy(Environment& environment, const PolicyOptions& options,
                          std::span<const float> action_vectors, const Callbacks& callbacks) {
  check_options(options);
  check_environment(environment.spaces(), environment.copies(), action_vectors);
  report_stage("tree", callbacks);
  return run_with_threads(options.threads,
                          [&] { return fit_policy(environment, options, action_vectors, callbacks); });
}

}  // namespace tpgr
