// Files with a valid checksum and invalid content.
#include <bit>

#include "support/planted.h"
#include "support/sections.h"
#include "support/temporary_directory.h"
#include "tpgr/tpgr.h"

namespace tpgr::testing {
namespace {

constexpr auto kNotANumber = std::bit_cast<std::uint32_t>(NAN);
constexpr auto kHugeWeight = std::bit_cast<std::uint32_t>(3e38F);

/// Models of 40 items in two leaf buckets of 32 slots.
class DamagedFile : public ::testing::Test {
 protected:
  Sections train_sections(TrainOptions options = {}) const {
    options.beam = options.rounds = options.episodes = options.simulator.steps = 2;
    return Sections(
        train(Data::read(directory.write("log.csv", make_planted_log(24, 3, 13))), options).model.to_bytes());
  }

  /// Loads `file` with `count` 32-bit words of `section`, from index `first`, set to `value`.
  static Model load_with(Sections file, const std::string& section, size_t first, std::uint32_t value,
                         size_t count = 1) {
    std::string& content = file.contents.at(section);
    for (size_t word = first; word < first + count && 4 * word < content.size(); ++word)
      std::memcpy(&content[4 * word], &value, 4);
    return Model::from_bytes(file.to_bytes());
  }

  TemporaryDirectory directory;
};

TEST_F(DamagedFile, EveryStoredIndexAndWeightIsChecked) {
  const Sections file =
      train_sections({.simulator = {.kind = "tiring", .topics = 3},
                      .tree = directory.write("tree.csv", "item,path\ng0-1,a/b\ng0-2,a/c\n")});
  EXPECT_EQ(Model::from_bytes(file.to_bytes()).info().items, 40U);
  for (const auto& [section, word, value] : std::vector<std::tuple<std::string, size_t, std::uint32_t>>{
           {"default.index.tree.children", 0, 0},   // The root as its own child.
           {"default.index.tree.children", 31, 1},  // A second slot for a node.
           {"default.index.tree.node_slots", 1, 1000},
           {"default.index.tree.item_slots", 0, 0},
           {"default.index.tree.occupied", 0, kNone},
           {"default.index.tree.depth", 0, 9},
           {"default.index.neighbours.starts", 2, 1'000'000},
           {"default.index.neighbours.edges", 0, 1'000'000},
           {"default.index.neighbours.edges", 1, kNotANumber},
           {"default.index.profiles.loadings", 5, kNotANumber >> 16},
           {"default.index.profiles.traits", 3, kNotANumber},
           {"default.index.prior_unit", 0, std::bit_cast<std::uint32_t>(HUGE_VALF)},
           {"default.chooser.later.parameters", 7, kNotANumber},
           {"default.chooser.later_beam", 1, 1},
           {"default.topics", 0, kNone - 1},
           {"model.fixed_list", 0, 40},
           {"model.users.count", 1, 1},
           {"model.own_tree.hierarchy.groups", 0, 99},
           {"model.options.steps", 1, 1}}) {
    EXPECT_THAT(std::bind_front(load_with, file, section, word, value, 1), ThrowsInputError("damaged"))
        << section;
  }
}

TEST_F(DamagedFile, EveryIndexInAUsersFileIsChecked) {
  const Model model =
      train(Data::read(directory.write("log.csv", make_planted_log(24, 3, 13))), {.rounds = 1, .episodes = 1})
          .model;
  const Sections intact(model.users_to_bytes());
  EXPECT_TRUE(Model::from_bytes(model.to_bytes(), intact.to_bytes()).info().has_rows);
  for (const auto& [section, word, value] : std::vector<std::tuple<std::string, size_t, std::uint32_t>>{
           {"users.hashes", 1, kNone},
           {"users.ids.ends", 0, 1'000'000},
           {"users.event_starts", 2, 1'000'000},
           {"users.events", 0, 40},
           {"users.events", 1, std::bit_cast<std::uint32_t>(HUGE_VALF)}}) {
    Sections file = intact;
    std::memcpy(&file.contents.at(section)[4 * word], &value, 4);
    EXPECT_THAT([&] { Model::from_bytes(model.to_bytes(), file.to_bytes()); },
                ThrowsInputError("damaged users file"))
        << section;
  }
}

TEST_F(DamagedFile, UsersFileMayHoldValueBeyondIntegerRange) {
  const Data data =
      Data::read(directory.write("log.csv", make_planted_log(24, 3, 13)), {.feedback = "counts"});
  const Model model = train(data, {.rounds = 1, .episodes = 1}).model;
  Sections file(model.users_to_bytes());
  const float count = 1e30F;
  std::memcpy(&file.contents.at("users.events")[4], &count, sizeof count);
  const Model loaded = Model::from_bytes(model.to_bytes(), file.to_bytes());
  EXPECT_EQ(update(loaded, {.add = directory.write("new.csv", "id\nnew\n")}).added, 1U);
}

TEST_F(DamagedFile, SectionsMustAgreeOnItemCount) {
  const Sections intact = train_sections();
  for (const auto& [section, size] :
       {std::pair{"model.topics", 4 * 40}, {"model.own_tree.vectors.values", 4 * 3}}) {
    Sections file = intact;
    file.contents.at(section).resize(size);
    EXPECT_THAT([&] { Model::from_bytes(file.to_bytes()); }, ThrowsInputError("damaged")) << section;
  }
  Sections file = intact;
  file.contents.at("model.anchors").resize(8);
  EXPECT_THAT([&] { load_with(file, "model.anchors", 1, 40); }, ThrowsInputError("model.anchors"));
}

TEST_F(DamagedFile, OverflowAtInferenceIsRejected) {
  const Sections file = train_sections();
  const Model huge_ranker = load_with(file, "default.chooser.opening.parameters", 0, kHugeWeight, 9999);
  EXPECT_THAT([&] { huge_ranker.session().recommend(3); }, ThrowsInputError("non-finite"));
  EXPECT_THAT([&] { huge_ranker.session().recommend(3, {.explore = 1}); }, ThrowsInputError("non-finite"));
  const Model huge_factors = load_with(file, "default.index.profiles.loadings", 0, kHugeWeight, 9999);
  EXPECT_THAT([&] { update(huge_factors, {.add = directory.write("new.csv", "id\nnew\n")}); },
              ThrowsInputError("non-finite"));
}

TEST_F(DamagedFile, DuplicateItemIdFailsUpdate) {
  Sections file = train_sections();
  std::string& ids = file.contents.at("model.catalog.ids.texts.bytes");
  ids.replace(ids.find("g0-4"), 4, "g0-3");
  EXPECT_THAT([&] { update(Model::from_bytes(file.to_bytes()), {.remove = directory.write("ids", "dud")}); },
              ThrowsInputError("duplicate id"));
}

}  // namespace
}  // namespace tpgr::testing
