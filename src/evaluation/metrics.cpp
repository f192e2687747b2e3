#include "evaluation/metrics.h"

#include <fmt/format.h>

#include <cmath>

#include "base/parallel.h"
#include "evaluation/history_split.h"
#include "nn/training_loop.h"

namespace tpgr {
namespace {

constexpr float kHistoryFraction = 0.8F;

struct ListResult {
  std::vector<ScoredItem> list;  // Empty if the user has no held-out positive.
  double recall = 0;
  double ndcg = 0;
};

/// Seeds from the user's items, so that the split does not depend on the order of users.
Random make_user_random(std::span<const SparseEntry> row) {
  Random random(0);
  for (const SparseEntry entry : row) random = random.fork({entry.index});
  return random;
}

ListResult evaluate_list(Agent& agent, const HistorySplit& split, size_t k) {
  ListResult result;
  const size_t positive_count = split.count_held_out_positives();
  if (positive_count == 0) return result;
  agent.reset();
  for (const SparseEntry entry : split.history) agent.observe({entry.index, entry.reward});
  agent.select_items(k, result.list);

  thread_local SimulatedUser user;
  user.set_interactions(split.held_out);
  double ideal_dcg = 0;
  for (size_t rank = 0; rank < result.list.size(); ++rank) {
    const double discount = 1 / std::log2(rank + 2);
    if (rank < positive_count) ideal_dcg += discount;
    if (user.get_feedback(result.list[rank].item).reward > 0) {
      result.recall += 1.0 / positive_count;
      result.ndcg += discount;
    }
  }
  result.ndcg /= ideal_dcg;
  return result;
}

constexpr size_t kTimedUserCount = 64;
/// The fastest replay is reported, because other load on the machine can only add time.
constexpr size_t kMaxReplays = 5;
constexpr double kTimeBudgetSeconds = 0.2;

using RecordedSessions = std::vector<std::vector<Event>>;

/// Runs `episode` from its start until it ends or the catalog is exhausted. `slate` is a scratch buffer.
void run_episode(Agent& agent, Episode& episode, size_t slate_size, std::vector<ScoredItem>& slate,
                 const auto& on_event) {
  agent.reset();
  for (episode.reset(); !episode.is_done();) {
    agent.select_items(slate_size, slate);
    if (slate.empty()) break;
    for (const ScoredItem scored : slate) {
      if (episode.is_done()) break;
      const Event event = episode.step(scored.item).event;
      on_event(event);
      agent.observe(event);
    }
  }
}

double measure_seconds_per_decision(Agent& agent, const RecordedSessions& sessions, size_t slate_size) {
  std::vector<ScoredItem> slate;
  size_t decision_count = 0;
  const Stopwatch stopwatch;
  for (const std::vector<Event>& events : sessions) {
    agent.reset();
    for (size_t step = 0; step < events.size(); ++step) {
      if (step % slate_size == 0) agent.select_items(slate_size, slate);
      agent.observe(events[step]);
    }
    decision_count += ceil_div(events.size(), slate_size);
  }
  return stopwatch.elapsed_seconds() / std::max<size_t>(decision_count, 1);
}

}  // namespace

std::vector<Metric> compute_session_metrics(const AgentFactory& make_agent, const CsrMatrix& users,
                                            const EpisodeRules& rules) {
  std::vector<double> reward(users.row_count());
  std::vector<double> precision(users.row_count());
  std::vector<double> recall(users.row_count());
  std::vector<double> f1(users.row_count());
  parallel_blocks(users.row_count(), 32, [&](size_t begin, size_t end) {
    const std::unique_ptr<Agent> agent = make_agent();
    SimulatedUser simulated_user;
    Episode episode(rules, simulated_user);
    std::vector<ScoredItem> slate;
    for (size_t user = begin; user < end; ++user) {
      simulated_user.set_interactions(users.row(user));
      run_episode(*agent, episode, rules.slate_size, slate, [](const Event&) {});
      const FeedbackCounts& counts = episode.feedback_counts();
      const double step_count = std::max<size_t>(episode.step_count(), 1);
      const double positive_count =
          std::ranges::count_if(users.row(user), [](SparseEntry entry) { return entry.reward > 0; });
      reward[user] = episode.score();
      precision[user] = counts.positive_count / step_count;
      recall[user] = counts.positive_count / std::max(positive_count, 1.0);
      f1[user] = 2 * counts.positive_count / (step_count + positive_count);
    }
  });
  return {{"reward", reward}, {"precision", precision}, {"recall", recall}, {"f1", f1}};
}

std::vector<Metric> compute_list_metrics(const AgentFactory& make_agent, const CsrMatrix& users,
                                         const ListMetricOptions& options) {
  std::vector<ListResult> results(users.row_count());
  parallel_blocks(users.row_count(), 32, [&](size_t begin, size_t end) {
    const std::unique_ptr<Agent> agent = make_agent();
    HistorySplit split;
    for (size_t user = begin; user < end; ++user) {
      if (options.by_time) {
        split.split_by_time(users.row(user), kHistoryFraction);
      } else {
        Random random = make_user_random(users.row(user));
        split.split_randomly(users.row(user), kHistoryFraction, random);
      }
      results[user] = evaluate_list(*agent, split, options.k);
    }
  });

  Metric recall{fmt::format("recall@{}", options.k)};
  Metric ndcg{fmt::format("ndcg@{}", options.k)};
  IndexMap recommended_items;
  for (const ListResult& result : results) {
    if (result.list.empty()) continue;
    recall.by_user.push_back(result.recall);
    ndcg.by_user.push_back(result.ndcg);
    for (const ScoredItem scored : result.list) recommended_items.insert(scored.item);
  }
  if (recommended_items.size() == 0) return {};
  return {recall,
          ndcg,
          {fmt::format("coverage@{}", options.k),
           {static_cast<double>(recommended_items.size()) / users.column_count}}};
}

double measure_decision_microseconds(const AgentFactory& make_agent, const CsrMatrix& users,
                                     const EpisodeRules& rules) {
  double min_seconds = HUGE_VAL;
  run_with_threads(1, [&] {
    const std::unique_ptr<Agent> agent = make_agent();
    SimulatedUser simulated_user;
    Episode episode(rules, simulated_user);
    std::vector<ScoredItem> slate;
    RecordedSessions sessions(std::min(users.row_count(), kTimedUserCount));
    for (size_t user = 0; user < sessions.size(); ++user) {
      simulated_user.set_interactions(users.row(user));
      run_episode(*agent, episode, rules.slate_size, slate,
                  [&](const Event& event) { sessions[user].push_back(event); });
    }
    const Stopwatch stopwatch;
    for (size_t replay = 0; replay < kMaxReplays && stopwatch.elapsed_seconds() < kTimeBudgetSeconds;
         ++replay)
      min_seconds = std::min(min_seconds, measure_seconds_per_decision(*agent, sessions, rules.slate_size));
  });
  return 1e6 * min_seconds;
}

}  // namespace tpgr
