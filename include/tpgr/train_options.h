/// @file
/// The options of `train`.
#pragma once

#include <cstdint>
#include <string>

#include "tpgr/simulator_options.h"

namespace tpgr {

/// The `force` option, which several calls share.
inline constexpr Option kForceOption{
    .name = "force",
    .help = "Override the checks that protect existing files and learned data",
    .recorded = false};

/// The options of `train`. For a number, 0 selects the preset's default where that is stated.
struct TrainOptions {
  std::string preset = "default";  ///< "default" for two-stage retrieval and ranking, or "paper" for TPGR.
  std::int64_t seed = 0;           ///< The random seed.
  std::int64_t threads = 0;        ///< The maximum number of threads. 0 uses every core.
  double alpha = 0;                ///< The weight of the streak term in the reward.
  SimulatorOptions simulator;      ///< The behavior of simulated users.
  double holdout = 0;              ///< The fraction of users to exclude from the final model.
  double time_limit = 0;           ///< The time budget in seconds. 0 is no limit.
  bool forget_rows = false;        ///< Whether to omit the users file.
  std::int64_t dimensions = 64;    ///< The default model's embedding size: a multiple of 16, from 16 to 256.
  std::int64_t depth = 0;          ///< The tree depth. 0 is the preset's default.
  std::string tree_vectors = "auto";  ///< The item vectors to cluster: "auto", "rating", "mf" or "vae".
  std::string tree_split = "auto";    ///< The clustering method: "auto", "pca", "kmeans" or "random".
  Source vectors;                     ///< Custom item vectors to cluster.
  Source tree;                        ///< A custom tree.
  std::int64_t beam = 0;              ///< The beam width. 0 is the preset's default.
  std::int64_t rounds = 0;            ///< The number of supervised iterations. 0 is 2 per user, up to 1,500.
  std::int64_t episodes = 0;  ///< The maximum number of policy-gradient episodes. 0 is the preset's default.
  double discount = 0.6;      ///< The discount factor of returns.
  double learning_rate = 0;   ///< The learning rate of Adam. 0 is the preset's default.
  std::string without = "nothing";  ///< A component of the default model to disable.
  bool force = false;               ///< Whether to override the checks that protect existing data.
  Source user_features;             ///< A table with a user id column and a column per attribute.

  /// Calls `visit(option, field)` for each option.
  static void for_each_option(auto& self, auto&& visit) {
    visit(Option{.name = "preset",
                 .help = "Model type; default: two-stage retrieval and ranking, paper: TPGR as published",
                 .choices = "default|paper"},
          self.preset);
    visit(Option{"seed", "Random seed; the same seed, data and options give the same model", 0}, self.seed);
    visit(kThreadsOption, self.threads);
    visit(Option{"alpha", "Weight of the streak term (consecutive likes or dislikes) in the reward", 0, 100},
          self.alpha);
    SimulatorOptions::for_each_option(self.simulator, visit);
    visit(Option{"holdout", "Fraction of users to exclude from the final model, for evaluation", 0, 0.9},
          self.holdout);
    visit(Option{.name = "time-limit",
                 .help = "Training time budget in seconds; 0: no limit",
                 .low = 0,
                 .high = 1e9,
                 .recorded = false},
          self.time_limit);
    visit(Option{"forget-rows", "Omit the users file, which evaluation and updates with new data read"},
          self.forget_rows);
    visit(Option{"dimensions", "Size of the default model's item and user embeddings, a multiple of 16", 16,
                 256},
          self.dimensions);
    visit(Option{"depth", "Tree depth; 0: the preset's default", 0, 32}, self.depth);
    visit(Option{.name = "tree-vectors",
                 .help = "Item vectors that the tree clusters; auto: the preset's default",
                 .choices = "auto|rating|mf|vae"},
          self.tree_vectors);
    visit(Option{.name = "tree-split",
                 .help = "How a node's items are partitioned; auto: the preset's default",
                 .choices = "auto|pca|kmeans|random"},
          self.tree_split);
    visit(Option{.name = "vectors",
                 .help = "File of custom item vectors for the tree to cluster",
                 .recorded = false},
          self.vectors);
    visit(Option{.name = "tree",
                 .help = "File of a custom tree, in the format of `tpgr tree --csv`",
                 .recorded = false},
          self.tree);
    visit(Option{.name = "user-features",
                 .help = "File of users' attributes, which become context keys",
                 .recorded = false},
          self.user_features);
    visit(Option{"beam", "Beam width of the tree search; 0: the preset's default", 0, 4096}, self.beam);
    visit(Option{"rounds", "Iterations of supervised training; 0: two per user, up to 1,500", 0, 1e9},
          self.rounds);
    visit(Option{"episodes", "Maximum number of policy-gradient episodes; 0: the preset's default", 0, 1e12},
          self.episodes);
    visit(Option{"discount", "Discount factor of returns", 0, 1}, self.discount);
    visit(Option{"learning-rate", "Learning rate of Adam; 0: the preset's default", 0, 1e30},
          self.learning_rate);
    visit(Option{.name = "without",
                 .help = "Component of the default model to disable, for an ablation",
                 .choices = "nothing|votes|residuals|kalman|taste|ranker|node-learning|policy-gradient|"
                            "sequence|encoder|sequence-tree|transitions|repeats|trends|impressions"},
          self.without);
    visit(kForceOption, self.force);
  }

  /// Internal. Reads or writes the options that the model file stores.
  static void serialize(auto& self, auto& archive) {
    for_each_option(self, [&](const Option& option, auto& value) {
      if constexpr (!std::is_same_v<std::remove_cvref_t<decltype(value)>, Source>) {
        // Older files lack `dimensions`. The default is not stored, so that training fingerprints still
        // match.
        if (option.name == "dimensions" && !archive.has_optional_section(option.name, self.dimensions != 64))
          return;
        if (option.recorded) archive(option.name, value);
      }
    });
  }
};

}  // namespace tpgr
