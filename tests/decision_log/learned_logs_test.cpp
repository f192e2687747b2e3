#include "decision_log/learned_logs.h"

#include <gtest/gtest.h>

#include <ranges>

#include "base/random.h"

namespace tpgr {
namespace {

/// Returns a log of about one decision per second without feedback, as read at time `now`.
DecisionTable make_service_log(std::uint64_t service, double now, double wait) {
  DecisionTable log{.wait = wait};
  log.impressions.push_back({log.items.intern("a"), kNoValue, 0.5});
  Random random(service);
  for (double made_at = 0; (made_at += 2 * random.uniform()) < now;) {
    log.decisions.push_back({.impression_count = 1,
                             .finalized_at = made_at + wait > now ? HUGE_VAL : made_at + wait,
                             .finalized_at_without_timeout = HUGE_VAL,
                             .made_at = made_at});
  }
  return log;
}

size_t count_learned(const LearnedLogs& learned, const DecisionTable& log) {
  const LearnedLogs selected = learned.select_for_log(log);
  return std::ranges::count_if(log.decisions,
                               [&](const auto& decision) { return selected.contains(log, decision); });
}

TEST(LearnedLogs, MatchTheirOwnDecisionsForAnyWaitButNotAnotherService) {
  for (std::uint64_t service = 0; service < 20; ++service) {
    const DecisionTable first = make_service_log(service, 500, 50);
    const size_t finalized_count = std::ranges::count(first.decisions, false, &LoggedDecision::is_pending);
    LearnedLogs learned;
    learned.add(first);
    for (const double wait : {1, 50, 300})
      EXPECT_EQ(count_learned(learned, make_service_log(service, 1000, wait)), finalized_count);
    EXPECT_EQ(count_learned(learned, make_service_log(service + 100, 1000, 50)), 0);

    learned.add(make_service_log(service, 600, 50));
    EXPECT_EQ(learned.spans.size(), 1);
  }
}

// The removed decision is rarely in the sketch, and the next one precedes the first finalization.
TEST(LearnedLogs, CannotRetrainOnceTheFirstDecisionHasExpired) {
  for (std::uint64_t service = 0; service < 20; ++service) {
    LearnedLogs learned;
    learned.add(make_service_log(service, 500, 50));
    DecisionTable log = make_service_log(service, 600, 50);
    learned.add(log);
    EXPECT_TRUE(learned.can_retrain_from(log)) << service;

    DecisionTable expired = log;
    expired.decisions = {};
    for (const LoggedDecision& decision : log.decisions | std::views::drop(1))
      expired.decisions.push_back(decision);
    EXPECT_FALSE(learned.can_retrain_from(expired)) << service;
  }
}

// A table without decisions in a span's time range has the digest 1, which shares its storage with `wait`.
TEST(LearnedLogs, ServiceSpanNeverMatchesATableDigest) {
  DecisionTable table = make_service_log(1, 10, 0);
  table.table_hash = 7;
  for (LoggedDecision& decision : table.decisions) decision.made_at += 1000;
  for (const double wait : {1, 50}) {
    const DecisionTable service_log = make_service_log(0, 500, wait);
    LearnedLogs learned;
    learned.add(service_log);
    EXPECT_TRUE(learned.can_retrain_from(service_log)) << wait;
    EXPECT_FALSE(learned.can_retrain_from(table)) << wait;
    EXPECT_EQ(count_learned(learned, table), 0) << wait;
  }

  LearnedLogs learned;
  learned.add(table);
  table.table_hash = 9;  // Only the digest can match now.
  EXPECT_TRUE(learned.can_retrain_from(table));
  EXPECT_FALSE(learned.can_retrain_from(make_service_log(0, 500, 1)));
}

}  // namespace
}  // namespace tpgr
