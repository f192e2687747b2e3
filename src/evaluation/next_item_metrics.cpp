#include <fmt/format.h>

#include <cmath>

#include "base/parallel.h"
#include "evaluation/next_item.h"

namespace tpgr {
namespace {

struct TargetGroupRule {
  std::string_view name;
  bool is_for_new_visitors = false;
  bool has_new_targets = false;
  bool has_repeat_targets = false;  ///< If true, the list may repeat items of the history.

  size_t count_targets(const NextItemCase& test_case) const {
    if (test_case.is_new_visitor != is_for_new_visitors) return 0;
    return (has_new_targets ? test_case.new_targets.size() : 0) +
           (has_repeat_targets ? test_case.repeat_targets.size() : 0);
  }
  size_t count_users(std::span<const NextItemCase> cases) const {
    return std::ranges::count_if(cases, [&](const auto& test_case) { return count_targets(test_case) > 0; });
  }
  bool is_target(const NextItemCase& test_case, ItemId item) const {
    return (has_new_targets && std::ranges::contains(test_case.new_targets, item)) ||
           (has_repeat_targets && std::ranges::contains(test_case.repeat_targets, item));
  }
};

std::vector<TargetGroupRule> select_group_rules(std::span<const NextItemCase> cases) {
  constexpr TargetGroupRule kRepeat{.name = "repeat", .has_repeat_targets = true};
  std::vector<TargetGroupRule> rules{{.name = "new", .has_new_targets = true}};
  if (kRepeat.count_users(cases) > 0)
    rules.insert(rules.end(),
                 {kRepeat, {.name = "any", .has_new_targets = true, .has_repeat_targets = true}});
  rules.push_back({.name = "visitor", .is_for_new_visitors = true, .has_new_targets = true});
  std::erase_if(rules, [&](const TargetGroupRule& rule) { return rule.count_users(cases) == 0; });
  return rules;
}

using ListScores = std::array<double, kMetricsPerTargetGroup>;

/// Returns NDCG, hit rate and reciprocal rank, or nullopt if the case has no target in the group.
std::optional<ListScores> score_list(std::span<const ScoredItem> list, const NextItemCase& test_case,
                                     const TargetGroupRule& rule, size_t k) {
  const size_t target_count = rule.count_targets(test_case);
  if (target_count == 0) return {};
  double dcg = 0;
  double ideal_dcg = 0;
  double reciprocal_rank = 0;
  for (size_t rank = 0; rank < std::min(k, target_count); ++rank) ideal_dcg += 1 / std::log2(rank + 2);
  for (size_t rank = 0; rank < list.size(); ++rank) {
    if (!rule.is_target(test_case, list[rank].item)) continue;
    dcg += 1 / std::log2(rank + 2);
    reciprocal_rank = std::max(reciprocal_rank, 1.0 / (rank + 1));
  }
  return ListScores{dcg / ideal_dcg, dcg > 0 ? 1.0 : 0.0, reciprocal_rank};
}

}  // namespace

std::vector<TargetGroup> find_target_groups(std::span<const NextItemCase> cases) {
  std::vector<TargetGroup> groups;
  for (const TargetGroupRule& rule : select_group_rules(cases))
    groups.push_back({std::string(rule.name), rule.count_users(cases)});
  return groups;
}

std::vector<TargetGroupMetrics> compute_next_item_metrics(const AgentFactory& make_agent,
                                                          std::span<const NextItemCase> cases, size_t k) {
  const std::vector<TargetGroupRule> rules = select_group_rules(cases);
  const bool has_repeats = std::ranges::any_of(rules, &TargetGroupRule::has_repeat_targets);
  std::vector scores(rules.size(), std::vector<std::optional<ListScores>>(cases.size()));
  parallel_blocks(cases.size(), 32, [&](size_t begin, size_t end) {
    const std::unique_ptr<Agent> agent = make_agent();
    std::vector<ScoredItem> list;
    std::vector<ScoredItem> list_with_repeats;
    for (size_t index = begin; index < end; ++index) {
      const NextItemCase& test_case = cases[index];
      agent->reset();
      for (const Event& event : test_case.history) agent->observe(event);
      agent->set_request_time(test_case.split_time);
      agent->select_items(k, list);
      if (has_repeats) agent->select_items_with_repeats(k, list_with_repeats);
      for (size_t group = 0; group < rules.size(); ++group) {
        const TargetGroupRule& rule = rules[group];
        scores[group][index] =
            score_list(rule.has_repeat_targets ? list_with_repeats : list, test_case, rule, k);
      }
    }
  });

  std::vector<TargetGroupMetrics> results;
  for (size_t group = 0; const TargetGroup& targets : find_target_groups(cases)) {
    TargetGroupMetrics result{
        targets, {{{fmt::format("ndcg@{}", k)}, {fmt::format("hr@{}", k)}, {fmt::format("mrr@{}", k)}}}};
    for (const std::optional<ListScores>& user_scores : scores[group++]) {
      for (size_t metric = 0; user_scores && metric < kMetricsPerTargetGroup; ++metric)
        result.metrics[metric].by_user.push_back((*user_scores)[metric]);
    }
    results.push_back(std::move(result));
  }
  return results;
}

std::vector<NextItemResult> compare_next_item_metrics(const AgentFactory& make_agent,
                                                      std::span<const NamedAgentFactory> baselines,
                                                      std::span<const NextItemCase> cases, size_t k) {
  const std::vector<TargetGroupMetrics> model_groups = compute_next_item_metrics(make_agent, cases, k);
  std::vector<NextItemResult> results;
  for (const auto& [targets, metrics] : model_groups) {
    NextItemResult& result = results.emplace_back(targets);
    for (const Metric& metric : metrics)
      result.metrics.push_back({metric.name, estimate_mean(metric.by_user)});
  }
  for (const NamedAgentFactory& baseline : baselines) {
    for (size_t group = 0;
         const auto& baseline_group : compute_next_item_metrics(baseline.make_agent, cases, k)) {
      for (size_t metric = 0;
           const Comparison& row : compare_metrics(model_groups[group].metrics, baseline_group.metrics))
        results[group].metrics[metric++].baselines.push_back({baseline.name, row.fixed_list, row.difference});
      ++group;
    }
  }
  return results;
}

}  // namespace tpgr
