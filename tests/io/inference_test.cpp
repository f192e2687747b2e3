#include <fmt/format.h>

#include <ranges>

#include "base/random.h"
#include "io/log_text.h"

namespace tpgr::testing {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::Not;

class InferenceTest : public LogTextTest {
 protected:
  /// Appends 200 rows with 20 users and 30 items to `text`. `make_rest(row, item)` returns the other cells.
  static std::string make_log(std::string text, const std::function<std::string(size_t, size_t)>& make_rest) {
    Random random(1);
    for (size_t row = 0; row < 200; ++row) {
      const size_t item = random.uniform_index(30);
      text += fmt::format("u{},i{},{}\n", row / 10, item, make_rest(row, item));
    }
    return text;
  }
  /// The third column cycles through `values`.
  static std::string make_cyclic_log(const std::string& header, const std::vector<double>& values) {
    return make_log(header,
                    [&](size_t row, size_t) { return fmt::format("{}", values[row % values.size()]); });
  }
  Histories read_history(std::string_view text, const ReadOptions& options = {}) const {
    const Dataset data = read_log_text("user,item,rating\nu,a,1\nu,b,5\nu,70,3\nu,4,3\n");
    return read_histories(directory.write("past", text), options, data.catalog, data.scale);
  }
};

TEST_F(InferenceTest, DistinguishesRatingsFromCounts) {
  const std::vector<std::pair<std::vector<double>, std::string>> cases{
      {{1, 2, 3, 4, 5, 5, 4}, "ratings"},
      {{1, 1, 1, 1, 2, 2, 5}, "ratings"},
      {{-9.5, 0.25, 3, 10, 7, -2, 1}, "ratings"},
      {{20, 55, 80, 100, 95, 70, 60}, "ratings"},
      {{1, 1, 1, 1, 1, 2, 3}, "counts"},
      {{1, 1, 1, 1, 1, 2, 2}, "counts"},
      {{0.1, 0.2, 0.3, 0.5, 0.9, 3.1, 7.7}, "counts"},
      {{2, 3, 4, 6, 9, 20, 45}, "counts"},
  };
  for (const auto& [values, feedback] : cases) {
    for (const char* header : {"", "user,item,value\n"})
      EXPECT_EQ(read_log_text(make_cyclic_log(header, values)).summary.feedback, feedback)
          << values[5] << header;
  }
}

TEST_F(InferenceTest, AmbiguousValuesSuggestAnOption) {
  const std::vector<std::pair<std::vector<double>, std::string>> cases{
      {{1, 2, 3, 4, 5, 5, 99}, "pass unrated=99"},
      {{-1, 1, 2, 3, 4, 5, 5}, "pass unrated=-1"},
      {{-3, -2, 1, 2, 4, 8, 8}, "pass scale=\"-8:8\""},
      {{1, 1, 1, 1, 1, 1, 1, 2, 2, 3, 6}, "would be dislikes; pass feedback=\"counts\""},
  };
  for (const auto& [values, hint] : cases)
    EXPECT_THAT([&] { read_log_text(make_cyclic_log("user,item,rating\n", values)); },
                ThrowsInputError(hint));
  EXPECT_THAT([&] { read_log_text(make_cyclic_log("", {10, 30, 40, 40, 50, 50, 20})); },
              ThrowsInputError("pass scale=\"10:50\""));
  EXPECT_THAT([&] { read_log_text(make_cyclic_log("", {5100, 9200, 7300, 1400, 3500, 8600, 2700})); },
              ThrowsInputError("pass columns=\"user=1,item=2,value=none\""));
}

TEST_F(InferenceTest, AttributesAndOffsetsAreNotValues) {
  const auto get_price = [](size_t, size_t item) { return fmt::format("{}.99", item * item); };
  const auto get_age = [](size_t row, size_t) { return std::to_string(20 + row / 10); };
  const auto get_offset = [](size_t row, size_t) { return std::to_string(row % 10 * (900 + row)); };
  for (const char* header : {"", "user,item,other\n"}) {
    for (const std::string& text :
         {make_log(header, get_price), make_log(header, get_age), make_log(header, get_offset)})
      EXPECT_EQ(read_log_text(text).summary.feedback, "likes") << text.substr(0, 60);
  }
  EXPECT_EQ(read_log_text(make_cyclic_log("user,item,device_type\n", {1, 5, 3})).summary.feedback, "likes");
  EXPECT_THAT([&] { read_log_text(make_cyclic_log("user,item,other\n", {0, 1, 2, 3})); },
              ThrowsInputError("could be the value"));
}

TEST_F(InferenceTest, AnUnknownNameNeedsTheDistributionOfRatings) {
  EXPECT_EQ(read_log_text(make_cyclic_log("user,item,other\n", {5, 4, 5, 3, 4, 1, 5})).summary.feedback,
            "ratings");
  for (const std::vector<double>& values : {std::vector<double>{1, 2, 3, 4, 5}, {0, 1, 1}})
    EXPECT_THAT([&] { read_log_text(make_cyclic_log("user,item,other\n", values)); },
                ThrowsInputError("could be the value"));
}

TEST_F(InferenceTest, EventWordsRequireEventsOption) {
  const auto get_vote = [](size_t row, size_t) { return row % 3 == 0 ? "down" : "up"; };
  EXPECT_THAT([&] { read_log_text(make_log("user,item,thumb\n", get_vote)); },
              ThrowsInputError("events=\"up=1,down=-1\""));
  const auto get_sparse_rating = [](size_t row, size_t) { return row % 9 == 0 ? "buy,5" : "view,"; };
  EXPECT_THAT([&] { read_log_text(make_log("user,item,event,rating\n", get_sparse_rating)); },
              ThrowsInputError("events=\"view=0.1,buy=1\""));
}

TEST_F(InferenceTest, ConstantCheckScansBeyondSample) {
  std::string text;
  for (size_t row = 0; row < 600; ++row)
    text += fmt::format("u{},i{},2024-01-01,{}\n", row % 7, row % 11, row < 550 ? 1 : 5);
  EXPECT_THAT([&] { read_log_text(text); }, ThrowsInputError("column \"4\" could be the value"));
}

TEST_F(InferenceTest, OneErrorHasEveryCauseAndOption) {
  const char* const text =
      "when,buyer_ref,thing,action\n01/02/2024,7,a,view\n03/02/2024,7,b,buy\n03/02/2024,8,b,buy\n";
  EXPECT_THAT(
      [&] { read_log_text(text, {.header = "yes"}); },
      ThrowsInputError("pass them: columns=\"user=buyer_ref,item=thing,value=none,time=when,event=action\", "
                       "events=\"buy=1,view=0.1\", time_format=\"%d/%m/%Y\""));
  EXPECT_EQ(format_interactions(
                read_log_text(text, {.events = "view=0.1,buy=1",
                                     .columns = "user=buyer_ref,item=thing,value=none,time=when,event=action",
                                     .time_format = "%d/%m/%Y"})),
            "7:a=0.1 7:b=1 8:b=1");
}

TEST_F(InferenceTest, DayMonthOrderUsesRowsBeyondSample) {
  std::string text = "user,item,date\n";
  for (size_t row = 0; row < 600; ++row) text += "u,a,01/02/1970\n";
  EXPECT_EQ(read_log_text(text + "u,b,01/13/1970\n").times[0], 86400);
}

TEST_F(InferenceTest, DetectsIdsInNonDefaultPositions) {
  std::string item_first;
  std::string numbered;
  std::string time_first;
  for (size_t row = 0; row < 30; ++row) {
    item_first += fmt::format("p{},c{}\n", row % 3, row);
    numbered += fmt::format("{},{},{}\n", row, 100 + row / 5, 200 + row % 7);
    time_first += fmt::format("{},{},{}\n", 1'700'000'000 + row / 2, 100 + row / 5, 200 + row % 7);
  }
  EXPECT_THAT([&] { read_log_text(item_first); },
              ThrowsInputError("no item has two users; pass columns=\"user=2,item=1\""));
  EXPECT_EQ(read_log_text(item_first, {.columns = "user=1,item=2"}).summary.users, 3);
  EXPECT_THAT([&] { read_log_text(numbered); }, ThrowsInputError("columns=\"user=2,item=3\""));
  EXPECT_THAT([&] { read_log_text(time_first); }, ThrowsInputError("columns=\"user=2,item=3,time=1\""));
  EXPECT_EQ(read_log_text("u,view,a\nu,buy,b\n", {.events = "view=1,buy=2"}).summary.columns,
            "user=1, item=3, event=2");
}

TEST_F(InferenceTest, DroppingMostRowsIsAnError) {
  const std::string guests =
      "user,item,order\nu,a,1\n" +
      std::string(std::from_range, std::views::repeat(std::string_view(",a,2\n"), 30) | std::views::join);
  EXPECT_THAT([&] { read_log_text(guests); }, ThrowsInputError("30 of 31 rows have no user"));
  EXPECT_EQ(read_log_text(guests, {.columns = "user=user,item=item"}).summary.rows, 1);
  EXPECT_EQ(format_interactions(read_log_text(guests, {.columns = "session=order"})), "u:a=1 session:2:a=1");

  const std::string wide =
      make_log("user,item,rating\n", [](size_t row, size_t) { return row < 20 ? "5" : "4,x"; });
  for (const bool skips : {false, true}) {
    EXPECT_THAT([&] { read_log_text(wide, {.skip_bad_rows = skips}); },
                ::testing::ThrowsMessage<InputError>(
                    AllOf(HasSubstr("180 of the first 200"), Not(HasSubstr("skip_bad_rows")))));
  }
}

TEST_F(InferenceTest, SessionReplacesMissingUser) {
  const char* const text = "session_id,user_id,item_id\n7,7,a\n7,NA,b\n8,,b\n,,c\n";
  EXPECT_EQ(format_interactions(read_log_text(text)), "7:a=1 session:7:b=1 session:8:b=1");
  EXPECT_EQ(format_interactions(read_log_text(text, {.columns = "session=none"})), "7:a=1");
}

TEST_F(InferenceTest, DetectsSingleUserHistory) {
  for (const char* text :
       {"a\nb\n", "item\na\nb\n", "a,5\nb,1\n", "item,rating\na,5\nb,1\n", "a,1700000000\nb,1700000001\n",
        "id,title,rating\n70,One,5\n4,Two,1\n", "70,5,2024-01-01\n4,1,2024-01-02\n",
        "Const,Your Rating,Title,IMDb Rating,Year\na,5,One,7.5,1999\nb,1,Two,8.1,2001\n"}) {
    const Histories histories = read_history(text);
    ASSERT_EQ(histories.events.size(), 1) << text;
    ASSERT_EQ(histories.events[0].size(), 2) << text;
    EXPECT_EQ(histories.events[0][0].reward, 1) << text;
  }
  const Dataset groceries = read_log_text("u,green tea\nu,whole milk\n");
  const auto titles = directory.write("titles", "green tea\nwhole milk\n");
  EXPECT_EQ(read_histories(titles, {}, groceries.catalog, groceries.scale).events.at(0).size(), 2);
  EXPECT_EQ(read_history("ann,a\nbob,b\n").users.size(), 2);
  EXPECT_EQ(read_history("a,ann,5\nb,bob,1\n").users[1], "bob");
  EXPECT_THAT([&] { read_history("70,4\n"); }, ThrowsInputError("columns=\"user=none,item=1,value=2\""));
  EXPECT_THAT([&] { read_history("item,who,rating\na,ann,5\nb,bob,1\n"); },
              ThrowsInputError("columns=\"user=who"));
}

}  // namespace
}  // namespace tpgr::testing
