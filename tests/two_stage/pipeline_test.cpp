// The component lists in a model file, and the feature columns that follow from them.
#include "models/two_stage/pipeline.h"

#include "support/planted.h"
#include "support/sections.h"
#include "support/temporary_directory.h"
#include "tpgr/tpgr.h"

namespace tpgr::testing {
namespace {

TEST(Pipeline, DefaultComponentsHaveTheColumnsThatStoredRankersExpect) {
  const Pipeline pipeline({}, {});
  ASSERT_EQ(pipeline.get_columns(kHistoryPhase).size(), 24);
  EXPECT_EQ(pipeline.get_columns(kHistoryPhase)[kPositiveSimilarityColumn].name, "knn_positive_similarity");
  EXPECT_EQ(pipeline.get_columns(kHistoryPhase)[kInnovationColumn].name, "knn_innovation");
  EXPECT_EQ(pipeline.get_columns(kHistoryPhase)[kPredictedRewardColumn].name, "predicted_reward");
  EXPECT_EQ(pipeline.get_columns(kHistoryPhase)[kLogPopularityColumn].name, "item_log_popularity");

  const std::vector<Topic> topics{0, 1, kNone};
  const Pipeline with_topics({}, {topics});
  EXPECT_EQ(with_topics.get_columns(kHistoryPhase).size(), 32);
  EXPECT_THAT(with_topics.item_topics(), ::testing::ElementsAreArray(topics));
}

class ComponentLists : public ::testing::Test {
 protected:
  static Sections train_sections() {
    const TemporaryDirectory directory;
    const Data data = Data::read(directory.write("log.csv", make_planted_log(30, 3, 6)));
    return Sections(
        train(data, {.simulator = {.steps = 4}, .beam = 2, .rounds = 2, .episodes = 1}).model.to_bytes());
  }

  static void load_with(const std::string& list, const std::string& names) {
    static const Sections trained = train_sections();
    Sections file = trained;
    file.contents.at("default.chooser." + list) = names;
    Model::from_bytes(file.to_bytes());
  }
};

TEST_F(ComponentLists, ANewModelListsEveryRegisteredComponent) {
  const Sections file = train_sections();
  const ComponentNames registered = ComponentNames::list_registered();
  EXPECT_EQ(file.contents.at("default.chooser.encoders"), registered.encoders);
  EXPECT_EQ(file.contents.at("default.chooser.sources"), registered.sources);
  EXPECT_EQ(file.contents.at("default.chooser.features"), registered.features);
}

TEST_F(ComponentLists, UnknownRepeatedOrMissingNamesAreErrors) {
  EXPECT_THAT([] { load_with("encoders", "kalman,item_knn,lstm"); },
              ThrowsInputError("unknown user encoder \"lstm\""));
  EXPECT_THAT([] { load_with("sources", "random"); },
              ThrowsInputError("unknown candidate source \"random\""));
  EXPECT_THAT([] { load_with("features", "item_knn,price"); },
              ThrowsInputError("unknown feature extractor \"price\""));
  EXPECT_THAT([] { load_with("sources", "item_knn,tree_beam,item_knn"); }, ThrowsInputError("twice"));
  EXPECT_THAT([] { load_with("encoders", "item_knn"); }, ThrowsInputError("must start with"));
  EXPECT_THAT([] { load_with("features", ""); }, ThrowsInputError("must start with"));
}

}  // namespace
}  // namespace tpgr::testing
