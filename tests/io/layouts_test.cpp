#include <fmt/format.h>
#include <rapidcheck.h>

#include "base/random.h"
#include "io/log_text.h"

namespace tpgr::testing {
namespace {

using ::testing::ElementsAre;

class LayoutsTest : public LogTextTest {};

TEST_F(LayoutsTest, SequencesHaveAnySeparatorAndKeepTheirOrder) {
  for (const char* text : {"u1 13 11 12\nu2 12\n", "u1,13,11,12\r\nu2,12,,\r\n", "u1\t13,11,12\nu2\t12\n",
                           "u1 13,11,12\nu2 12\n", "u1,13 11 12\nu2,12\n", "user,items\nu1,13,11,12\nu2,12\n",
                           "u1\t[13, 11, 12]\nu2\t[12]\n", "My export\nu1 13 11 12\nu2 12\n",
                           "user_id,item1,item2,item3\nu1,13,11,12\nu2,12,NA,NA\n"})
    EXPECT_EQ(format_interactions(read_log_text(text, {.layout = "sequences"})),
              "u1:13=1 u1:11=1 u1:12=1 u2:12=1")
        << text;
  EXPECT_EQ(format_interactions(read_log_text("ann\ttea figs\nbob\ttea\n", {.layout = "sequences"})),
            "ann:tea=1 ann:figs=1 bob:tea=1");
  EXPECT_THAT([&] { read_log_text("1 12:5 13:4\n2 12:1\n", {.layout = "sequences"}); },
              ThrowsInputError("such as \"12:5\""));
}

TEST_F(LayoutsTest, AllLayoutsGiveSameInteractions) {
  EXPECT_TRUE(rc::check([&](std::uint64_t seed) {
    Random random(seed);
    constexpr size_t kItemCount = 12;
    std::string rows = "user,item,rating\n";
    std::string lists = "user,item_ids,ratings\n";
    std::string nested;
    std::string matrix = "user";
    for (size_t item = 0; item < kItemCount; ++item) matrix += fmt::format(",{}", 100 + item);
    for (size_t user = 0, user_count = 2 + random.uniform_index(8); user < user_count; ++user) {
      std::vector<size_t> items;
      std::vector<size_t> ratings;
      std::vector<std::string> objects;
      matrix += fmt::format("\nu{}", user);
      for (size_t item = 100; item < 100 + kItemCount; ++item) {
        matrix += ',';
        if (item > 100 && random.uniform_index(2) == 0) continue;
        items.push_back(item);
        ratings.push_back(1 + random.uniform_index(5));
        matrix += std::to_string(ratings.back());
        rows += fmt::format("u{},{},{}\n", user, item, ratings.back());
        objects.push_back(fmt::format(R"({{"item": {{"id": {}}}, "rating": {}}})", item, ratings.back()));
      }
      lists += fmt::format("u{},\"[{}]\",\"[{}]\"\n", user, fmt::join(items, ", "), fmt::join(ratings, ", "));
      nested += fmt::format("{{\"user\": \"u{}\", \"reviews\": [{}]}}\n", user, fmt::join(objects, ","));
    }
    const std::string expected = format_interactions(read_log_text(rows, {.scale = "1:5"}));
    RC_ASSERT(format_interactions(read_log_text(lists, {.scale = "1:5"})) == expected);
    RC_ASSERT(format_interactions(read_log_text(nested, {.scale = "1:5"})) == expected);
    RC_ASSERT(format_interactions(read_log_text(matrix, {.scale = "1:5", .layout = "matrix"})) == expected);
  }));
}

TEST_F(LayoutsTest, LinesMayBeLongerThanTheColumnLimitAndSpanChunks) {
  std::string text;
  for (size_t user = 0; user < 40; ++user) {
    text += fmt::format("u{}", user);
    for (size_t item = 0; item < 5000 + user; ++item) text += fmt::format(" {}", 100 + item);
    text += '\n';
  }
  EXPECT_THAT([&] { read_log_text(text); }, ThrowsInputError("layout=\"sequences\""));
  EXPECT_EQ(read_log_text(text, {.layout = "sequences"}).summary.rows, 40 * 5000 + 780);
  EXPECT_EQ(read_log_text(text, {.layout = "baskets"}).summary.users, 40);
}

TEST_F(LayoutsTest, BasketsInDifferentFilesAreDifferentUsers) {
  const Source files =
      Source::files({directory.write("a", "whole milk,tea\nfigs\n"), directory.write("b", "tea,rice\n")});
  const DataSummary summary = read_dataset(files, {.layout = "baskets"}).summary;
  EXPECT_EQ(summary.users, 3);
  EXPECT_EQ(summary.items, 4);
}

TEST_F(LayoutsTest, SkipsTheLengthOfABasketWithAnEmptyColumn) {
  // Column 4 is empty in every row, and lies beyond the most common row width.
  const std::string text = "2,11,12\n2,12,13\n2,11,13\n4,11,12,,14\n";
  EXPECT_EQ(read_log_text(text, {.layout = "baskets"}).summary.items, 4);
}

TEST_F(LayoutsTest, TheBasketsOfAHistoryAreNumbered) {
  const Dataset data = read_log_text("u,tea\nu,figs\n");
  for (const char* text : {"tea,figs\n\nfigs\n", "Item(s),Item 1,Item 2\n2,tea,figs\n1,figs,\n"}) {
    const Histories histories =
        read_histories(directory.write("past", text), {.layout = "baskets"}, data.catalog, data.scale);
    ASSERT_EQ(histories.users.size(), 2) << text;
    EXPECT_EQ(histories.users[1], "2");
    EXPECT_EQ(histories.events[0].size(), 2);
    EXPECT_EQ(histories.unknown_row_count, 0);
  }
}

TEST_F(LayoutsTest, MatrixZeroIsAbsentUnlessCellsAreEmpty) {
  EXPECT_EQ(read_log_text("user,a,b\nu,0,5\nv,1,0\n", {.scale = "1:5", .layout = "matrix"}).summary.rows, 2);
  EXPECT_EQ(format_interactions(read_log_text(",a,b\nu,0,\nv,,2\n", {.scale = "0:2", .layout = "matrix"})),
            "u:a=-1 v:b=1");
  EXPECT_EQ(format_interactions(
                read_log_text(",ann,bob\ntea,1,0\n", {.columns = "user=2,item=1", .layout = "matrix"})),
            "ann:tea=1");
  for (const char* text : {"user,tea,figs,Total\nann,1,0,1\nTotal,1,0,1\n", "item,ann,bob\ntea,yes,no\n",
                           "tea,user,figs,\n1,ann,0,\n", ",user,tea,figs\n0,ann,x,\n"})
    EXPECT_EQ(format_interactions(read_log_text(text, {.layout = "matrix"})), "ann:tea=1") << text;
  EXPECT_EQ(read_log_text("1 0 1\n1 1 0\n", {.layout = "matrix"}).summary.items, 3);
}

TEST_F(LayoutsTest, ListsInCellsNeedEvidence) {
  const char* const unnamed = "user,item,time\nu,11|12,5\nv,12|13|14,6\n";
  EXPECT_THAT([&] { read_log_text(unnamed); }, ThrowsInputError("layout=\"sequences\""));
  EXPECT_THAT(read_log_text(unnamed, {.layout = "sequences"}).times, ElementsAre(5, 5, 6, 6, 6));
  EXPECT_EQ(read_log_text(unnamed, {.layout = "rows"}).summary.items, 2);
  EXPECT_EQ(format_interactions(read_log_text("user,items\nu,whole milk\nu,Toy Story 2\n")),
            "u:whole milk=1 u:Toy Story 2=1");
  EXPECT_EQ(
      read_log_text("user,products\nu,\"Shirt, blue\"\nv,\"Shirt, red\"\nv,\"Hat, red\"\n").summary.rows, 3);
  EXPECT_EQ(read_log_text("user,products\nu,\"tea, figs\"\nv,\"figs, tea\"\n").summary.rows, 4);
  EXPECT_EQ(read_log_text("user,item\nu,\"(11, 12)\"\nv,\"(12,)\"\n").summary.rows, 3);
  EXPECT_EQ(format_interactions(read_log_text("user,item\nu,{7d44-01}\n")), "u:{7d44-01}=1");
  EXPECT_THAT([&] { read_log_text("user,history,shown\nu,a1 a2,a3-1 a4-0 a5-0\nv,a1 a3 a4,a2-1 a5-0\n"); },
              ThrowsInputError("lists of different lengths"));
}

TEST_F(LayoutsTest, NestedEventsMayLackKeys) {
  EXPECT_EQ(format_interactions(read_log_text(
                R"({"user": {"id": 1}, "rated": [{"item": "a"}, {"item": "b", "rating": 5}, {"item": "c"}]})"
                "\n"
                R"({"user": {"id": 2}, "rated": []})",
                {.scale = "1:5"})),
            "1:b=1");
  EXPECT_THAT([&] { read_log_text(R"({"ann": {"a": 5, "b": 3}, "bob": {"a": 1}})"); },
              ThrowsInputError("one row for each interaction"));
}

}  // namespace
}  // namespace tpgr::testing
