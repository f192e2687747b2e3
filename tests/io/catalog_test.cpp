#include "dataset/catalog.h"

#include "base/archive.h"
#include "io/item_text.h"
#include "io/real_data.h"
#include "support/temporary_directory.h"

namespace tpgr::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;

class CatalogTest : public ::testing::Test {
 protected:
  std::vector<std::string> add_item_text(std::string_view text) {
    return add_items(catalog, directory.write("items", text));
  }
  std::vector<std::string> find_items(std::string_view key, std::string_view value) const {
    std::vector<std::string> ids;
    for (const ItemId item : catalog.find_items(key, value)) ids.emplace_back(catalog.ids[item]);
    return ids;
  }

  TemporaryDirectory directory;
  Catalog catalog;
};

TEST(IdTable, IndexesIdsInOrderOfFirstAppearance) {
  std::vector<std::string> texts(300'000);  // Enough for collisions of the 32-bit hash.
  IdTable table;
  EXPECT_EQ(table.find("0"), kNone);
  for (size_t index = 0; index < texts.size(); ++index)
    ASSERT_EQ(table.intern(texts[index] = std::to_string(index)), index);
  const std::vector<std::string_view> ids(texts.begin(), texts.end());
  std::vector<std::uint32_t> indices(ids.size());
  table.find_all(ids, indices);
  for (size_t index = 0; index < ids.size(); ++index) ASSERT_EQ(indices[index], index);
  EXPECT_EQ(table.find("007"), kNone);
  EXPECT_TRUE(table.is_valid());
}

TEST_F(CatalogTest, ReadsTitlesAndAttributes) {
  add_item_text("movieId,genres,Title\n1,Comedy|Drama,\"One, \"\"The\"\"\"\n2,Drama | Drama,Two\n");
  EXPECT_EQ(catalog.title(0), "One, \"The\"");
  EXPECT_THAT(find_items("genres", "Drama"), ElementsAre("1", "2"));
  EXPECT_THAT(find_items("genres", "War"), IsEmpty());
  EXPECT_THAT([&] { find_items("year", "1999"); }, ThrowsInputError("use one of: genres"));
}

TEST_F(CatalogTest, UsesColumnNumbersAsKeysWithoutHeader) {
  add_item_text("1::Alien: Resurrection::Horror\n2::\"Big::Comedy\n3::12\"::Comedy\n");
  EXPECT_EQ(catalog.title(0), "Alien: Resurrection");
  EXPECT_EQ(catalog.title(1), "\"Big");
  EXPECT_THAT(find_items("3", "Comedy"), ElementsAre("2", "3"));
}

TEST_F(CatalogTest, AddsItemFileAfterDeserialization) {
  add_item_text("id,name,tag\na,A,x\nb,B,x\n");
  const ArchiveFormat format{"TESTFILE", 1, "file"};
  ArchiveWriter writer;
  writer("catalog", catalog);
  writer.write(directory / "saved", format);
  Catalog loaded;
  ArchiveReader(directory / "saved", format)("catalog", loaded);
  catalog = std::move(loaded);

  EXPECT_THAT(add_item_text("id,name,tag\nc,C,x\na,,y\n"),
              ElementsAre(HasSubstr("1 of its 2 items are new")));
  EXPECT_EQ(catalog.title(0), "A");
  EXPECT_THAT(find_items("tag", "x"), ElementsAre("b", "c"));
  EXPECT_THAT(find_items("tag", "y"), ElementsAre("a"));
}

TEST_F(CatalogTest, InvalidFileLeavesCatalogUnchanged) {
  EXPECT_THAT([&] { add_item_text("id,title\n1,One\n2,Two, The\n"); }, ThrowsInputError("items:3: 3 cells"));
  EXPECT_THAT([&] { add_item_text("id,title\n1,One\n2,Two\nend of list\n"); },
              ThrowsInputError("items:4: 1 cell"));
  EXPECT_THAT([&] { add_item_text("id,title\n"); }, ThrowsInputError("no items"));
  EXPECT_EQ(catalog.size(), 0);
}

TEST_F(CatalogTest, ReadsIdFiles) {
  EXPECT_THAT(read_ids(directory.write("ids", "item_id\r\n007\r\n\r\n a, b \r\n\"c\"")),
              ElementsAre("007", "a, b", "c"));
  EXPECT_THAT(read_ids(directory.write("ids", "")), IsEmpty());
}

TEST_F(CatalogTest, ReadsPublishedFiles) {
  if (!exists(get_real_data_directory())) GTEST_SKIP() << "no real data in " << get_real_data_directory();
  add_items(catalog, get_real_data_directory() / "ml-latest-small/movies.csv");
  EXPECT_EQ(catalog.size(), 9742);
  EXPECT_EQ(find_items("genres", "Comedy").size(), 3756);
  catalog = {};
  add_items(catalog, get_real_data_directory() / "lastfm/artists.dat");
  EXPECT_EQ(catalog.size(), 17632);
  EXPECT_EQ(catalog.title(catalog.ids.find("1686")), "\"Weird Al\" Yankovic");
}

}  // namespace
}  // namespace tpgr::testing
