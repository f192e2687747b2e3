#include "tpgr/compare.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

#include "base/parallel.h"
#include "experiment/diagnostics.h"
#include "experiment/method_runner.h"
#include "experiment/settings.h"
#include "tpgr/error.h"

namespace tpgr {
namespace {

constexpr size_t kMaxAlphas = 20;
constexpr std::int64_t kSweepEpisodes = 200'000;
constexpr std::int64_t kDefaultSweepDepth = 2;
constexpr std::int64_t kMaxSweepDepth = 4;
/// Depth 1 scores every item at every step. Above this size, it takes longer than the rest of a study.
constexpr size_t kMaxFlatItems = 12'000;

template <class Value>
void remove_duplicates(std::vector<Value>& values) {
  std::vector<Value> unique_values;
  for (const Value& value : values) {
    if (!std::ranges::contains(unique_values, value)) unique_values.push_back(value);
  }
  values = unique_values;
}

CompareOptions resolve_defaults(CompareOptions options) {
  if (options.sweeps.empty() && options.methods.empty() && !has_time_split(options))
    options.sweeps = {"depth", "tree"};
  if (options.sweeps.empty()) options.sweeps = {"none"};
  if (options.methods.empty()) options.methods = get_default_method_names(options);
  const bool has_one_alpha = options.simulator.kind == "tiring" || has_time_split(options);
  if (options.alpha.empty()) options.alpha = has_one_alpha ? std::vector{0.0} : std::vector{0.0, 0.1, 0.2};
  remove_duplicates(options.methods);
  remove_duplicates(options.alpha);
  remove_duplicates(options.sweeps);
  return options;
}

std::vector<Method> select_methods(const CompareOptions& options, const std::vector<CustomMethod>& custom) {
  const std::vector<Method> built_in = make_built_in_methods();
  std::vector<Method> methods;
  methods.reserve(options.methods.size() + custom.size());
  for (const std::string& name : options.methods)
    methods.push_back(*std::ranges::find(built_in, name, &Method::name));
  for (const CustomMethod& method : custom) methods.push_back(make_custom_method(method));
  return methods;
}

void add_caveats(const CompareOptions& options, std::vector<std::string>& notes) {
  if (options.simulator.kind == "tiring") {
    notes.emplace_back(
        "tpgr, tpgr-no-pg, ddpg-knn, ddpg-r and dqn-r observe each item's topic and learn from rewards when "
        "users leave; gaussian-told has the topic limit built in; the other methods do not observe topics");
  }
  if (options.effort < 1) {
    notes.push_back(
        fmt::format("at effort {}, methods that train in the simulator are undertrained, especially "
                    "in the tiring one; use {} to rank them",
                    options.effort, format_option("effort", "1")));
  }
}

MethodRuns run_variant(MethodRunner& runner, const std::string& name, std::int64_t depth,
                       const std::string& vectors = "rating", const std::string& split = "pca") {
  TrainOptions options = make_paper_options(kSweepEpisodes);
  options.depth = depth;
  options.tree_vectors = vectors;
  options.tree_split = split;
  return runner.run(make_tree_method(name, options), 1, false);
}

/// Trains variants of the paper's model, each with the same episode budget.
std::vector<Sweep> run_sweeps(const ExperimentData& experiment, MethodRunner& runner) {
  // Both sweeps contain the paper's configuration, depth 2 with PCA on ratings. It is trained once.
  std::optional<MethodRuns> default_variant;
  const auto run_default_variant = [&](const std::string& name) {
    if (!default_variant) default_variant = run_variant(runner, name, kDefaultSweepDepth);
    default_variant->name = name;
    return *default_variant;
  };
  const auto run_depth_variant = [&](std::int64_t depth) -> MethodRuns {
    const std::string name = fmt::format("depth {}", depth);
    if (depth == 1 && experiment.training.column_count > kMaxFlatItems)
      return {name, fmt::format("it scores every item at every step; the limit is {} items", kMaxFlatItems)};
    return depth == kDefaultSweepDepth ? run_default_variant(name) : run_variant(runner, name, depth);
  };
  const auto run_tree_variant = [&](const std::string& vectors, const std::string& split) {
    const std::string name = vectors + " + " + split;
    if (vectors == "rating" && split == "pca") return run_default_variant(name);
    return run_variant(runner, name, kDefaultSweepDepth, vectors, split);
  };

  const auto episodes = static_cast<std::uint64_t>(std::ceil(kSweepEpisodes * experiment.options.effort));
  std::vector<Sweep> sweeps;
  for (const std::string& name : experiment.options.sweeps) {
    if (name == "none" || runner.is_stopped()) continue;
    std::vector<MethodRuns> variants;
    if (name == "depth") {
      for (std::int64_t depth = 1; depth <= kMaxSweepDepth; ++depth)
        variants.push_back(run_depth_variant(depth));
    } else {
      for (const char* split : {"pca", "kmeans"}) {
        for (const char* vectors : {"rating", "mf", "vae"})
          variants.push_back(run_tree_variant(vectors, split));
      }
      variants.push_back(run_variant(runner, "random tree", kDefaultSweepDepth, "auto", "random"));
    }
    const MethodRuns& reference = name == "depth" ? variants[kDefaultSweepDepth - 1] : variants.back();
    sweeps.push_back({name, episodes, make_result_table(variants, experiment.options.alpha, reference.name)});
  }
  return sweeps;
}

void run_study(const Data& log, const Callbacks& callbacks, const std::vector<CustomMethod>& custom,
               Study& study) {
  const CompareOptions& options = study.options;
  const Dataset& data = log.dataset();
  const ExperimentData experiment(data, options, log.raw_events());
  study.checksum = compute_checksum(data.interactions);
  study.test_checksum = experiment.test_checksum;
  study.training_users = experiment.training_and_validation.row_count();
  study.validation_users = experiment.validation_split ? experiment.validation_split->cases.size()
                                                       : experiment.split.validation.size();
  study.test_users = experiment.test.row_count();
  study.steps = experiment.rules.front().max_steps;
  study.notes = experiment.notes;
  add_caveats(options, study.notes);
  if (experiment.test_split) {
    study.target_groups = find_target_groups(experiment.test_split->cases);
  } else {
    study.streaks = compute_streak_rows(data);
  }

  MethodRunner runner(experiment, callbacks);
  std::vector<MethodRuns> runs;
  for (const Method& method : select_methods(options, custom)) {
    runs.push_back(runner.run(method, options.alpha.size(), study.tree_method.empty()));
    if (!runs.back().tree) continue;
    study.tree_method = method.name;
    study.tree = std::move(*runs.back().tree);
  }
  study.standings = make_result_table(runs, options.alpha, "tpgr");
  if (runner.is_stopped() && study.standings.reference.empty()) throw Cancelled();
  if (study.standings.reference.empty()) {
    std::string message = "every method was skipped; fix the cause, or change " + format_option("methods");
    for (const MethodRuns& method : runs) message += fmt::format("; {}: {}", method.name, method.skip_reason);
    throw InputError(message);
  }
  study.sweeps = run_sweeps(experiment, runner);
  study.interrupted = runner.is_stopped();
  if (study.interrupted) study.notes.emplace_back("interrupted; only finished results are reported");
}

}  // namespace

void check_method_name(std::string_view name) {
  std::vector<std::string> names;
  for (const Method& method : make_built_in_methods()) names.push_back(method.name);
  if (std::ranges::contains(names, name)) return;
  throw InputError(fmt::format("unknown method {:?} in {}; choose from {}", name, format_option("methods"),
                               fmt::join(names, ",")));
}

void check_study(const CompareOptions& options, const std::vector<CustomMethod>& custom) {
  for_each_setting(options, [](const Option& option, const auto& value) { check_setting(option, value); });
  check_simulator_options(options.simulator);
  const auto rule =
      TimeSplitRule::from_options(options.split, options.split_date, options.reading.time_format);
  if (rule && !options.test.empty()) {
    throw InputError(
        fmt::format("{} takes its targets from the log itself; omit {}, and give both files as the log",
                    rule->format_option(), format_option("test")));
  }
  for (const std::string& name : options.methods) check_method_name(name);
  if (options.alpha.size() > kMaxAlphas)
    throw InputError(fmt::format("{} has more than {} values", format_option("alpha"), kMaxAlphas));
  if (options.sweeps.size() > 1 && std::ranges::contains(options.sweeps, "none"))
    throw InputError(format_option("sweeps") + " cannot combine \"none\" with other values");
  const std::vector<Method> built_in = make_built_in_methods();
  for (const CustomMethod& method : custom) {
    const std::string& name = method.name;
    if (name.empty() || method.policy == nullptr)
      throw InputError("a custom method needs a name and a policy");
    if (std::ranges::contains(built_in, name, &Method::name) ||
        std::ranges::count(custom, name, &CustomMethod::name) > 1)
      throw InputError(fmt::format("duplicate method name {:?}; rename the custom method", name));
  }
}

Study compare(const Data& data, const CompareOptions& options, const Callbacks& callbacks,
              const std::vector<CustomMethod>& custom) {
  check_study(options, custom);
  const Stopwatch stopwatch;
  const Data logged = data.logged_items_only();
  Study study{.options = resolve_defaults(options), .version = TPGR_VERSION, .data = logged.summary()};
  run_with_threads(options.threads, [&] { run_study(logged, callbacks, custom, study); });
  study.seconds = stopwatch.elapsed_seconds();
  return study;
}

}  // namespace tpgr
