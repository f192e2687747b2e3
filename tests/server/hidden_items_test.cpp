#include <ctime>
#include <future>
#include <set>

#include "large_catalog.h"
#include "service/filter_cache.h"
#include "store/record.h"
#include "support/replica.h"

namespace tpgr::testing {
namespace {

class HiddenItemFilters : public LargeCatalogTest {
 protected:
  std::set<std::string> list_eligible_items(const Filter* filter) const {
    std::set<std::string> items;
    for (const Recommendation& entry : model.session().recommend(2 * kItemCount, {filter}))
      items.emplace(entry.item);
    return items;
  }

  /// Returns the thread's CPU time for 50 requests with `rules`, each after one more hide.
  static double measure_cpu_seconds(Replica& replica, const FilterRules& rules, size_t first_item) {
    const auto get_cpu_seconds = [] {
      timespec time{};
      clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
      return time.tv_sec + 1e-9 * time.tv_nsec;
    };
    replica.send(&server::Service::recommend,
                 server::RecommendRequest{{.filter = rules}});  // Reads the hides.
    const double start = get_cpu_seconds();
    for (size_t item = first_item; item < first_item + 50; ++item) {
      replica.wait_for<server::WriteResponse>(
          [&](const auto& callback) { replica.service.set_hidden(get_item_id(item), true, callback); });
      replica.send(&server::Service::recommend, server::RecommendRequest{{.filter = rules}});
    }
    return get_cpu_seconds() - start;
  }

  const std::vector<FilterRules> rule_sets{
      {}, {.only = {{"g0-0", "g0-1", "g0-2", "g11-98", "g11-99"}}}, {.where = {"parity=p0"}}};
};

TEST_F(HiddenItemFilters, IncrementalUpdatesEqualAFilterBuiltFromScratch) {
  server::FilterCache cache(model);
  HiddenItems hidden;
  Random random(4);
  // 0 stands for a reload from the store, and 3000 is more than the retained changes.
  for (const int change_count : {1, 1, 30, 3000, 1, 0, 5, 900, 900, 900, 2}) {
    if (change_count == 0) hidden = {};
    for (int change = 0; change < change_count; ++change)
      hidden.apply_change({get_item_id(random.uniform_index(kItemCount)), random.uniform_index(2) == 0});
    for (FilterRules rules : rule_sets) {
      std::vector<std::string> notes;
      const Filter* const actual = cache.get_filter(rules, hidden, notes);
      rules.exclude.assign_range(hidden.get_items());
      const Filter expected = model.filter(rules);
      EXPECT_EQ(list_eligible_items(actual), list_eligible_items(&expected)) << change_count;
    }
  }
}

TEST_F(HiddenItemFilters, CpuTimeOfARequestDoesNotGrowWithTheHiddenSet) {
  Replica replica(*journal, models, 1 << 30);
  std::vector<double> baseline_seconds;
  baseline_seconds.reserve(rule_sets.size());
  for (size_t index = 0; index < rule_sets.size(); ++index)
    baseline_seconds.push_back(measure_cpu_seconds(replica, rule_sets[index], 50 * index));

  AppendRequest hides{std::string(kControlStream), 150};
  for (int index = 0; index < 100'000; ++index)
    hides.records.push_back(encode_hiding(fmt::format("other{}", index), true));
  std::promise<bool> is_committed;
  journal->append({hides}, [&](const auto& result) { is_committed.set_value(result && result->front()); });
  ASSERT_TRUE(is_committed.get_future().get());
  for (size_t index = 0; index < rule_sets.size(); ++index)
    EXPECT_LT(measure_cpu_seconds(replica, rule_sets[index], 150 + 50 * index), 5 * baseline_seconds[index]);
}

}  // namespace
}  // namespace tpgr::testing
