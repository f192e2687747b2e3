// Filters, requests and catalog updates, through the public API.
#include <map>
#include <set>

#include "base/memory.h"
#include "model/model_state.h"
#include "models/two_stage/training/index_builder.h"
#include "models/two_stage/two_stage_policy.h"
#include "support/planted.h"
#include "support/samples.h"
#include "support/temporary_directory.h"
#include "tpgr/tpgr.h"

namespace tpgr::testing {
namespace {

using ::testing::Contains;
using ::testing::Each;
using ::testing::HasSubstr;
using ::testing::Not;
using ::testing::StartsWith;
using ::testing::UnorderedElementsAre;
using Ids = std::vector<std::string>;

/// Ten groups of twelve items, which have their group and their parity as attributes.
class Catalogs : public ::testing::Test {
 protected:
  Model train_test_model(bool forget_rows = false) const {
    std::string items = "id,title,group,parity\n";
    for (int item = 0; item < 120; ++item)
      items += fmt::format("g{0}-{1},Title {1},{0},{2}\n", item / 12, item % 12, item % 2);
    const Data data = Data::read(directory.write("log.csv", make_planted_log(200, 10, 12)), {},
                                 directory.write("items.csv", items));
    return train(data, {.simulator = {.steps = 4},
                        .forget_rows = forget_rows,
                        .beam = 4,
                        .rounds = 10,
                        .episodes = 1})
        .model;
  }

  static Ids recommend_ids(const Model& model, const Ids& liked, size_t k,
                           const ListOptions& list_options = {}) {
    Session session = model.session(1);
    for (const std::string& item : liked) session.feedback(item, 5);
    Ids items;
    for (const Recommendation& entry : session.recommend(k, list_options)) items.emplace_back(entry.item);
    return items;
  }

  TemporaryDirectory directory;
  Model model = train_test_model();
};

TEST_F(Catalogs, FilterRulesIntersectAndReportEmptyResult) {
  const Filter filter = model.filter({.exclude = {"g3-3", "absent"}, .where = {"group=3|4", "parity=1"}});
  EXPECT_EQ(filter.eligible_items(), 11U);
  EXPECT_THAT(filter.notes(), Contains(HasSubstr("absent")));
  EXPECT_THAT(recommend_ids(model, {"g3-1"}, 4, {.filter = &filter}),
              UnorderedElementsAre("g3-5", "g3-7", "g3-9", "g3-11"));
  EXPECT_EQ(recommend_ids(model, {"g3-1"}, 50, {.filter = &filter, .explore = 1}).size(), 10U);
  EXPECT_EQ(recommend_ids(model, {"g3-1"}, 50, {.filter = &filter, .repeats = true}).size(), 11U);
  EXPECT_THAT(recommend_ids(model, {"g3-1"}, 12, {.repeats = true}), Contains("g3-1"));

  const Filter empty_filter = model.filter({.only = Ids{"g1-1"}, .where = {"group=2"}});
  EXPECT_TRUE(recommend_ids(model, {}, 5, {.filter = &empty_filter}).empty());
  EXPECT_THAT(empty_filter.notes(),
              Contains(HasSubstr("no item is eligible: the filter's `where` rule group=2")));
  EXPECT_THAT([&] { model.filter({.where = {"colour=red"}}); }, ThrowsInputError("group, parity"));
  EXPECT_THAT([&] { recommend_ids(train_test_model(), {}, 1, {.filter = &filter}); },
              ThrowsInputError("another model"));
}
TEST_F(Catalogs, RequestEqualsFeedbackAndCompiledFilter) {
  const auto get_ids = [](const std::vector<Recommendation>& list) {
    Ids ids;
    for (const Recommendation& entry : list) ids.emplace_back(entry.item);
    return ids;
  };
  Request request{.k = 4,
                  .history = std::vector<ItemFeedback>{{"g3-1", 5}, {"absent", 5}},
                  .filter = {.exclude = {"g3-3"}, .where = {"parity=1"}}};
  const Filter filter = model.filter(request.filter);
  Session session = model.session();
  session.feedback("g8-1", 5);
  EXPECT_EQ(get_ids(session.recommend(request)), recommend_ids(model, {"g3-1"}, 4, {.filter = &filter}));
  EXPECT_EQ(session.get_history().size(), 1U);

  request.k = 50;
  request.history.reset();
  const Filter group = model.filter({.where = {"group=3"}});
  EXPECT_THAT(get_ids(session.recommend(request, &group)),
              UnorderedElementsAre("g3-5", "g3-7", "g3-9", "g3-11"));
  request.repeats = true;
  EXPECT_THAT(get_ids(session.recommend(request, &group)), Contains("g3-1"));
  request.history = std::vector<ItemFeedback>{{"g3-1", NAN}};
  EXPECT_THROW(session.recommend(request), InputError);
}

TEST(Filters, ReturnAllEligibleItemsAtAnySelectivity) {
  constexpr size_t kItems = 100'000;
  Random random(1);
  const TwoStagePolicy policy(
      build_index(make_random_interactions(5, kItems, 0.002F, random), {}, {}, {}, {}, random),
      RankingStage::make_untrained({}, random), {});
  const auto session = policy.start_session();
  for (const size_t count : {1, 7, 30, 1000}) {
    std::set<ItemId> kept;
    while (kept.size() < count) kept.insert(random.uniform_index(kItems));
    ItemFilter filter(policy.tree());
    filter.intersect(std::vector(kept.begin(), kept.end()));
    std::vector<ScoredItem> best;
    session->rank_items(Eligibility(filter), 20, best);
    EXPECT_EQ(best.size(), std::min<size_t>(count, 20));
    for (const ScoredItem scored : best) EXPECT_EQ(kept.erase(scored.item), 1U);
  }
}

TEST_F(Catalogs, EditPreservesRowsAndFactorsOfOtherItems) {
  const UpdateResult result =
      update(model, {.add = directory.write("add.csv", "id,title,group\nfresh,Fresh,7\n"),
                     .remove = directory.write("remove.txt", "g0-0\ng0-0\nabsent\n")});
  EXPECT_EQ(result.added, 1U);
  EXPECT_EQ(result.removed, 1U);
  result.model.save(directory / "new.tpgr");
  const Model edited = Model::load(directory / "new.tpgr");
  const Ids all_ids = recommend_ids(edited, {}, 1000);
  EXPECT_EQ(all_ids.size(), 121U);
  EXPECT_THAT(all_ids, Not(Contains("g0-0")));
  EXPECT_THAT(recommend_ids(edited, {"g7-0", "g7-1", "g7-2"}, 10), Contains("fresh"));
  EXPECT_THAT(recommend_ids(edited, {"fresh"}, 5), Each(StartsWith("g7-")));
  EXPECT_EQ(edited.filter({.where = {"group=0"}}).eligible_items(), 11U);

  const auto get_item_state = [](const Model& source, std::string_view id) {
    const ItemIndex& index = source.state().get_updatable_policy().index;
    const ItemId item = source.state().catalog.ids.find(id);
    const std::uint32_t row = index.get_item_row(item);
    const auto words = index.factors.reward_vectors().row(row);
    return std::tuple(row, std::vector(words.begin(), words.end()), source.state().catalog.title(item));
  };
  for (const std::string& id : all_ids)
    EXPECT_TRUE(id == "fresh" || get_item_state(model, id) == get_item_state(edited, id)) << id;
}

TEST_F(Catalogs, NewItemsUseInteractionsOrVectorsAndRemovalsPersist) {
  std::string rows = "user,item,rating\nunseen,g0-0,5\n";
  for (int user = 2; user < 200; user += 10) rows += fmt::format("u{},by-rows,5\n", user);
  const Model first =
      update(model,
             {.add = directory.write("add.txt", "by-vector\n"),
              .remove = directory.write("remove.txt", "g0-0\n"),
              .vectors = directory.write("vectors.csv", "by-vector,1,0.1\ng5-1,1,0\ng5-2,2,0\ng6-1,0,1\n")})
          .model;
  const UpdateResult second = update(first, {.data = directory.write("rows.csv", rows)});
  EXPECT_EQ(second.rows, 20U);
  EXPECT_THAT(second.notes, Contains(HasSubstr("was removed: 1")));
  EXPECT_THAT(recommend_ids(second.model, {"g2-0", "g2-1"}, 11), Contains("by-rows"));
  EXPECT_THAT(recommend_ids(second.model, {"g5-1", "g5-2"}, 11), Contains("by-vector"));
  EXPECT_THAT(recommend_ids(second.model, {}, 1000), Not(Contains("g0-0")));
}

TEST_F(Catalogs, ColdItemsRankBelowTheirNeighborsAndTitlesArePreserved) {
  const Model edited =
      update(model, {.add = directory.write("stock.csv", "id,stock\ng5-1,yes\ntwin,no\n"),
                     .vectors = directory.write("vectors.csv", "twin,1,0\ng5-1,1,0\ng6-1,0,1\n")})
          .model;
  const Ids ranked = recommend_ids(edited, {"g5-2", "g5-3"}, 1000);
  EXPECT_LT(std::ranges::find(ranked, "g5-1"), std::ranges::find(ranked, "twin"));
  const Filter in_stock = edited.filter({.where = {"stock=yes"}});
  EXPECT_EQ(edited.session().recommend(5, {.filter = &in_stock}).at(0).title, "Title 1");
  EXPECT_THAT([&] { model.filter({.exclude = {"g5-1,Title 1"}}); }, ThrowsInputError("several columns"));
}

TEST_F(Catalogs, ExplorationReachesItemWithoutData) {
  Session session = update(model, {.add = directory.write("add.txt", "blank\n")}).model.session(1);
  int shown = 0;
  for (int draw = 0; draw < 2000; ++draw)
    shown += static_cast<int>(session.recommend(1, {.explore = 1})[0].item == "blank");
  EXPECT_GT(shown, 35);  // 3% of the draws, where uniform exploration would give it 0.05%.
}

TEST_F(Catalogs, RandomEditsKeepItemsUniqueAndTreeHalfFull) {
  const Ids first = recommend_ids(model, {}, 1000);
  std::set<std::string> expected(first.begin(), first.end());
  Random random(1);
  for (int iteration = 0; iteration < 12; ++iteration) {
    std::string added = "id,title,group\n";
    std::string removed;
    std::erase_if(expected, [&](const std::string& id) {
      const bool is_removed = random.uniform_index(10) < (iteration % 4 == 3 ? 9U : 1U);
      if (is_removed) removed += id + '\n';
      return is_removed;
    });
    for (size_t count = 1 + random.uniform_index(iteration % 4 == 1 ? 1500 : 20); count > 0; --count) {
      added += *expected.insert(fmt::format("new{}-{}", iteration, count)).first +
               fmt::format(",New,{}\n", count % 10);
    }
    model = update(model, {.add = directory.write("add.csv", added),
                           .remove = directory.write("remove.txt", removed)})
                .model;
    Ids listed = recommend_ids(model, {}, 100'000);
    std::ranges::sort(listed);
    ASSERT_TRUE(std::ranges::equal(listed, expected));
    const Tree& tree = model.state().policy->tree();
    EXPECT_TRUE(tree.depth() == 1 || 5 * tree.item_count() >= 2 * tree.leaves().size());
  }
}

TEST_F(Catalogs, RejectsInvalidUpdates) {
  std::string all_ids;
  for (const std::string& id : recommend_ids(model, {}, 1000)) all_ids += id + '\n';
  EXPECT_THAT([&] { update(model, {.remove = directory.write("all.txt", all_ids)}); },
              ThrowsInputError("every item"));
  EXPECT_THAT([&] { update(model, {}); }, ThrowsInputError("nothing to update"));
  EXPECT_THAT([&] { update(model, {.vectors = directory.write("v.csv", "g0-1,1,2\ng0-2,3,4\ng0-3,1,x\n")}); },
              ThrowsInputError("v.csv:3"));
  const Model without_users = train_test_model(true);
  EXPECT_TRUE(without_users.users_to_bytes().empty());
  EXPECT_THAT([&] { update(without_users, {.data = directory / "log.csv"}); },
              ThrowsInputError("forget_rows"));
  EXPECT_EQ(update(without_users, {.remove = directory.write("one.txt", "dud\n")}).model.info().items, 120U);
}

TEST(Memory, OversizedJobIsRejectedWithEstimate) {
  EXPECT_THAT([] { require_memory(0x1p50); }, ThrowsInputError("needs about 1073741888 MiB"));
}

}  // namespace
}  // namespace tpgr::testing
