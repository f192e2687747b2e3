/// @file
/// Trains a tree-structured policy with REINFORCE in a user-defined environment with discrete actions.
#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "tpgr/option.h"
#include "tpgr/progress.h"

namespace tpgr {

struct ActionTree;

/// The observation and action spaces of an environment.
struct Spaces {
  std::vector<std::size_t> observation_shape;  ///< The shape of one observation.
  std::size_t actions = 0;                     ///< The number of actions.
  std::int64_t first_action = 0;               ///< The value of the first action.

  /// Returns the product of `observation_shape`.
  std::size_t observation_size() const;
};

/// A vectorized environment, whose copies are stepped together. `train_policy` calls it on the calling
/// thread. Throwing Cancelled stops training like Callbacks::should_stop; any other exception propagates.
class Environment {
 public:
  /// The result of one step of one copy.
  struct Step {
    float reward = 0;    ///< Must be finite.
    bool ended = false;  ///< Whether the episode has ended.
  };

  virtual ~Environment() = default;
  /// Returns the spaces, which all copies share.
  virtual Spaces spaces() const = 0;
  /// Returns the number of copies.
  virtual std::size_t copies() const { return 1; }
  /// Starts an episode in every copy and fills `observations`, of shape [copies, observation_size]. Without a
  /// `seed`, the random generator continues from its state.
  virtual void reset(std::optional<std::uint32_t> seed, std::span<float> observations) = 0;
  /// Applies one action per copy. It is called until every copy has ended; results after an end are ignored.
  virtual void step(std::span<const std::int64_t> actions, std::span<float> observations,
                    std::span<Step> steps) = 0;
};

/// The options of `train_policy`.
struct PolicyOptions {
  std::int64_t seed = 0;              ///< The seed of the policy and the environment.
  std::int64_t threads = 0;           ///< The maximum number of threads. 0 uses every core.
  std::int64_t episodes = 1'000'000;  ///< The maximum number of training episodes.
  std::int64_t batch = 256;           ///< The minimum number of episodes per update.
  std::int64_t steps = 1000;          ///< The maximum episode length.
  std::int64_t patience = 20;         ///< Validations without improvement before early stopping.
  double time_limit = 0;              ///< Seconds after which no update starts. 0 is no limit.
  double discount = 0.9;              ///< The discount factor of returns.
  double entropy = 0.04;              ///< The weight of the entropy bonus.
  double learning_rate = 0.005;       ///< The learning rate of Adam.
  std::int64_t depth = 0;             ///< The tree depth. 0 is the smallest with a fanout of at most 16.
  std::string tree_split = "auto";    ///< "auto", "pca", "kmeans" or "random".

  /// Calls `visit(option, field)` for each option.
  static void for_each_option(auto& self, auto&& visit) {
    visit(Option{"seed", "Random seed of the policy and the environment", 0}, self.seed);
    visit(kThreadsOption, self.threads);
    visit(Option{"episodes", "Maximum number of training episodes", 1, 1e12}, self.episodes);
    visit(Option{"batch", "Minimum number of episodes per update", 2, 1e6}, self.batch);
    visit(Option{"steps", "Maximum episode length", 1, 1e6}, self.steps);
    visit(Option{"patience", "Validations without improvement before early stopping", 1, 1e9}, self.patience);
    visit(Option{"time-limit", "Seconds after which no update starts; 0: no limit", 0, 1e9}, self.time_limit);
    visit(Option{"discount", "Discount factor of returns", 0, 1}, self.discount);
    visit(Option{"entropy", "Weight of the entropy bonus", 0, 100}, self.entropy);
    visit(Option{"learning-rate", "Learning rate of Adam", 1e-9, 1e30}, self.learning_rate);
    visit(Option{"depth", "Tree depth; 0: the smallest with at most 16 children per node", 0, 32},
          self.depth);
    visit(Option{.name = "tree-split",
                 .help = "How a node's actions are partitioned; auto: recursive bisection",
                 .choices = "auto|pca|kmeans|random"},
          self.tree_split);
  }
};

/// A trained policy. It is immutable and thread-safe. `observations` is a row-major array of shape
/// [n, observation_size]; a value that is not finite causes an InputError.
class TreePolicy {
 public:
  /// The result of `sample`, with one entry per observation.
  struct Draws {
    std::vector<std::int64_t> actions;  ///< The sampled actions.
    std::vector<double> probabilities;  ///< The probability of each sampled action.
  };

  /// Internal.
  explicit TreePolicy(std::shared_ptr<const ActionTree> tree) : tree_(std::move(tree)) {}
  /// Loads a policy file. Throws InputError if it is missing or corrupt.
  static TreePolicy load(const std::filesystem::path& path);
  /// Writes a policy file. Unless `force` is set, it replaces only a policy file or an empty file.
  void save(const std::filesystem::path& path, bool force = false) const;
  /// Returns the content of the policy file.
  std::string to_bytes() const;
  /// Loads the result of `to_bytes`.
  static TreePolicy from_bytes(std::string_view bytes);

  /// Returns the spaces of the training environment.
  Spaces spaces() const;
  /// Returns the greedy action for each observation, taking the most probable child at every node.
  std::vector<std::int64_t> act(std::span<const float> observations) const;
  /// Samples an action for each observation.
  Draws sample(std::span<const float> observations, std::uint64_t seed) const;
  /// Returns the probability that `sample` gives each action for its observation.
  std::vector<double> probabilities(std::span<const float> observations,
                                    std::span<const std::int64_t> actions) const;

 private:
  std::shared_ptr<const ActionTree> tree_;
};

/// The result of `train_policy`.
struct PolicyResult {
  TreePolicy policy;  ///< The policy with the best validation score.
  /// The mean episode reward of `act` at that validation. As a maximum over validations, it is biased upward.
  double validation = 0;
  std::uint64_t episodes = 0;  ///< The number of training episodes.
  std::string stopped;         ///< See TrainResult::stopped.
};

/// Trains a policy in `environment`. The tree clusters the rows of `action_vectors`, one per action; if that
/// is empty, it groups consecutive actions.
/// @throws InputError for invalid options, an observation or reward that is not finite, or divergence before
///   the first improvement.
/// @throws Cancelled if it is stopped before the first validation.
PolicyResult train_policy(Environment& environment, const PolicyOptions& options = {},
                          std::span<const float> action_vectors = {}, const Callbacks& callbacks = {});

}  // namespace tpgr
