// A common interface for tpgr's models, the baselines and the caller's custom policies.
#pragma once

#include <optional>

#include "evaluation/experiment_data.h"
#include "models/baselines/baseline.h"
#include "tpgr/compare.h"
#include "tpgr/model.h"

namespace tpgr {

struct FitRequest {
  const ExperimentData& experiment;
  const Callbacks& callbacks;  ///< Outlives the agents.
  size_t alpha_index = 0;
  std::int64_t seed = 0;
  double hyperparameter_value = 0;
  bool is_tuning_run = false;  ///< If true, the fit must exclude the validation users.
};

struct FittedMethod {
  AgentFactory make_agent;
  std::optional<Model> model;
};

struct Method {
  std::string name;
  /// Throws InputError if the method cannot fit the data.
  std::function<FittedMethod(const FitRequest&)> fit;
  bool trains_in_simulator = false;  ///< If true, the fit depends on alpha.
  bool depends_on_seed = true;
  bool is_tuned_by_ndcg = false;
  bool is_single_threaded = false;
  Hyperparameter hyperparameter;
};

std::vector<Method> make_built_in_methods();
TrainOptions make_paper_options(std::int64_t episodes);
/// The experiment overrides the seed, alpha and simulator of `variant`, and scales its training budgets.
Method make_tree_method(std::string name, const TrainOptions& variant);
Method make_custom_method(const CustomMethod& custom);

/// Returns the methods that run when CompareOptions::methods is empty.
std::vector<std::string> get_default_method_names(const CompareOptions& options);

}  // namespace tpgr
