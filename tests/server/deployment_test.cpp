#include "learning/deployment.h"

#include "server/journal_client.h"
#include "support/planted.h"
#include "tpgr/tpgr.h"

namespace tpgr::server {
namespace {

/// A replica without the HTTP layer.
struct DeployedReplica {
  DeployedReplica(const std::filesystem::path& file, std::unique_ptr<ModelRegistry> registry)
      : models(file),
        deployment(file, models, std::move(registry), {.is_learner = true}, [](const std::string&) {}) {}

  bool promote(const Incumbent& tested_incumbent, const std::string& bytes) {
    return deployment.promote(tested_incumbent, load_model_bytes(bytes), bytes, {.promote = true});
  }
  bool promote(const std::string& bytes) { return promote(deployment.get_incumbent(), bytes); }
  bool is_serving(const std::string& bytes) const { return models.get_current()->model.to_bytes() == bytes; }

  ModelHolder models;
  Deployment deployment;
};

class DeploymentTest : public ::testing::Test {
 protected:
  DeploymentTest() {
    const Data data = Data::read(directory_.write("log.csv", testing::make_planted_log(30, 6, 20)));
    TrainOptions options;
    options.beam = 2;
    options.rounds = options.episodes = 1;
    for (std::string& bytes : versions_) {
      ++options.seed;
      bytes = train(data, options).model.to_bytes();
    }
    Model::from_bytes(versions_[0]).save(file_);
  }

  testing::TemporaryDirectory directory_;
  std::filesystem::path file_ = directory_ / "model.tpgr";
  std::array<std::string, 3> versions_;
};

TEST_F(DeploymentTest, PromotionRequiresTheLeaseAndTheTestedIncumbent) {
  const testing::RedisServer redis;
  DeployedReplica leader(file_, open_redis_registry(redis.url()));
  DeployedReplica other(file_, open_redis_registry(redis.url()));
  EXPECT_FALSE(other.promote(versions_[1]));
  const Incumbent original = leader.deployment.get_incumbent();
  ASSERT_TRUE(leader.promote(original, versions_[1]));
  EXPECT_FALSE(leader.promote(original, versions_[2]));

  other.deployment.roll_back();
  EXPECT_FALSE(leader.promote(original, versions_[2]));
  EXPECT_TRUE(leader.is_serving(versions_[0]));

  redis.run_command({"SET", "tpgr:learner", "a successor"});
  EXPECT_FALSE(leader.promote(versions_[2]));
  EXPECT_EQ(leader.deployment.get_manifest().changes.size(), 2);
}

TEST_F(DeploymentTest, ChangesNothingIfTheStoreFails) {
  DeployedReplica server(file_, open_directory_registry(directory_ / ""));
  ASSERT_TRUE(server.promote(versions_[1]));
  std::filesystem::rename(directory_ / "models", directory_ / "moved");
  directory_.write("models", "not a directory");
  EXPECT_THROW(server.promote(versions_[2]), StoreUnavailable);
  EXPECT_THROW(server.deployment.roll_back(), StoreUnavailable);
  EXPECT_TRUE(server.is_serving(versions_[1]));
}

TEST_F(DeploymentTest, SkipsACorruptModelAndRejectsACorruptManifest) {
  const auto restart = [&] { return DeployedReplica(file_, open_directory_registry(directory_ / "")); };
  ASSERT_TRUE(restart().promote(versions_[1]));
  ASSERT_TRUE(restart().promote(versions_[2]));
  EXPECT_TRUE(restart().is_serving(versions_[2]));
  directory_.write("models/" + Model::from_bytes(versions_[2]).info().checksum + ".tpgr", "truncated");
  EXPECT_TRUE(restart().is_serving(versions_[1]));
  restart().deployment.roll_back();
  EXPECT_TRUE(restart().is_serving(versions_[0]));

  directory_.write("models/promotions.json", "{");
  EXPECT_THAT([&] { restart(); }, testing::ThrowsInputError("promotions.json"));
}

}  // namespace
}  // namespace tpgr::server
