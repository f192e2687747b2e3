#include <set>

#include "model/model_state.h"
#include "support/planted.h"
#include "support/temporary_directory.h"
#include "tpgr/tpgr.h"

namespace tpgr::testing {
namespace {

TEST(Topics, FindPlantedGroups) {
  const TemporaryDirectory directory;
  const Data data = Data::read(directory.write("log.csv", make_planted_log(600, 3, 4)));
  const Dataset& dataset = data.dataset();
  const Array<Topic> topics = compute_topics({.kind = "tiring", .topics = 4}, dataset.interactions);
  std::set<std::pair<std::string_view, Topic>> pairs;
  for (ItemId item = 0; item < topics.size(); ++item)
    pairs.emplace(dataset.catalog.ids[item].substr(0, 2), topics[item]);
  EXPECT_EQ(pairs.size(), 4);
  EXPECT_EQ(std::set(topics.begin(), topics.end()).size(), 4);
}

/// Users rate group 0 with 5 and about 70% of the other groups with 4. A greedy policy repeats group 0's
/// topic until the user churns.
std::string make_log_with_favorite_group() {
  Random random(3);
  std::string log = "user,item,rating\n";
  for (size_t user = 0; user < 100; ++user) {
    for (size_t group = 0; group < 6; ++group) {
      const bool is_active = random.uniform_index(10) > (group == 0 ? 0 : 2);
      for (size_t item = 0; item < 8 && is_active; ++item)
        log += fmt::format("u{},g{}-{},{}\n", user, group, item, group == 0 ? 5 : 4);
    }
  }
  return log;
}

TEST(Tiring, PolicyGradientLearnsToAlternateTopicsAndUpdatesPreserveIt) {
  const TemporaryDirectory directory;
  const auto log = directory.write("log.csv", make_log_with_favorite_group());
  const Data data = Data::read(log, {.scale = "1:5"});
  TrainOptions options{.simulator = {.kind = "tiring", .steps = 12, .topics = 6},
                       .holdout = 0.3,
                       .beam = 2,
                       .rounds = 20,
                       .episodes = 3000};
  const auto evaluate_reward = [&](const Model& model) { return model.evaluate(log).metrics[0].model.mean; };
  train(data, options).model.save(directory / "planner.tpgr");
  const Model planner = Model::load(directory / "planner.tpgr");
  options.without = "policy-gradient";
  const double greedy = evaluate_reward(train(data, options).model);
  EXPECT_GT(evaluate_reward(planner), 1.5 * greedy);
  const UpdateOptions edit{.add = directory.write("new.csv", "id,title\nfresh,Fresh\n"),
                           .remove = directory.write("old.txt", "g0-0\n")};
  EXPECT_GT(evaluate_reward(update(planner, edit).model), 1.5 * greedy);
}

}  // namespace
}  // namespace tpgr::testing
