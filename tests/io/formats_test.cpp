#include <fmt/format.h>
#include <rapidcheck.h>

#include "base/random.h"
#include "io/item_text.h"
#include "io/items/hierarchy_file.h"
#include "io/items/item_vectors.h"
#include "io/log_text.h"
#include "io/read_dataset.h"
#include "io/real_data.h"
#include "support/packing.h"
#include "tpgr/data.h"

namespace tpgr::testing {
namespace {

using ::testing::Contains;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

class FormatsTest : public LogTextTest {
 protected:
  /// Reads the texts as the files "log" and "log2", and returns their interactions.
  std::string read_rows(const std::vector<std::string>& texts, const ReadOptions& options = {}) const {
    std::vector<std::string> paths;
    paths.reserve(texts.size());
    for (const std::string& text : texts)
      paths.push_back(directory.write(paths.empty() ? "log" : "log2", text));
    return format_interactions(read_dataset(Source::files(paths), options));
  }

  void expect_errors(const Members& cases, const ReadOptions& options = {}) const {
    for (const auto& test_case : cases)
      EXPECT_THAT([&] { read_rows({test_case.first}, options); }, ThrowsInputError(test_case.second));
  }
};

std::string repeat_text(size_t count, std::string_view text) {
  std::string repeated;
  for (; count > 0; --count) repeated += text;
  return repeated;
}

TEST_F(FormatsTest, JsonKeepsIdsAsWrittenAndTakesKeysInAnyOrder) {
  EXPECT_EQ(read_rows({R"({"user": 123456789012345678901234, "item": 1.50, "rating": 1.234}

  {"rating": "5", "extra": {"user": 9}, "\u0069tem": "caf\u00e9 \"x\"", "user": "u"}
{"user": "u", "item": "silent", "rating": NaN}
{"user": null, "item": "guest", "rating": 2}
{"item": "silent", "user": "v"})"}),
            "123456789012345678901234:1.50=-1 u:café \"x\"=1");
  EXPECT_EQ(read_rows({"{\"user\":1,\"item\":2,\"liked\":true}\r{\"user\":1,\"item\":3,\"liked\":false}\r"}),
            "1:2=1");
  EXPECT_EQ(read_rows({R"([{"user": "}\\", "item": "\"{"}, {"user": 3, "item": 4}])"}), "}\\:\"{=1 3:4=1");
  EXPECT_EQ(read_rows({"// Export\n```json\n{\"user\": 1, \"item\": 2},\n```\n"}), "1:2=1");
  EXPECT_EQ(read_rows({"{7d44},{a}\n{7d44},{b}\n"}), "{7d44}:{a}=1 {7d44}:{b}=1");
}

TEST_F(FormatsTest, JsonFindsKeysAfterTheSample) {
  EXPECT_EQ(read_rows({repeat_text(600, "{\"user\": 1, \"item\": 2}\n") +
                       R"({"user": 1, "item": 3, "rating": 4})"}),
            "1:3=1");
  expect_errors({{repeat_text(600, "{\"user\": 1, \"item\": 2, \"quantity\": 1}\n") +
                      R"({"user": 1, "item": 3, "rating": 4, "quantity": 2})",
                  "could be the value"}});
}

TEST_F(FormatsTest, JsonErrorsIncludeLineNumber) {
  const std::string good = "{\"user\": 1, \"item\": 2}\n\n";
  expect_errors({{good + R"({"user": 1, "item": )", "log:3: "},
                 {good + R"({"user": 1, "item": 2}{"user": 1, "item": 3})", "log:3: more follows"},
                 {good + R"({"user": 1, "item": [2]})", "log:3: \"item\" holds a list"},
                 {good + R"({"user": 1, "item": two})", "log:3: \"two\" is not a JSON value"},
                 {good + R"({"user": 1, "item": "\u0000"})", "log:3: the text"},
                 {good + "{\"a\":" + repeat_text(64, "[") + repeat_text(64, "]") + "}",
                  "log:3: JSON is nested more than 64"},
                 {repeat_text(30'000, good) + "[]", "log:60001: "},
                 {"{'user': 1, 'item': 2}", "log:1: "},
                 {"[[1, 2], [3, 4]]", "JSON without keys"},
                 {"[" + good + ",", "not closed"},
                 {R"({"rows": 1})", "found one key"}});
  EXPECT_EQ(read_rows({R"({"rows": [{"user": 1, "item": 2}]})"}), "1:2=1");
  EXPECT_EQ(read_rows({good + "{\"user\"\n" + R"({"user": 3, "item": 4})"}, {.skip_bad_rows = true}),
            "1:2=1 3:4=1");
  expect_errors({{"[" + good + R"(, {"user": "1, "item": 2}, )" + good + "]", "log:3: "}},
                {.skip_bad_rows = true});
}

TEST_F(FormatsTest, LargeJsonAndBlocksReadLikeCsv) {
  Random random(2);
  std::string csv;
  std::string lines;
  std::string array = "[";
  std::string blocks;
  for (size_t row = 0, item = 0; row < 40'000; ++row) {
    if (row == 0 || random.uniform_index(5000) == 0) blocks += fmt::format("{}:\r\n", ++item);
    const auto [user, rating] = std::array{random.uniform_index(1'000'000), random.uniform_index(5)};
    csv += fmt::format("{},{},{}\n", user, item, rating);
    blocks += fmt::format("{},{}\r\n", user, rating);
    const std::string object = fmt::format(R"({{"user": {}, "item": {}, "rating": {}}})", user, item, rating);
    lines += object + '\n';
    array += object + ',';
  }
  array.back() = ']';
  const std::string expected = read_rows({csv});
  for (const std::string& text : {lines, array, blocks})
    EXPECT_TRUE(read_rows({text}) == expected) << text.substr(0, 50);
}

TEST_F(FormatsTest, CorruptJsonLineDoesNotAffectOthers) {
  EXPECT_TRUE(rc::check([&](std::uint64_t seed) {
    constexpr std::string_view kSyntaxBytes = "{}[]\",:\\ \n1";
    Random random(seed);
    std::string row = R"({"user": "a\n", "x": [1, {"y": [null]}, "z"], "item": 7})";
    for (int edit = 0; edit < 2; ++edit)
      row[random.uniform_index(row.size())] = kSyntaxBytes[random.uniform_index(kSyntaxBytes.size())];
    const std::string good = "{\"user\": 1, \"item\": 2}\n";
    RC_ASSERT(read_rows({good + row + '\n' + good}, {.columns = "user,item,none,none", .skip_bad_rows = true})
                  .starts_with("1:2=1"));
  }));
}

TEST_F(FormatsTest, ReadsItemIdVectorAndTreeFilesAsJson) {
  Catalog catalog;
  add_items(catalog, directory.write(
                         "items", R"({"title": "Up", "id": 1, "genres": ["Kids", ["Air"]], "rank": {"a": 1}}
{"id": "b", "year": 1995, "genres": "Air"})"));
  EXPECT_EQ(catalog.title(0), "Up");
  EXPECT_THAT(catalog.find_items("genres", "Air"), ElementsAre(0, 1));
  EXPECT_THAT(catalog.find_items("year", "1995"), ElementsAre(1));
  EXPECT_EQ(catalog.attributes.keys().size(), 2);
  for (const char* row : {R"({"artist": "Abba", "id": "x"})", R"({"brand": "Acme", "asin": "x"})"}) {
    Catalog one;
    add_items(one, directory.write("items", row));
    EXPECT_EQ(one.ids[0], "x") << row;
  }
  EXPECT_THAT(read_ids(directory.write("ids", R"([{"why": "old", "id": 7}, {"id": "x"}])")),
              ElementsAre("7", "x"));

  const std::string vectors = "{\"vector\": [1.234, -2], \"id\": 1}\n";
  EXPECT_THAT(read_item_vectors(directory.write("vectors", vectors)).values.row(0).first(2),
              ElementsAre(1.234F, -2));
  EXPECT_THAT(
      [&] { read_item_vectors(directory.write("vectors", vectors + R"({"vector": [1, 2, 3], "id": 2})")); },
      ThrowsInputError("vectors:2: \"vector\" has 3 values"));

  std::vector<std::string> read_notes;
  const auto tree =
      directory.write("tree", R"([{"item": 1, "path": ["A", "B"]}, {"item": "b", "path": "A/B"}])");
  EXPECT_THAT(read_hierarchy(tree, catalog.ids, read_notes).groups, ElementsAre(2, 2));
}

TEST_F(FormatsTest, BlockErrorsIncludeFileAndLine) {
  EXPECT_EQ(read_rows({"1:\n7\n2:,,\n3:\n8\n7"}), "7:1=1 7:3=1 8:3=1");
  EXPECT_THAT([&] { read_rows({"1:\n7,3,2005-09-06", "2:\n7,4,2005-09-06\n8,x,2005-09-06\n"}); },
              ThrowsInputError("log2:3: rating \"x\""));
}

TEST_F(FormatsTest, MultipleFilesNeedCompatibleSchemas) {
  EXPECT_EQ(read_rows({"u,a,1\nv,a,1\n", "item,user,rating\na,u,5\n"}), "u:a=1 v:a=-1");
  EXPECT_THAT([&] { read_rows({"u,a\n", "u,b,4\n"}); }, ThrowsInputError("log2 has a value column and"));
  EXPECT_THAT([&] { read_rows({"u,a,2020-01-01\n", "u,b\n"}); }, ThrowsInputError("columns=\"time=none\""));
  EXPECT_EQ(read_rows({"u,a,2020-01-01\n", "u,b\n"}, {.columns = "time=none,value=none"}), "u:a=1 u:b=1");
  EXPECT_THAT([&] { read_rows({"user,item,rating\nu,a,1\n", "user,item,plays\nu,b,9\n"}); },
              ThrowsInputError("do not mix"));

  const Source parts =
      Source::files({directory.write("a", "item,user\n1,2\n1,\n"), directory.write("b", "3,4\n,4\n3\n")});
  const DataSummary summary = read_dataset(parts, {.skip_bad_rows = true}).summary;
  EXPECT_EQ(summary.rows, 2);
  EXPECT_EQ(summary.skipped_rows, 1);
  EXPECT_EQ(summary.rows_without_user, 2);
  EXPECT_THAT(summary.files, ElementsAre(HasSubstr("a: comma-separated, with a header; user=user"),
                                         HasSubstr("b: comma-separated, no header; user=1")));
  EXPECT_THAT(summary.notes, Contains(HasSubstr("b: it has no header")));
  EXPECT_THAT([&] { read_ids(parts); }, ThrowsInputError("give one"));
}

TEST_F(FormatsTest, MultipleFilesNeedOneScale) {
  const std::string stars = "user,item,rating\n" + repeat_text(10, "u,a,1\nu,b,5\n");
  for (const char* other : {"user,item,score\nv,a,100\n", "user,item,clicked\nv,a,1\n", "v,a,10\n"})
    EXPECT_THAT([&] { read_rows({stars, other}); }, ThrowsInputError("scale=\"LOW:HIGH\"")) << other;
  EXPECT_EQ(read_rows({stars, "v,a,9\n"}, {.scale = "1:9"}), "u:a=-1 u:b=0 v:a=1");
  EXPECT_EQ(read_rows({stars, "v,a,1\n"}), "u:a=-1 u:b=1 v:a=-1");
}

TEST_F(FormatsTest, ChecksSpanMultipleFiles) {
  const auto read_notes = [&](std::string_view one, std::string_view other) {
    return read_dataset(Source::files({directory.write("a", one), directory.write("b", other)}), {})
        .summary.notes;
  };
  EXPECT_THAT([&] { read_notes("user,item,event\nu,a,view\n", "user,item,event\nu,b,refund\n"); },
              ThrowsInputError("events=\"view=0.1,refund=-1\""));
  EXPECT_THAT(read_notes("3,4\n", "item,user\n1,2\n"), ElementsAre(HasSubstr("a: it has no header")));
  EXPECT_THAT([&] { read_dataset(Source::files({directory / "a", directory / "./a"}), {}); },
              ThrowsInputError("given twice"));
}

TEST_F(FormatsTest, BlocksMayOmitRatingColumn) {
  EXPECT_EQ(read_log_text("1:\n7,2005-09-06\n").summary.columns, "user=user, item=movie, time=date");
}

TEST_F(FormatsTest, EncodingIsNeverGuessed) {
  const std::string utf16("\xFF\xFEu\0,\0\xE9\0", 8);
  EXPECT_EQ(read_rows({"u,\x80\xE9\n"}, {.encoding = "windows-1252"}), "u:€é=1");
  EXPECT_EQ(read_rows({compress(utf16, "gzip")}, {.encoding = "utf-16"}), "u:é=1");
  EXPECT_EQ(read_rows({repeat_text(100'000, "u,\xE9\n")}, {.encoding = "latin1"}), "u:é=1");
  expect_errors({{"u,a\nu,\xE9\n", "log:2: not UTF-8 text; pass its encoding, as in encoding="},
                 {utf16, "encoding=\"utf-16\""}});
  expect_errors({{"u,a\r\nu,\x81\n", "log:2: not windows-1252 text"}}, {.encoding = "windows-1252"});
  expect_errors({{"\uFEFFu,é\n", "byte-order mark says UTF-8"}}, {.encoding = "latin1"});
  EXPECT_EQ(read_rows({"\uFEFFu,é\n"}, {.encoding = "UTF8"}), "u:é=1");
  expect_errors({{"u,a\n", "unknown encoding \"klingon\""}}, {.encoding = "klingon"});
}

TEST_F(FormatsTest, FindsRatingsAndTitlesInMovieLensArchives) {
  const std::string junk("\0\5\26\7", 4);
  const Members small{{"ml/", ""},
                      {"ml/tags.csv", "userId,movieId,tag\n9,9,fun\n"},
                      {"ml/ratings.csv", "userId,movieId,rating\n1,2,4\n"},
                      {"ml/.ratings.csv", junk},
                      {"__MACOSX/ml/ratings.csv", junk},
                      {"ml/movies.csv", "movieId,title\n2,Léon\n"}};
  const Members million{
      {"movies.dat", "2::L\xE9on::Crime\n"}, {"ratings.dat", "1::2::4\n"}, {"users.dat", "1::F\n"}};
  const Members ten_million{
      {"movies.dat", "2::Léon::Crime\n"}, {"ratings.dat", "1::2::4\n"}, {"tags.dat", ""}};
  const Members first{
      {"u.data", "1\t2\t4\n"}, {"u1.base", ""}, {"u.item", "2|L\xE9on||0|1\n"}, {"u.user", ""}};
  for (const Members& members : {small, million, ten_million, first}) {
    const auto path = directory.write("ml.zip", pack(members));
    for (const Data& data : {Data::read(path), Data::read(directory.write("log", "1,2\n"), {}, path)}) {
      EXPECT_EQ(format_interactions(data.dataset()), "1:2=1");
      EXPECT_EQ(data.dataset().catalog.title(0), "Léon");
    }
  }
  const auto path = directory.write("ml.zip", pack(million));
  EXPECT_THAT(
      Data::read(path).summary().files,
      ElementsAre(HasSubstr("ml.zip:ratings.dat: zip, ::-separated"),
                  HasSubstr("ml.zip:movies.dat: zip, latin1 (Latin-1 as published; encoding=\"utf-8\"")));
  EXPECT_EQ(Data::read(path, {}, directory.write("items", "id,title\n2,Mine\n")).dataset().catalog.title(0),
            "Mine");
}

TEST_F(FormatsTest, AmbiguousArchiveRequiresMemberName) {
  const std::string two =
      pack({{"b/log.csv", "u,b\n"}, {"a/log.csv", compress("u,a\n", "gzip")}, {"README", ""}});
  const std::string path = directory.write("two.zip", two);
  EXPECT_EQ(format_interactions(read_dataset(path + ":b/log.csv", {})), "u:b=1");
  EXPECT_EQ(format_interactions(read_dataset(path + ":*.csv", {})), "u:a=1 u:b=1");
  EXPECT_THAT([&] { read_dataset(path + ":log.csv", {}); }, ThrowsInputError("several members match"));
  EXPECT_THAT([&] { read_dataset(path + ":other", {}); }, ThrowsInputError("no member \"other\""));
  EXPECT_EQ(format_interactions(read_dataset(directory.write("two.zip:plain", "u,c\n"), {})), "u:c=1");
  EXPECT_EQ(Source(path + ":b/log.csv").path_to(path), path + ":b/log.csv");
  expect_errors({{two, "name one of a/log.csv, b/log.csv, as in "},
                 {pack({{"ratings.csv", "u,a\n"}, {"ratings_new.csv", "u,b\n"}}), "cannot tell"},
                 {pack({{"\x1b[2J", ""}, {"b", ""}}), "?[2J"},
                 {two.substr(0, two.size() / 2), "cannot be read to its end"},
                 {pack({{"inner.zip", two}}), "an archive inside an archive"},
                 {pack({{"README", "hello"}}), "no data file"},
                 {pack({{"xl/workbook.xml", ""}}), "Excel"}});
}

TEST_F(FormatsTest, RejectsDecompressionBombs) {
  // Concatenated frames, which expand to 100 GB.
  const auto make_huge_input = [](const std::string& piece) {
    return repeat_text(100'000, compress(repeat_text(1'000'000 / piece.size(), piece), "zstd"));
  };
  expect_errors({{make_huge_input("user,item\n"), "expands to over 200 times"},
                 {make_huge_input(std::string(100, '\n')), "without a row"},
                 {make_huge_input(std::string(100, 'x')), "without a row"}});
}

TEST_F(FormatsTest, ReadsAZipOfMovieLensLikeItsFiles) {
  const std::filesystem::path data = get_real_data_directory() / "ml-latest-small";
  if (!exists(data)) GTEST_SKIP() << "no real data in " << data;
  Members members{{"ml/links.csv", "movieId,imdbId\n"}, {"ml/tags.csv", "userId,movieId,tag\n"}};
  for (const std::string name : {"README.txt", "movies.csv", "ratings.csv"})
    members.emplace_back("ml/" + name, directory.read((data / name).string()));
  const Data zipped = Data::read(directory.write("ml.zip", pack(members)));
  EXPECT_EQ(zipped.summary().rows, 100'836);
  EXPECT_EQ(zipped.summary().items, 9742);
  EXPECT_EQ(zipped.dataset().catalog.title(0), "Toy Story (1995)");
}

}  // namespace
}  // namespace tpgr::testing
