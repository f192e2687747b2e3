#include "experiment/method_runner.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "base/parallel.h"
#include "experiment/diagnostics.h"
#include "tpgr/error.h"

namespace tpgr {
namespace {

/// Returns nullopt if no user has a held-out positive.
std::optional<Metric> compute_ndcg(const AgentFactory& make_agent, const CsrMatrix& users,
                                   const ListMetricOptions& options) {
  const std::vector<Metric> metrics = compute_list_metrics(make_agent, users, options);
  return metrics.empty() ? std::nullopt : std::optional(metrics[1]);
}

/// Returns the metrics of a next-item or date split, each with its target group's name as a prefix.
std::vector<Metric> compute_time_split_metrics(const AgentFactory& make_agent, const TimeSplit& split,
                                               size_t k) {
  std::vector<Metric> metrics;
  for (TargetGroupMetrics& group : compute_next_item_metrics(make_agent, split.cases, k)) {
    for (Metric& metric : group.metrics)
      metrics.push_back({group.targets.name + '_' + metric.name, std::move(metric.by_user)});
  }
  return metrics;
}

/// Returns the NDCG that tuning maximizes, or nullopt if it maximizes the simulator's reward.
std::optional<Metric> compute_validation_ndcg(const Method& method, const AgentFactory& make_agent,
                                              const ExperimentData& experiment) {
  const ListMetricOptions& options = experiment.list_options;
  if (experiment.validation_split) {
    // Each target group is reported, so each has the same weight.
    Metric ndcg{fmt::format("mean ndcg@{}", options.k)};
    for (const auto& group :
         compute_next_item_metrics(make_agent, experiment.validation_split->cases, options.k))
      ndcg.by_user.push_back(compute_mean(group.metrics.front().by_user));
    return ndcg;
  }
  if (experiment.test_split || !method.is_tuned_by_ndcg) return {};
  return compute_ndcg(make_agent, experiment.validation, options);
}

std::vector<double> average_over_seeds(std::span<const RunResult> runs, size_t metric) {
  std::vector<double> means(runs.front().metrics[metric].by_user.size());
  for (const RunResult& run : runs)
    std::ranges::transform(means, run.metrics[metric].by_user, means.begin(), std::plus());
  for (double& value : means) value /= runs.size();
  return means;
}

/// All methods have the same metrics over the same users, because both depend only on the test data.
Figure summarize_metric(std::span<const RunResult> runs, std::span<const RunResult> reference,
                        size_t metric) {
  std::vector<double> values = average_over_seeds(runs, metric);
  Figure summary{.metric = runs.front().metrics[metric].name, .value = estimate_mean(values)};
  for (const RunResult& run : runs) summary.by_seed.push_back(compute_mean(run.metrics[metric].by_user));
  if (runs.size() > 1) summary.seed_spread = std::sqrt(compute_variance(summary.by_seed));
  if (!reference.empty()) {
    std::ranges::transform(values, average_over_seeds(reference, metric), values.begin(), std::minus());
    summary.difference = estimate_mean(values);
  }
  return summary;
}

AlphaResult summarize_alpha(double alpha, std::span<const RunResult> runs,
                            std::span<const RunResult> reference) {
  AlphaResult result{.alpha = alpha, .curve = runs.front().curve};
  for (const RunResult& run : runs) {
    result.seeds.push_back(run.seed);
    result.training_seconds += run.training_seconds / runs.size();
    result.decision_microseconds += run.decision_microseconds / runs.size();
  }
  for (size_t metric = 0; metric < runs.front().metrics.size(); ++metric)
    result.figures.push_back(summarize_metric(runs, reference, metric));
  return result;
}

}  // namespace

Standings make_result_table(std::span<const MethodRuns> methods, std::span<const double> alphas,
                            std::string_view reference) {
  const MethodRuns* reference_runs = nullptr;
  for (const MethodRuns& method : methods) {
    if (!method.by_alpha.empty() && (reference_runs == nullptr || method.name == reference))
      reference_runs = &method;
  }
  Standings table{.reference = reference_runs != nullptr ? reference_runs->name : ""};
  for (const MethodRuns& method : methods) {
    MethodResult result{method.name, method.skip_reason, method.tuning};
    for (size_t alpha = 0; alpha < method.by_alpha.size(); ++alpha) {
      std::span<const RunResult> paired;
      if (&method != reference_runs && alpha < reference_runs->by_alpha.size())
        paired = reference_runs->by_alpha[alpha];
      result.by_alpha.push_back(summarize_alpha(alphas[alpha], method.by_alpha[alpha], paired));
    }
    table.methods.push_back(std::move(result));
  }
  return table;
}

MethodRunner::MethodRunner(const ExperimentData& experiment, const Callbacks& callbacks)
    : experiment_(experiment),
      caller_callbacks_(callbacks),
      callbacks_{[this](const Progress& progress) { record_progress(progress); },
                 [this] {
                   return is_stopped_ = is_stopped_ ||
                                        (caller_callbacks_.should_stop && caller_callbacks_.should_stop());
                 }} {}

MethodRuns MethodRunner::run(const Method& method, size_t alpha_count, bool keep_tree) {
  MethodRuns runs{.name = method.name};
  try {
    run_with_threads(method.is_single_threaded ? 1 : 0,
                     [&] { run_all_seeds(method, alpha_count, keep_tree, runs); });
  } catch (const InputError& error) {
    runs.skip_reason = error.what();
  } catch (const std::bad_alloc&) {
    runs.skip_reason = "out of memory";
  } catch (const Cancelled&) {
    is_stopped_ = true;
    runs.skip_reason = "interrupted";
  }
  return runs;
}

void MethodRunner::run_all_seeds(const Method& method, size_t alpha_count, bool keep_tree, MethodRuns& runs) {
  const CompareOptions& options = experiment_.options;
  std::optional<TimedFit> current;
  if (!method.hyperparameter.grid.empty()) current = tune(method, runs.tuning);
  for (std::int64_t seed = options.seed; seed < options.seed + options.seeds; ++seed) {
    for (size_t alpha = 0; alpha < alpha_count; ++alpha) {
      const bool is_first_run = seed == options.seed && alpha == 0;
      if (!method.trains_in_simulator && !method.depends_on_seed && seed > options.seed) {
        RunResult copy = runs.by_alpha[alpha].front();
        copy.seed = seed;
        runs.by_alpha[alpha].push_back(std::move(copy));
        continue;
      }
      if (method.trains_in_simulator || alpha == 0) {
        // For a method that trains in the simulator, the best tuning run is reused as the first fit.
        if (!(is_first_run && method.trains_in_simulator && current)) {
          current.reset();
          current = fit(method, {experiment_, callbacks_, alpha, seed, runs.tuning.chosen});
        }
        measure_ndcg_and_latency(method, *current, alpha);
      }
      if (is_first_run && keep_tree && current->fitted.model) runs.tree = sample_tree(*current->fitted.model);

      RunResult result = current->result;
      if (!experiment_.test_split) {
        result.metrics.insert_range(
            result.metrics.begin(),
            compute_session_metrics(current->fitted.make_agent, experiment_.test, experiment_.rules[alpha]));
      }
      if (runs.by_alpha.size() == alpha) runs.by_alpha.emplace_back();
      runs.by_alpha[alpha].push_back(std::move(result));
    }
  }
}

MethodRunner::TimedFit MethodRunner::tune(const Method& method, Tuning& tuning) {
  tuning.setting = method.hyperparameter.name;
  const CsrMatrix& users = experiment_.validation;
  const EpisodeRules& rules = experiment_.rules[0];
  TimedFit best;
  double best_score = 0;
  for (const double value : method.hyperparameter.grid) {
    TimedFit candidate = fit(method, {experiment_, callbacks_, 0, experiment_.options.seed, value, true});
    const AgentFactory& make_agent = candidate.fitted.make_agent;
    const std::optional<Metric> ndcg = compute_validation_ndcg(method, make_agent, experiment_);
    const double score = ndcg ? compute_mean(ndcg->by_user) : compute_mean_reward(make_agent, users, rules);
    tuning.metric = ndcg ? ndcg->name : "reward";
    tuning.tries.push_back({value, score, candidate.result.training_seconds,
                            measure_decision_microseconds(make_agent, users, rules)});
    if (tuning.tries.size() > 1 && !(score > best_score)) continue;
    best_score = score;
    tuning.chosen = value;
    if (method.trains_in_simulator) best = std::move(candidate);
  }
  return best;
}

MethodRunner::TimedFit MethodRunner::fit(const Method& method, const FitRequest& request) {
  label_ = method.name;
  if (!method.hyperparameter.name.empty())
    label_ += fmt::format(", {} {}", method.hyperparameter.name, request.hyperparameter_value);
  if (request.alpha_index > 0)
    label_ += fmt::format(", alpha {}", experiment_.options.alpha[request.alpha_index]);
  if (experiment_.options.seeds > 1) label_ += fmt::format(", seed {}", request.seed);
  report_stage(request.is_tuning_run ? "tuning" : "fitting", callbacks_);
  curve_.clear();
  previous_stage_episodes_ = 0;
  stopwatch_ = {};
  FittedMethod fitted = method.fit(request);
  const double seconds = stopwatch_.elapsed_seconds();
  // An interrupted fit must not be reported as the method's result.
  if (is_stopped_) throw Cancelled();
  return {std::move(fitted), {.seed = request.seed, .training_seconds = seconds, .curve = std::move(curve_)}};
}

void MethodRunner::measure_ndcg_and_latency(const Method& method, TimedFit& fit, size_t alpha_index) {
  if (caller_callbacks_.progress) caller_callbacks_.progress({.stage = method.name + ": scoring"});
  const AgentFactory& make_agent = fit.fitted.make_agent;
  if (experiment_.test_split) {
    fit.result.metrics =
        compute_time_split_metrics(make_agent, *experiment_.test_split, experiment_.list_options.k);
  } else if (std::optional<Metric> ndcg =
                 compute_ndcg(make_agent, experiment_.test, experiment_.list_options)) {
    fit.result.metrics.push_back(std::move(*ndcg));
  }
  fit.result.decision_microseconds =
      measure_decision_microseconds(make_agent, experiment_.test, experiment_.rules[alpha_index]);
}

void MethodRunner::record_progress(Progress progress) {
  if (progress.stage != last_progress_.stage) previous_stage_episodes_ += last_progress_.episodes;
  last_progress_ = progress;
  if (progress.validation)
    curve_.push_back(
        {previous_stage_episodes_ + progress.episodes, stopwatch_.elapsed_seconds(), *progress.validation});
  progress.stage = label_ + ": " + progress.stage;
  if (caller_callbacks_.progress) caller_callbacks_.progress(progress);
}

}  // namespace tpgr
