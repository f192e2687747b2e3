/// @file
/// The options of `compare` and their TOML form.
#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

#include "tpgr/evaluation.h"
#include "tpgr/read_options.h"
#include "tpgr/simulator_options.h"

namespace tpgr {

/// The options of `compare`.
struct CompareOptions {
  std::vector<std::string> methods;  ///< Method names. Empty selects the defaults of the split.
  std::vector<double> alpha;        ///< Weights of the streak term in the reward. Empty selects the defaults.
  std::int64_t seed = 0;            ///< The first training seed.
  std::int64_t seeds = 1;           ///< The number of training seeds.
  double effort = 1;                ///< A multiplier of every training budget.
  std::vector<std::string> sweeps;  ///< "depth", "tree" or "none".
  Source test;                      ///< The test users' log. If empty, 20% of the users are held out.
  std::int64_t split_seed = 0;      ///< The seed of the split into training, validation and test users.
  std::int64_t users = 20'000;      ///< The maximum number of test users.
  std::string split = "random";     ///< Each user's test interactions: "random", "time" or "next-item".
  SimulatorOptions simulator;       ///< The behavior of simulated users.
  std::int64_t threads = 0;         ///< The maximum number of threads. 0 uses every core.
  Source items;                     ///< The item file that the data was read with, recorded in the study.
  ReadOptions reading;              ///< The options that the data was read with. They also apply to `test`.
  std::string split_date;  ///< If set, the interactions from this date or Unix time on are the test set.
  std::int64_t k = 20;     ///< The cutoff of the list metrics.

  /// Calls `visit(option, field)` for each option except `reading`.
  static void for_each_option(auto& self, auto&& visit) {
    visit(Option{"methods", "Comma-separated methods to compare; default: those that suit the split"},
          self.methods);
    visit(Option{"alpha",
                 "Weights of the streak term in the reward; default: 0,0.1,0.2, or 0 if tiring or split by "
                 "next item or date",
                 0, 100},
          self.alpha);
    visit(Option{"seed", "First training seed", 0, 1e18}, self.seed);
    visit(Option{"seeds", "Number of training seeds", 1, 100}, self.seeds);
    visit(Option{"effort", "Multiplier of every training budget", 1e-6, 1000}, self.effort);
    visit(Option{.name = "sweeps",
                 .help = "Sweeps over the paper's model; default: both, unless methods are given",
                 .choices = "depth|tree|none"},
          self.sweeps);
    visit(Option{"test", "Log of the test users; default: hold out 20% of the users"}, self.test);
    visit(Option{"split-seed", "Seed of the split into training, validation and test users", 0},
          self.split_seed);
    visit(Option{"users", "Maximum number of test users", 1}, self.users);
    visit(Option{"k", "Cutoff of the list metrics, such as NDCG", 1, 10'000}, self.k);
    visit(kSplitOption, self.split);
    visit(kSplitDateOption, self.split_date);
    SimulatorOptions::for_each_option(self.simulator, visit);
    visit(kThreadsOption, self.threads);
    visit(Option{"items", "Item file with ids, titles and attributes"}, self.items);
  }
};

/// Sets the options given in the TOML file at `path`. Its keys are the option names of CompareOptions and
/// ReadOptions.
void read_config(const std::filesystem::path& path, CompareOptions& options);
/// Returns TOML that `read_config` parses into the same options, except for `threads`.
std::string render_config(const CompareOptions& options);

}  // namespace tpgr
