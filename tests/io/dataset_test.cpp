#include "io/read_dataset.h"

#include <fmt/core.h>
#include <rapidcheck.h>
#include <sys/stat.h>

#include <numeric>
#include <thread>

#include "base/archive.h"
#include "base/parallel.h"
#include "base/random.h"
#include "io/log_text.h"
#include "io/real_data.h"
#include "support/packing.h"

namespace tpgr::testing {
namespace {

using ::testing::Contains;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

std::uint64_t compute_fingerprint(const Dataset& data) {
  ArchiveWriter writer;
  writer("users", data.users);
  writer("catalog", data.catalog);
  writer("interactions", data.interactions);
  return writer.compute_fingerprint();
}

class DatasetTest : public LogTextTest {
 protected:
  /// Reads a log with one row per value, after the header `text`.
  Dataset read_values(const std::vector<int>& values, std::string text = "") const {
    for (size_t row = 0; row < values.size(); ++row) text += fmt::format("u,i{},{}\n", row, values[row]);
    return read_log_text(text);
  }
  Histories read_history_text(std::string_view text, const RewardScale& scale) const {
    Catalog catalog;
    for (const char* id : {"a", "b"}) catalog.ids.intern(id);
    return read_histories(directory.write("log", text), {}, catalog, scale);
  }
};

TEST_F(DatasetTest, ReadsEveryTextFormat) {
  for (const char* text : {
           "7,007,5\n7,7,1.0\n8,7,3",
           "7::007::5::978300760\r7::7::1::978300761\r8::7::3::978300762\r",
           "  7   007  5 \n7 7 1\n\n8 7 3\n",
           "7 007 5,0\n7 7 1,0\n8 7 3,0\n",
           "sep=;\n7;007;5,0\n;;\n7;7;1\n8;7;3\n",
           "\xEF\xBB\xBF\"Book-Rating\",ISBN,x,\"User-ID\"\r\n5,007,\"a\r\nb\",7\r\n1,7,,7\r\n3,7,,8\r\n",
           "My export\nMade on Monday, by me\n\nuser, item, stars\n7, 007, 5\n7, 7, 1\n8, 7, 3\n",
           "# user item rating\n7 007 5\n7 7 1\n8 7 3\n",
           "wer|was|note\n7|007|5\n7|7|1\n8|7|3\n",
           ",user,item,price,grade\n0,7,007,2,5\n1,7,7,2,1\n2,8,7,2,3\n",
           "7\t7\t2020-01-02\t1\n7\t007\t2020-01-01\t5\n8\t7\t2020-01-01\t3\n",
       }) {
    EXPECT_EQ(format_interactions(read_log_text(text)), "7:007=1 7:7=-1 8:7=0") << text;
  }
}

TEST_F(DatasetTest, PrefersSeparatorOutsideQuotes) {
  EXPECT_EQ(format_interactions(read_log_text("u0,\"i0;z\",5\nu0,\"i1;z\",1\n")), "u0:i0;z=1 u0:i1;z=-1");
}

TEST_F(DatasetTest, RandomTablesRoundTrip) {
  EXPECT_TRUE(rc::check([&](std::uint64_t seed) {
    Random random(seed);
    const auto pick = [&](const std::vector<std::string>& options) {
      return options[random.uniform_index(options.size())];
    };
    const std::string separator = pick({",", "\t", ";", "|", " ", "::", " , "});
    const std::string line_end = pick({"\n", "\r\n", "\r", "\n\n"});
    std::string text = pick({"", "\xEF\xBB\xBF"}) + pick({"", "# title" + line_end}) +
                       pick({"", fmt::format("userId{0}ITEM{0}rating{1}", separator, line_end)});
    std::string expected;
    for (size_t row = 0, rows = 2 + random.uniform_index(30); row < rows; ++row) {
      const std::string special = pick({"", "é", ",", ";", " x", "|", "\"", "\n"});
      const std::string item = fmt::format("\"i{}{}z\"", row, special == "\"" ? "\"\"" : special);
      text += fmt::format("u{1}{0}{2}{0}{3}{4}", separator, row / 3, item, row % 2 == 0 ? 5 : 1, line_end);
      expected +=
          fmt::format("{}u{}:i{}{}z={}", row == 0 ? "" : " ", row / 3, row, special, row % 2 == 0 ? 1 : -1);
    }
    RC_ASSERT(format_interactions(read_log_text(text, {.columns = "user=1,item=2", .layout = "rows"})) ==
              expected);
  }));
}

TEST_F(DatasetTest, ResultIsIndependentOfThreadsAndQuoting) {
  Random random(1);
  std::string plain;
  std::string quoted = "user,review,item,rating\n";
  for (int row = 0; row < 150'000; ++row) {
    const auto [user, item, rating] =
        std::array{random.uniform_index(5000), random.uniform_index(20'000), random.uniform_index(5)};
    plain += fmt::format("{}\t{}\t{}\n", user, item, rating);
    quoted += fmt::format("{},\"good\n1,2,3,4\n\",{},{}\n", user, item, rating);
  }
  std::uint64_t expected = 0;
  run_with_threads(1, [&] { expected = compute_fingerprint(read_log_text(plain)); });
  EXPECT_EQ(compute_fingerprint(read_log_text(plain)), expected);
  EXPECT_EQ(compute_fingerprint(read_log_text(quoted)), expected);
  EXPECT_THAT([&] { read_log_text(quoted + "1,,2,x\n"); }, ThrowsInputError("log:450002: rating \"x\""));
}

TEST_F(DatasetTest, ReadsCompressedFilesAndPipes) {
  std::string text;
  for (int row = 0; row < 1000; ++row) text += fmt::format("{},{}\n", row % 7, row * row % 101);
  const std::string expected = format_interactions(read_log_text(text));
  for (const char* filter : {"gzip", "xz", "zstd"}) {
    const std::string packed = compress(text, filter);
    EXPECT_EQ(format_interactions(read_log_text(packed)), expected);
    EXPECT_THAT([&] { read_log_text(packed.substr(0, packed.size() / 2)); },
                ThrowsInputError("cannot be read to its end"));
  }
  ASSERT_EQ(mkfifo((directory / "pipe").c_str(), 0600), 0);
  const std::jthread writer([&] { directory.write("pipe", text); });
  EXPECT_EQ(format_interactions(read_dataset(directory / "pipe", {})), expected);
}

TEST_F(DatasetTest, ErrorsNameTheirCause) {
  const std::vector<std::pair<std::string, std::string>> cases{
      {"", "empty"},
      {"user,item\n", "no usable rows"},
      {"1\n2\n", "one column"},
      {std::string("ABC1\0\0", 6), "binary"},
      {"1,2\n3,caf\xE9\n", "log:2: not UTF-8"},
      {"user,item,rating\n1,2,3\n1,3,n/a\n",
       "log:3: rating \"n/a\" is not a number; fix the row or pass " + format_switch("skip-bad-rows")},
      {"a,b,3\r\na,c,4\r\na,d,inf\r\n", "log:3: value \"inf\""},
      {"a,b,bad\na,c,4\na,d,5\n", "log:1: value \"bad\""},
      {"user,item,plays\n1,2,1,234\n", "log:2: 4 cells"},
      {"user;item;plays\n1;2;1,234\n", format_option("decimal", "point")},
      {"user;item;plays\n1;2;1.234\n1;3;567\n", format_option("decimal", "point")},
      {"user,item\n1,\"2\n3,4\n", "log:2: a quote is not closed"},
      {"user,item\n1,2\nuser,item\n", "log:3: the header is repeated"},
      {"user,item,rating,score\n1,2,3,4\n", format_option("columns", "user=user,item=item,value=rating")},
      {"1,2,3,4\n1,3,5,2\n", format_option("columns", "user=1,item=2,value=3")},
      {"1,2,view\n1,3,buy\n", format_option("events", "view=0.1,buy=1")},
      {"rating,x,item\n1,2,3\n", R"(columns="user=)"},
      {"who,what\n1,2\n", format_option("header", "yes")},
      {"user,what\nann,dune\n", format_option("header", "yes")},
      {"user,item,date\n1,2,01/02/2024\n", format_option("time-format", "%d/%m/%Y")},
      {"user,item,date\n1,2,2024-01-30\n1,2,2024-02-30\n", "log:3: time"},
      {"1,2,0\n", "no row has a reaction"},
      {"1," + std::string(2000, '7'), "longer than 1024 bytes"},
      {"1,2\n1," + std::string(2'000'000, 'x'), "log:2: the row is longer"},
      {std::string(2'000'000, 'x'), "log:1: the row is longer"},
  };
  for (const auto& test_case : cases)
    EXPECT_THAT([&] { read_log_text(test_case.first); }, ThrowsInputError(test_case.second));
  EXPECT_THAT([&] { read_dataset(directory / "absent", {}); }, ThrowsInputError("check the path"));
}

TEST_F(DatasetTest, OptionsResolveAmbiguity) {
  EXPECT_EQ(format_interactions(read_log_text("x,y,z\na,b,c\n", {.columns = "user=Z,item=1"})), "c:a=1");
  EXPECT_EQ(format_interactions(read_log_text("1,2,view\n", {.columns = "2,1,none"})), "2:1=1");
  EXPECT_EQ(format_interactions(read_log_text("who,what\n1,2\n", {.header = "yes"})), "1:2=1");
  EXPECT_EQ(read_log_text("1;2;1,234\n1;3;1\n", {.feedback = "ratings", .decimal = "point"}).scale.high,
            1234);
  EXPECT_EQ(read_log_text("1,2,02/01/1970\n", {.time_format = "%d/%m/%Y"}).times[0], 86400);
  EXPECT_EQ(format_interactions(read_log_text("1,2,4\n", {.scale = "1:5"})), "1:2=0.5");
  EXPECT_THAT([&] { read_log_text("1,2,6\n", {.scale = "1:5"}); },
              ThrowsInputError("log:1: rating 6 is outside"));
  EXPECT_THAT([&] { read_log_text("1,2,6\n", {.scale = "5"}); }, ThrowsInputError(format_option("scale")));
  EXPECT_THAT([&] { read_log_text("1,2\n", {.columns = "user=9"}); }, ThrowsInputError("no column \"9\""));
}

TEST_F(DatasetTest, ReportsSkippedRows) {
  const Dataset data =
      read_log_text("user,item,rating\na,x,1\n,x,2\nb,y,?\nc,z,\na,w,5\n", {.skip_bad_rows = true});
  EXPECT_EQ(format_interactions(data), "a:x=-1 a:w=1");
  EXPECT_EQ(data.summary.rows, 3);
  EXPECT_EQ(data.summary.users, 2);
  EXPECT_EQ(data.summary.items, 3);
  EXPECT_THAT(data.summary.notes,
              ElementsAre(HasSubstr("log:4"), HasSubstr("1 row(s) with no user"), HasSubstr("no reaction")));
}

TEST_F(DatasetTest, ReadsTimes) {
  for (const std::string time : {"1577836800", "1577836800000", "20200101", "2020-01-01", "2020/01/01 00:00",
                                 "1 Jan 2020", "2020-01-01T00:00:00Z", "2020-01-01 01:30:00.000+01:30"}) {
    const Dataset data = read_log_text("1,2," + time);
    EXPECT_EQ(data.scale.kind, FeedbackKind::kLikes);
    EXPECT_THAT(data.times, ElementsAre(1577836800)) << time;
  }
}

TEST_F(DatasetTest, InfersFeedbackKind) {
  const auto make_range = [](int low, int high) {
    std::vector<int> values;
    for (int value = high; value >= low; --value) values.push_back(value);
    return values;
  };
  for (const auto& values : {make_range(1, 5), make_range(1, 10), make_range(0, 100), make_range(-10, 10)}) {
    EXPECT_EQ(read_values(values).summary.feedback, "ratings");
  }
  EXPECT_EQ(read_values({5, 5}).summary.feedback, "likes");
  EXPECT_EQ(format_interactions(read_values({0, 1})), "u:i1=1");
  EXPECT_EQ(read_values({1, 1, 2, 3, 5, 20, 90, 700}).summary.feedback, "counts");
  EXPECT_EQ(format_interactions(read_values({1, 3}, "user,item,plays\n")), "u:i0=0.5 u:i1=1");

  std::vector<int> with_outlier{50};
  for (int row = 0; row < 500; ++row) with_outlier.push_back(1 + row % 5);
  EXPECT_THAT([&] { read_values(with_outlier); }, ThrowsInputError(format_option("unrated", "50")));
  with_outlier[0] = 0;
  EXPECT_THAT(read_values(with_outlier).summary.notes, Contains(HasSubstr("outliers")));
}

TEST_F(DatasetTest, MergesRepeatedPairs) {
  const Dataset data = read_log_text("user,item,rating,time\nu,a,5,3\nu,a,1,1\nu,b,2,2\nu,b,4,2\nu,a,,4\n");
  EXPECT_EQ(format_interactions(data), "u:b=0.5 u:a=1");
  EXPECT_THAT(data.times, ElementsAre(2, 3));
  EXPECT_EQ(data.summary.repeated_pairs, 3);
  EXPECT_EQ(format_interactions(read_log_text("u,a,1\nu,a,0\n")), "u:a=1");
  EXPECT_EQ(format_interactions(read_log_text("user,item,quantity\nu,a,1\nu,b,4\nu,c,1\nu,a,2\nu,b,-4\n")),
            "u:c=0.5 u:a=1");
}

TEST_F(DatasetTest, ReadsHistories) {
  const RewardScale stars{FeedbackKind::kRatings, 1, 5, true};
  const Histories histories = read_history_text("user,item,rating\nu,b,\nv,gone,3\nu,a,0.5\n", stars);
  ASSERT_EQ(histories.events.size(), 2);
  ASSERT_EQ(histories.events[0].size(), 2);
  EXPECT_EQ(histories.events[0][0].item, 1);
  EXPECT_EQ(histories.events[0][0].reward, Reward());
  EXPECT_EQ(histories.events[0][1].reward, -1);
  EXPECT_EQ(histories.unknown_row_count, 1);
  EXPECT_THAT(histories.summary.notes, Contains(HasSubstr("nearest end")));

  EXPECT_THAT([&] { read_history_text("u,a,8\n", stars); }, ThrowsInputError("log:1: rating 8 is outside"));
  EXPECT_EQ(read_history_text("u,a\n", stars).events[0][0].reward, 1);
  EXPECT_EQ(read_history_text("u,a,\n", stars).events[0][0].reward, Reward());
  EXPECT_EQ(read_history_text("user,item,rating\n", stars).users.size(), 0);
}

TEST_F(DatasetTest, HistoriesKeepRepeatsAndTimes) {
  using ::testing::FieldsAre;
  const Histories histories =
      read_history_text("user,item,click,time\nu,a,1,30\nu,a,0,10\nu,gone,1,15\nu,b,1,20\nu,b,0,40\n", {});
  EXPECT_THAT(histories.events.at(0),
              ElementsAre(FieldsAre(0, 1, false, 10, true), FieldsAre(1, 1, false, 20, false),
                          FieldsAre(0, 1, true, 30, false), FieldsAre(1, Reward(), true, 40, false)));
}

TEST_F(DatasetTest, RejectsOptionsThatConflictWithModelScale) {
  const RewardScale stars{FeedbackKind::kRatings, 1, 5, true};
  const auto log = directory.write("log", "u,a,5\n");
  EXPECT_EQ(format_interactions(read_dataset(log, {.feedback = "ratings", .scale = "1:5"}, &stars)), "u:a=1");
  EXPECT_THAT([&] { read_dataset(log, {.scale = "1:10"}, &stars); }, ThrowsInputError("the model fixes"));
  EXPECT_THAT([&] { read_histories(log, {.feedback = "likes"}, {}, stars); },
              ThrowsInputError("the model fixes"));
}

TEST(CsrMatrix, TransposesAndSelects) {
  EXPECT_TRUE(rc::check([](std::uint64_t seed) {
    Random random(seed);
    CsrMatrix matrix{.column_count = random.uniform_index(100)};
    for (size_t rows = random.uniform_index(1500); rows > 0; --rows) {
      std::vector<SparseEntry> row;
      for (size_t column = random.uniform_index(50); column < matrix.column_count;
           column += 1 + random.uniform_index(50)) {
        row.push_back({static_cast<std::uint32_t>(column), random.uniform_signed()});
      }
      matrix.add_row(row);
    }
    std::vector<UserId> all_rows(matrix.row_count());
    std::ranges::iota(all_rows, 0);
    const CsrMatrix round_trip = matrix.transpose().transpose().select_rows(all_rows);
    RC_ASSERT(
        (round_trip.starts == matrix.starts && view_bytes(round_trip.entries) == view_bytes(matrix.entries)));
  }));
}

TEST(RealData, ReadsPublishedLogs) {
  if (!exists(get_real_data_directory())) GTEST_SKIP() << "no real data in " << get_real_data_directory();
  const auto describe = [](const char* name) {
    const DataSummary summary = read_dataset(get_real_data_directory() / name, {}).summary;
    return fmt::format("{} {} {}", summary.rows, summary.users, summary.feedback);
  };
  EXPECT_EQ(describe("ml-latest-small/ratings.csv"), "100836 610 ratings");
  EXPECT_EQ(describe("lastfm/user_artists.dat"), "92834 1892 counts");
  EXPECT_EQ(describe("online-retail/online_retail.csv.xz"), "406829 4372 counts");
}

}  // namespace
}  // namespace tpgr::testing
