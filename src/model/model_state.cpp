#include "model/model_state.h"

#include <fmt/format.h>

#include "evaluation/fixed_list.h"
#include "models/two_stage/two_stage_policy.h"
#include "policy/exploration.h"
#include "policy/filter_rules.h"
#include "tpgr/error.h"

namespace tpgr {

void ModelState::set_policy(std::shared_ptr<const TwoStagePolicy> two_stage_policy) {
  policy = updatable_policy = std::move(two_stage_policy);
}

const TwoStagePolicy& ModelState::get_updatable_policy() const {
  if (updatable_policy) return *updatable_policy;
  throw InputError(fmt::format("a model of {} cannot be updated; retrain it, or use the default preset",
                               format_option("preset", options.preset)));
}

std::vector<Recommendation> ModelState::recommend(const PolicySession& session, size_t k,
                                                  const ListOptions& list_options, Random random) const {
  // `session` already has `time` and `context`.
  const auto& [filter, repeats, explore, exclude, time, context] = list_options;
  if (filter != nullptr && filter->model_.get() != this)
    throw InputError("this filter was made by another model; make one with this model");
  std::optional<Eligibility> restricted = get_eligible_items(
      session, filter != nullptr ? filter->items_.get() : nullptr, repeats, !exclude.empty());
  for (const std::string& id : exclude) {
    if (const ItemId item = catalog.ids.find(id); item != kNone) restricted->exclude(item);
  }
  const Eligibility& eligible = restricted ? *restricted : session.unseen_items();

  k = std::min(k, catalog.size());
  std::vector<Recommendation> result;
  result.reserve(std::min<size_t>(k, 1024));
  const auto append_item = [&](ScoredItem scored, double probability) {
    require_finite_scores(std::isfinite(scored.score + probability));
    result.push_back({catalog.ids[scored.item], catalog.title(scored.item), scored.score, probability});
  };
  if (explore > 0) {
    for (const SampledItem& sampled : sample_slate(session, eligible, k, explore, random))
      append_item(sampled.scored, sampled.probability);
  } else {
    thread_local std::vector<ScoredItem> best;
    session.rank_items(eligible, k, best);
    for (const ScoredItem scored : best) append_item(scored, 1);
  }
  require_finite_scores(!result.empty() || k == 0 || eligible.is_empty());
  return result;
}

Evaluation ModelState::evaluate(const CsrMatrix& test_users, bool held_out,
                                const ListMetricOptions& metric_options) const {
  const auto compute_metrics = [&](const AgentFactory& agents) {
    std::vector<Metric> metrics = compute_session_metrics(
        agents, test_users, EpisodeRules::from_options(options.simulator, options.alpha, topics));
    metrics.append_range(compute_list_metrics(agents, test_users, metric_options));
    return metrics;
  };
  return {test_users.row_count(), held_out,
          compare_metrics(compute_metrics(policy->make_agent_factory()),
                          compute_metrics(make_fixed_list_factory(fixed_list)))};
}

void note_unknown_history_rows(size_t row_count, std::vector<std::string>& notes) {
  if (row_count == 0) return;
  notes.push_back(
      fmt::format("history rows skipped because their item is unknown to the model: {}", row_count));
}

}  // namespace tpgr
