#include "model/live_learning.h"
#include "models/two_stage/context/conditional_logit.h"
#include "models/two_stage/context/value_encoder.h"
#include "support/planted.h"
#include "support/sections.h"
#include "support/temporary_directory.h"
#include "tpgr/tpgr.h"

namespace tpgr::testing {
namespace {

/// Each of `values` has `user_count` users.
ValueEncoder fit_value_encoder(std::string_view key, const std::vector<std::string>& values,
                               std::uint32_t user_count) {
  IdTable table;
  for (const std::string& value : values) table.intern(value);
  return ValueEncoder::fit(key, table, std::vector(values.size(), user_count));
}

TEST(ValueEncoder, CategoryNeedsTenUsers) {
  EXPECT_EQ(fit_value_encoder("country", {"DE", "FR"}, 9).size(), 0U);
  EXPECT_EQ(fit_value_encoder("country", {"DE", "FR"}, 10).find_value(" FR"), 1U);
}

TEST(ValueEncoder, BooleansAndIntegersMatchInOtherForms) {
  EXPECT_EQ(fit_value_encoder("member", {"False", "True"}, 10).find_value("true"), 1U);
  EXPECT_EQ(fit_value_encoder("store_id", {"7.0", "8.0"}, 10).find_value("8"), 1U);
}

TEST(ValueEncoder, FewNumbersHaveTheirOwnBins) {
  const ValueEncoder encoder = fit_value_encoder("age", {"35", "18", "25"}, 10);
  for (const auto& [text, expected] : std::vector<std::pair<std::string, std::uint32_t>>{
           {"18", 0}, {"25.0", 1}, {"34", 1}, {"35", 2}, {"17", kNone}, {"36", kNone}, {"old", kNone}})
    EXPECT_EQ(encoder.find_value(text), expected) << text;
  EXPECT_EQ(fit_value_encoder("store_id", {"35", "18", "25"}, 10).find_value("34"), kNone);
}

TEST(ValueEncoder, UniqueNumbersGetRoundQuantileBounds) {
  std::vector<std::string> values;
  values.reserve(1000);
  for (size_t user = 0; user < 1000; ++user) values.push_back(std::to_string(100 * user + 37));
  const ValueEncoder encoder = fit_value_encoder("zip", values, 1);
  ASSERT_EQ(encoder.size(), 10U);
  for (std::uint32_t bin = 1; bin < 10; ++bin) {
    EXPECT_EQ(encoder.find_value(std::to_string(10'000 * bin - 1)), bin - 1);
    EXPECT_EQ(encoder.find_value(std::to_string(10'000 * bin)), bin);
  }
}

TEST(ConditionalLogit, MatchesTheBinomialClosedForm) {
  constexpr size_t kListCount = 800;
  std::vector lists(kListCount, ChoiceList{DenseMatrix(2, 2)});
  for (size_t index = 0; index < kListCount; ++index) {
    lists[index].features.row(0)[1] = 1;
    lists[index].targets = index % 4 == 0 ? std::vector{0.0F, 1.0F} : std::vector{1.0F, 0.0F};
  }
  const LogitFit fit = fit_conditional_logit(lists, std::array{size_t{1}}, std::array{-4.0});
  // At the optimum, the gradients of the likelihood and of the prior cancel.
  EXPECT_NEAR(1 / (1 + std::exp(-fit.weights[0])), 0.75 - (fit.weights[0] + 4) / kListCount, 1e-3);
  EXPECT_NEAR(fit.standard_errors[0], 1 / std::sqrt(kListCount * 0.75 * 0.25), 2e-3);
}

/// Trains a model in which the key "group" decides which items a user likes.
Model train_group_model(const TemporaryDirectory& directory) {
  constexpr size_t kUserCount = 150;
  std::string users = "user,group\n";
  for (size_t user = 0; user < kUserCount; ++user) users += fmt::format("u{},g{}\n", user, user % 3);
  return train(Data::read(directory.write("log.csv", make_planted_log(kUserCount, 3, 13))),
               {.simulator = {.steps = 2},
                .dimensions = 16,
                .rounds = 2,
                .episodes = 2,
                .user_features = directory.write("users.csv", users)})
      .model;
}

TEST(ContextModel, SurvivesCopyingACatalog) {
  const TemporaryDirectory directory;
  const Model model = train_group_model(directory);
  const Model edited = update(model, {.remove = directory.write("ids", "g0-1\ng2-5\n")}).model;
  Session session = Model::from_bytes(copy_catalog(model, edited).to_bytes()).session();
  const std::vector<Recommendation> list = session.recommend(Request{.k = 12, .context = {{"group", "g2"}}});
  EXPECT_EQ(
      std::ranges::count_if(list, [](const Recommendation& entry) { return entry.item.starts_with("g2"); }),
      12);
}

TEST(ContextModel, DamagedSectionsAreRejected) {
  const TemporaryDirectory directory;
  const Sections intact(train_group_model(directory).to_bytes());
  const auto expect_rejected = [&](const std::string& section, const auto& damage) {
    Sections file = intact;
    damage(file.contents.at("default.context." + section));
    EXPECT_THAT([&] { Model::from_bytes(file.to_bytes()); }, ThrowsInputError("damaged")) << section;
  };
  for (const char* section : {"key_count", "item_rows", "item_shares", "key0.smoothing",
                              "key0.shares.entries", "key0.candidates.entries", "key0.candidates.columns"})
    expect_rejected(section, [](std::string& content) { content[3] = '\xbf'; });
  for (const char* section : {"item_rows", "item_shares", "item_vectors.values", "key0.smoothing",
                              "key0.weights", "key0.vectors.values"})
    expect_rejected(section, [](std::string& content) { content.resize(content.size() - 4); });
}

}  // namespace
}  // namespace tpgr::testing
