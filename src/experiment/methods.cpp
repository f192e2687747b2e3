#include "experiment/methods.h"

#include <fmt/format.h>

#include <cmath>
#include <ranges>

#include "base/index_map.h"
#include "experiment/settings.h"
#include "model/model_state.h"
#include "model/presets.h"
#include "model/train_model.h"
#include "tpgr/error.h"

namespace tpgr {
namespace {

constexpr std::int64_t kPaperEpisodes = 800'000;
constexpr std::string_view kWithoutPolicyGradient = "tpgr-no-pg";
constexpr std::string_view kTopicConstrainedGaussian = "gaussian-told";

FittedMethod fit_tree_model(TrainOptions options, const FitRequest& request) {
  const ExperimentData& experiment = request.experiment;
  options.seed = request.seed;
  options.alpha = experiment.options.alpha[request.alpha_index];
  options.simulator = experiment.options.simulator;
  options.forget_rows = true;
  // An explicit episode budget is scaled here, because the length of the next stage is derived from it.
  const bool has_episode_budget = options.episodes > 0;
  options.episodes = std::ceil(options.episodes * experiment.options.effort);
  Checkpoint no_checkpoint;
  const CustomTree no_custom_tree;
  const Model model = train_model({.data = experiment.data,
                                   .topics = experiment.topics,
                                   .split = experiment.split,
                                   .options = options,
                                   .callbacks = request.callbacks,
                                   .checkpoint = no_checkpoint,
                                   .random = Random(request.seed).fork({1}),
                                   .custom_tree = &no_custom_tree,
                                   .events = experiment.get_training_events(false),
                                   .iteration_scale = has_episode_budget ? 1 : experiment.options.effort})
                          .model;
  return {[model] { return model.state().policy->start_session(); }, model};
}

FittedMethod fit_baseline(const Baseline& baseline, const FitRequest& request) {
  const ExperimentData& experiment = request.experiment;
  const bool needs_validation = request.is_tuning_run || baseline.trains_in_simulator;
  const auto job = std::make_shared<BaselineJob>(
      needs_validation ? experiment.training : experiment.training_and_validation, experiment.validation,
      experiment.rules[request.alpha_index], request.callbacks, Random(request.seed),
      experiment.options.effort, experiment.get_training_events(needs_validation),
      needs_validation && !experiment.validation_split ? experiment.split.training
                                                       : experiment.split.get_non_holdout_users());
  if (const std::string reason = baseline.check_feasibility(*job); !reason.empty()) throw InputError(reason);
  return {[job, make_agent = baseline.fit(*job, request.hyperparameter_value)] { return make_agent(); }};
}

Method make_baseline_method(const Baseline& baseline) {
  return {.name = std::string(baseline.name),
          .fit = [baseline](const FitRequest& request) { return fit_baseline(baseline, request); },
          .trains_in_simulator = baseline.trains_in_simulator,
          .depends_on_seed = baseline.depends_on_seed,
          .is_tuned_by_ndcg = baseline.is_tuned_by_ndcg,
          .hyperparameter = baseline.hyperparameter};
}

/// Rejects repeated items and short lists, which would inflate a custom policy's metrics.
class ValidatingAgent final : public Agent {
 public:
  ValidatingAgent(CustomPolicy& policy, size_t item_count, const Callbacks& callbacks)
      : policy_(policy), item_count_(item_count), callbacks_(callbacks) {}

  void reset() override {
    if (callbacks_.should_stop()) throw Cancelled();
    seen_.clear();
    policy_.reset();
  }

  void observe(const Event& event) override {
    seen_.insert(event.item);
    policy_.observe(event.item, event.reward);
  }

  void select_items(size_t k, std::vector<ScoredItem>& best) override {
    best.clear();
    k = std::min(k, item_count_ - seen_.size());
    if (k == 0) return;
    const std::vector<ItemId> chosen = policy_.choose(k);
    if (chosen.size() != k)
      throw InputError(fmt::format("choose returned {} items for k = {}", chosen.size(), k));
    slate_.clear();
    for (const ItemId item : chosen) {
      if (item >= item_count_)
        throw InputError(fmt::format("choose returned item {}; the maximum is {}", item, item_count_ - 1));
      if (seen_.find(item) != kNone || slate_.find(item) != kNone)
        throw InputError(fmt::format("choose returned item {} twice for one user", item));
      slate_.insert(item);
      best.push_back({item, -static_cast<float>(best.size())});
    }
  }

 private:
  CustomPolicy& policy_;
  size_t item_count_;
  const Callbacks& callbacks_;
  IndexMap seen_;
  IndexMap slate_;
};

TrainingRows make_training_rows(const ExperimentData& experiment) {
  TrainingRows rows{.integer_ids = experiment.data.catalog.has_integer_ids()};
  for (ItemId item = 0; item < experiment.data.catalog.size(); ++item)
    rows.item_ids.emplace_back(experiment.data.catalog.ids[item]);
  for (UserId user = 0; user < experiment.training_and_validation.row_count(); ++user) {
    for (const auto [item, reward] : experiment.training_and_validation.row(user)) {
      rows.users.push_back(user);
      rows.items.push_back(item);
      rows.rewards.push_back(reward);
    }
  }
  return rows;
}

/// Returns the methods of a study of held-out users, in the order in which it runs them.
std::vector<Method> make_simulator_methods() {
  std::vector<Method> methods{
      make_tree_method("tpgr", {}),
      make_tree_method(std::string(kWithoutPolicyGradient), {.without = "policy-gradient"}),
      make_tree_method("tpgr-paper", make_paper_options(kPaperEpisodes))};
  for (const auto& baselines : {make_classic_baselines(), make_neural_baselines()}) {
    for (const Baseline& baseline : baselines) methods.push_back(make_baseline_method(baseline));
  }
  return methods;
}

/// Returns a method for each component that TrainOptions::without can disable.
std::vector<Method> make_ablation_methods() {
  const TrainOptions defaults;
  std::vector<Method> methods;
  TrainOptions::for_each_option(defaults, [&](const Option& option, const auto& /*value*/) {
    if (option.name != "without") return;
    for (const auto choice : std::views::split(option.choices, '|')) {
      const std::string component(std::from_range, choice);
      if (component != defaults.without)
        methods.push_back(make_tree_method("tpgr-without-" + component, {.without = component}));
    }
  });
  return methods;
}

}  // namespace

TrainOptions make_paper_options(std::int64_t episodes) {
  TrainOptions options;
  options.preset = kPaperPreset;
  options.episodes = episodes;
  return options;
}

Method make_tree_method(std::string name, const TrainOptions& variant) {
  return {.name = std::move(name),
          .fit = [variant](const FitRequest& request) { return fit_tree_model(variant, request); },
          .trains_in_simulator = true};
}

std::vector<Method> make_built_in_methods() {
  std::vector<Method> methods = make_simulator_methods();
  for (const Baseline& baseline : make_next_item_baselines())
    methods.push_back(make_baseline_method(baseline));
  methods.append_range(make_ablation_methods());
  return methods;
}

std::vector<std::string> get_default_method_names(const CompareOptions& options) {
  std::vector<std::string> names;
  if (has_time_split(options)) {
    names.emplace_back("tpgr");
    for (const Baseline& baseline : make_next_item_baselines()) names.emplace_back(baseline.name);
    return names;
  }
  for (const Method& method : make_simulator_methods()) {
    const bool needs_churn =
        method.name == kWithoutPolicyGradient || method.name == kTopicConstrainedGaussian;
    if (!needs_churn || options.simulator.kind == "tiring") names.push_back(method.name);
  }
  return names;
}

Method make_custom_method(const CustomMethod& custom) {
  const auto fit = [policy = custom.policy](const FitRequest& request) -> FittedMethod {
    policy->fit(make_training_rows(request.experiment), request.seed);
    return {[policy, request] {
      return std::make_unique<ValidatingAgent>(*policy, request.experiment.data.catalog.size(),
                                               request.callbacks);
    }};
  };
  return {.name = custom.name, .fit = fit, .is_single_threaded = true};
}

}  // namespace tpgr
