// The tree options, tested through the public API.
#include <set>

#include "io/items/item_vectors.h"
#include "support/planted.h"
#include "support/temporary_directory.h"
#include "tpgr/tpgr.h"

namespace tpgr::testing {
namespace {

using ::testing::Contains;
using ::testing::HasSubstr;

/// Three groups of 24 items and one disliked item, which make three leaf buckets in the default preset.
class TreeOptionsTest : public ::testing::Test {
 protected:
  using Groups = std::set<std::set<std::string>>;

  static TrainOptions make_fast_options(const std::string& preset) {
    TrainOptions options;
    options.preset = preset;
    options.simulator.steps = 2;
    if (preset == "default") options.without = "node-learning";
    options.beam = options.rounds = options.episodes = 1;
    return options;
  }

  /// Returns the item ids under each child of the root.
  static Groups get_top_groups(const Model& model) {
    Groups groups;
    for (const TreeView& child : model.tree(1, 1000).children) {
      std::set<std::string> ids;
      for (const TreeView::Item& item : child.items) ids.insert(item.id);
      EXPECT_EQ(ids.size(), child.size);
      groups.insert(ids);
    }
    return groups;
  }

  static int get_planted_group(const std::string& id) { return id[1]; }
  static int get_parity(const std::string& id) { return id.back() % 2; }

  /// Returns the fraction of item pairs under the same child of the root that have the same label.
  static double compute_purity(const Model& model, int (*get_label)(const std::string&)) {
    double same = 0;
    double pairs = 0;
    for (const auto& ids : get_top_groups(model)) {
      for (const std::string& id : ids) {
        same += std::ranges::count(ids, get_label(id), get_label) - 1;
        pairs += ids.size() - 1;
      }
    }
    return same / pairs;
  }

  /// Appends a row for each grouped item. Its value depends on the item's parity, which no rating reveals.
  std::string write_parity_file(std::string text, std::string_view even, std::string_view odd) const {
    for (int item = 0; item < 72; ++item)
      text += fmt::format("g{}-{}{}\n", item / 24, item % 24, item % 2 == 0 ? even : odd);
    return directory.write("own.txt", text);
  }

  TemporaryDirectory directory;
  Data data = Data::read(directory.write("log.csv", make_planted_log(30, 3, 24)));
};

/// A random tree has a purity of one third.
TEST_F(TreeOptionsTest, AllVectorsAndSplitsExceptRandomRecoverPlantedGroups) {
  for (const std::string preset : {"default", "paper"}) {
    TrainOptions options = make_fast_options(preset);
    for (const std::string vectors : {"auto", "rating", "mf", "vae"}) {
      for (const std::string split : {"pca", "kmeans"}) {
        // The default preset builds six trees per run, so it tests a subset of the combinations.
        if (preset == "default" && (vectors == "vae" || (vectors == "mf") == (split == "pca"))) continue;
        options.tree_vectors = vectors;
        options.tree_split = split;
        EXPECT_GT(compute_purity(train(data, options).model, get_planted_group), 0.45)
            << preset << ' ' << vectors << ' ' << split;
      }
    }
    options.tree_vectors = "auto";
    options.tree_split = "random";
    EXPECT_LT(compute_purity(train(data, options).model, get_planted_group), 0.4) << preset;
  }
}

TEST_F(TreeOptionsTest, CustomVectorsDetermineTheTreeAfterTrainingAndUpdate) {
  for (const std::string preset : {"paper", "default"}) {
    TrainOptions options = make_fast_options(preset);
    options.vectors = write_parity_file("73 2\n</s> 0 0 \n", " 3e6 1 ", " -1e6 1 ");
    const TrainResult result = train(data, options);
    EXPECT_GT(compute_purity(result.model, get_parity), 0.75);
    EXPECT_THAT(result.notes, Contains(HasSubstr("lacks 1 of 73 items")));
    EXPECT_THAT(result.notes, Contains(HasSubstr("item is unknown: 1")));
    if (preset == "paper") continue;
    const UpdateOptions edit{.remove = directory.write("gone.txt", "g0-0\n"),
                             .data = directory.write("more.csv", "user,item,rating\nv,fresh,5\n")};
    EXPECT_GT(compute_purity(update(result.model, edit).model, get_parity), 0.75);
  }
}

TEST_F(TreeOptionsTest, CustomTreeSurvivesSavingAndUpdates) {
  TrainOptions options = make_fast_options("default");
  options.tree = write_parity_file("item,path\n", ",Even", ",Odd / Deeper");
  train(data, options).model.save(directory / "model.tpgr");
  std::filesystem::remove(options.tree.name());
  const Model model = Model::load(directory / "model.tpgr");
  EXPECT_EQ(compute_purity(model, get_parity), 1);
  EXPECT_THAT(get_top_groups(model), Contains(std::set<std::string>{"dud"}));

  const Model smaller = update(model, {.remove = directory.write("gone.txt", "g0-0\ndud\n")}).model;
  EXPECT_EQ(get_top_groups(smaller).size(), 2U);
  Groups expected = get_top_groups(smaller);
  expected.insert({"fresh"});
  const UpdateOptions rows{.data = directory.write("more.csv", "user,item,rating\nv,fresh,5\n")};
  EXPECT_EQ(get_top_groups(update(smaller, rows).model), expected);
}

TEST_F(TreeOptionsTest, CheckpointRequiresTheSameFileContent) {
  const std::filesystem::path checkpoint = directory / "checkpoint";
  for (const bool is_tree : {true, false}) {
    TrainOptions options = make_fast_options("paper");
    (is_tree ? options.tree : options.vectors) = write_parity_file("id,path\n", ",1", ",2");
    bool learning = false;
    const Callbacks stop{.progress = [&](const Progress& at) { learning = at.stage == "policy gradient"; },
                         .should_stop = [&] { return learning; }};
    options.episodes = 1024;
    EXPECT_EQ(train(data, options, stop, checkpoint).stopped, "interrupted");
    EXPECT_TRUE(train(data, options, {}, checkpoint).resumed);
    write_parity_file("id,path\ndud,1\n", ",1", ",2");
    EXPECT_FALSE(train(data, options, {}, checkpoint).resumed);
  }
}

TEST_F(TreeOptionsTest, RejectsConflictingOptionsAndInvalidFiles) {
  const auto training = [&](auto change) {
    TrainOptions options = make_fast_options("paper");
    change(options);
    return [this, options] { train(data, options); };
  };
  const auto with = [&](auto first, const std::string& one, auto second, const std::string& other) {
    return training(
        [&](TrainOptions& options) { std::tie(options.*first, options.*second) = std::tie(one, other); });
  };
  using Options = TrainOptions;
  EXPECT_THAT(with(&Options::tree, "a", &Options::vectors, "b"), ThrowsInputError("`vectors` cannot apply"));
  EXPECT_THAT(with(&Options::tree, "a", &Options::tree_split, "pca"),
              ThrowsInputError("`tree_split` cannot apply"));
  EXPECT_THAT(with(&Options::vectors, "a", &Options::tree_vectors, "mf"),
              ThrowsInputError("`tree_vectors` cannot apply"));
  EXPECT_THAT(with(&Options::tree_split, "random", &Options::tree_vectors, "mf"),
              ThrowsInputError("reads no vectors"));

  const auto tree = [&](const std::string& text) {
    return training([&](TrainOptions& options) { options.tree = directory.write("tree.csv", text); });
  };
  EXPECT_THAT(tree("item,path\nother,A\n"), ThrowsInputError("none of its items"));
  EXPECT_THAT(tree("item,path\ndud,A\ndud,B\n"),
              ThrowsInputError("tree.csv:3: item \"dud\" has another path"));
  EXPECT_THAT(tree("item,title,genre\ndud,A,B\n"), ThrowsInputError("no column of paths"));
  EXPECT_THAT(tree(""), ThrowsInputError("no column of paths"));
  EXPECT_THAT(tree(fmt::format("item,path\ndud,{}\n", fmt::join(std::vector(33, 'a'), "/"))),
              ThrowsInputError("more than 32 levels"));
}

TEST_F(TreeOptionsTest, ReadsCommonVectorFormats) {
  for (const char* text : {"2 2\n7 0.5 -2 \n8 1 3 \n", "id;x;y;\n7;0,5;-2;\n8;1;3;\n",
                           ",x,item,y,title\n0,0.5,7,-2,Heat\n1,1,8,3,Up\n"}) {
    const ItemVectors vectors = read_item_vectors(directory.write("vectors.txt", text));
    ASSERT_EQ(vectors.ids.size(), 2U) << text;
    EXPECT_EQ(vectors.ids[0], "7");
    EXPECT_THAT(std::vector(vectors.values.row(0).begin(), vectors.values.row(0).end()),
                ::testing::ElementsAre(0.5, -2, 0, 0, 0, 0, 0, 0));
  }
}

}  // namespace
}  // namespace tpgr::testing
