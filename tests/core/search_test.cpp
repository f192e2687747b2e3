#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>

#include <set>

#include "kernels/kernels.h"
#include "support/samples.h"

namespace tpgr::testing {
namespace {

/// Makes `agent` observe `count` distinct items, and returns them.
std::set<ItemId> observe_random_items(Agent& agent, size_t item_count, size_t count, Random random) {
  std::set<ItemId> shown;
  while (shown.size() < count) {
    const auto item = static_cast<ItemId>(random.uniform_index(item_count));
    if (shown.insert(item).second) agent.observe({item, random.uniform_signed()});
  }
  return shown;
}

RC_GTEST_PROP(SearchRange, PathProbabilitiesSumToOneWithAndWithoutExclusions, (std::uint64_t seed)) {
  const auto item_count = *rc::gen::inRange<size_t>(1, 150);
  const PaperPolicy policy =
      make_random_paper_policy(item_count, *rc::gen::inRange<size_t>(1, 5), Random(seed));
  for (const size_t count : {size_t{0}, Random(seed).uniform_index(item_count)}) {
    PaperSession session(policy);
    const std::set<ItemId> shown = observe_random_items(session, item_count, count, Random(seed));
    double total = 0;
    for (ItemId item = 0; item < item_count; ++item) {
      const double probability = compute_path_probability(session, session.unseen_items(), item);
      RC_ASSERT((probability == 0) == shown.contains(item));
      total += probability;
    }
    RC_ASSERT(std::abs(total - 1) < 1e-5);
  }
}

TEST(SearchRange, SampledFrequenciesMatchPathProbabilities) {
  constexpr size_t kItems = 50;
  constexpr double kDraws = 40'000;
  const PaperPolicy policy = make_random_paper_policy(kItems, 3, Random(1));
  for (const size_t count : {0, 35}) {
    PaperSession session(policy);
    observe_random_items(session, kItems, count, Random(2));
    Random random(3);
    std::vector<SlotId> path(3);
    std::vector<double> drawn(kItems);
    for (int draw = 0; draw < kDraws; ++draw)
      ++drawn[sample_path(session, session.unseen_items(), random, path)];
    for (ItemId item = 0; item < kItems; ++item) {
      const double expected = kDraws * compute_path_probability(session, session.unseen_items(), item);
      EXPECT_NEAR(drawn[item], expected, 4.5 * std::sqrt(expected)) << item;
    }
  }
}

RC_GTEST_PROP(SearchRange, AnyBeamReturnsKItemsAndAFullBeamIsExact, (std::uint64_t seed)) {
  const auto item_count = *rc::gen::inRange<size_t>(1, 150);
  const auto k = *rc::gen::inRange<size_t>(1, 160);
  const PaperPolicy policy =
      make_random_paper_policy(item_count, *rc::gen::inRange<size_t>(1, 5), Random(seed));
  PaperSession session(policy);
  const std::set<ItemId> shown =
      observe_random_items(session, item_count, Random(seed).uniform_index(item_count + 1), Random(seed));

  std::vector<ScoredSlot> results;
  for (const size_t width : {size_t{1}, 3 * item_count}) {
    beam_search(session, session.unseen_items(), width, k, results, width == 1 ? 0.1F : HUGE_VALF);
    RC_ASSERT(results.size() == std::min(k, item_count - shown.size()));
    std::set<ItemId> taken = shown;
    for (const auto [slot, score] : results) {
      const ItemId item = policy.tree().child(slot);
      RC_ASSERT(taken.insert(item).second);
      RC_ASSERT(std::abs(score - std::log(compute_path_probability(session, session.unseen_items(), item))) <
                1e-3);
    }
  }
  sort_top_k(results, k);
  for (ItemId item = 0; item < item_count && !results.empty(); ++item) {
    const bool listed = std::ranges::contains(results, policy.tree().item_slot(item), &ScoredSlot::slot);
    RC_ASSERT(listed || compute_path_probability(session, session.unseen_items(), item) <=
                            1.001 * std::exp(results.back().score));
  }
}

RC_GTEST_PROP(SearchRange, SortTopKEqualsAFullSortDespiteTiesAndMasks, (std::uint64_t seed)) {
  Random random(seed);
  const size_t distinct_score_count = 1 + random.uniform_index(300);
  std::vector<ScoredSlot> slots(random.uniform_index(400));
  for (size_t index = 0; index < slots.size(); ++index) {
    const float score = random.uniform_index(distinct_score_count);
    slots[index] = {static_cast<SlotId>(slots.size() - index), score == 0 ? kernels::kMaskedLogit : score};
  }
  const size_t k = random.uniform_index(60);
  std::vector<ScoredSlot> expected = slots;
  std::ranges::sort(expected, {}, [](ScoredSlot entry) { return std::pair(-entry.score, entry.slot); });
  expected.resize(std::min(k, expected.size()));
  sort_top_k(slots, k);
  RC_ASSERT(std::ranges::equal(slots, expected, {}, &ScoredSlot::slot, &ScoredSlot::slot));
}

TEST(SearchRange, BeamWidthOneIsGreedy) {
  const PaperPolicy policy = make_random_paper_policy(512, 3, Random(4));
  PaperSession session(policy);
  std::uint32_t current = kRoot;
  std::vector<float> logits(8);
  for (int level = 0; level < 3; ++level) {
    session.compute_logits(current, logits);
    current = policy.tree().children(current)[std::ranges::max_element(logits) - logits.begin()];
  }
  std::vector<ScoredItem> best;
  session.select_items(1, best);
  EXPECT_EQ(best.at(0).item, current);
}

}  // namespace
}  // namespace tpgr::testing
