/// @file
/// Updates a model with catalog changes, new interactions or a decision log.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "tpgr/decision_log.h"
#include "tpgr/progress.h"

namespace tpgr {

/// The options of off-policy learning from a decision log.
struct LearnOptions {
  double discount = 0.3;   ///< The discount factor of returns, per slate.
  double weight_cap = 20;  ///< The clipping threshold of importance weights.

  /// Calls `visit(option, field)` for each option.
  static void for_each_option(auto& self, auto&& visit) {
    visit(Option{"discount", "Discount factor of returns, per slate", 0, 1}, self.discount);
    visit(Option{"weight-cap", "Clipping threshold of importance weights in the policy gradient", 1, 1e6},
          self.weight_cap);
  }
};

/// The options of `update`. Any of the sources may be empty.
struct UpdateOptions {
  Source add;                ///< An item file with new items, or new titles and attributes.
  Source remove;             ///< An id file of items to remove.
  Source data;               ///< A log of new interactions.
  Source vectors;            ///< Item vectors, used to find the nearest neighbors of new items.
  Source log;                ///< A decision log.
  LogOptions log_options;    ///< How to read `log`.
  LearnOptions learning;     ///< How to learn from `log`.
  std::int64_t threads = 0;  ///< The maximum number of threads. 0 uses every core.
  bool force = false;        ///< Whether to override the checks that protect existing data.

  /// Calls `visit(option, field)` for each option.
  static void for_each_option(auto& self, auto&& visit) {
    visit(Option{"add", "Item file with new items, or with new titles and attributes"}, self.add);
    visit(Option{"remove", "File of item ids to remove"}, self.remove);
    visit(Option{"data", "Log of new interactions to train on"}, self.data);
    visit(Option{"vectors", "File of item vectors, by which new items are placed and scored"}, self.vectors);
    visit(Option{"log", "Decision log to train on: a server's state, or a table with propensities"},
          self.log);
    LogOptions::for_each_option(self.log_options, visit);
    LearnOptions::for_each_option(self.learning, visit);
    visit(kThreadsOption, self.threads);
    visit(kForceOption, self.force);
  }
};

/// The result of `update` and `learn`.
struct UpdateResult {
  Model model;                     ///< The updated model.
  std::uint64_t added = 0;         ///< The number of items added.
  std::uint64_t removed = 0;       ///< The number of items removed.
  std::uint64_t rows = 0;          ///< The number of user-item pairs with new feedback.
  std::vector<std::string> notes;  ///< Warnings.
  std::optional<LogCounts> log;    ///< The impression counts of the decision log, if one was given.
};

/// Returns an updated copy of `model`.
/// @throws InputError for invalid inputs, or if the model's preset does not support updates.
/// @throws Cancelled if `callbacks` stop it.
UpdateResult update(const Model& model, const UpdateOptions& options, const ReadOptions& reading = {},
                    const Callbacks& callbacks = {});

/// Returns a copy of `model` trained on the decisions in `log` that it has not been trained on.
/// @throws InputError if there is no such usable decision.
UpdateResult learn(const Model& model, const DecisionLog& log, const LearnOptions& options = {},
                   int threads = 0, const Callbacks& callbacks = {});

}  // namespace tpgr
