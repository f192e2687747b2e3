#include <fmt/core.h>

#include "base/archive.h"
#include "io/item_text.h"
#include "support/temporary_directory.h"

namespace tpgr::testing {
namespace {

using ::testing::Contains;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;

class ItemFileTest : public ::testing::Test {
 protected:
  /// Replaces the catalog by one with these `;`-separated ids and nothing else.
  void reset_catalog(std::string_view ids = "") {
    catalog = {};
    for (const std::string_view id : split(ids, ';')) catalog.ids.intern(id);
  }
  std::vector<std::string> describe_items(std::string_view text, const std::string& item_columns = "") {
    return add_items(catalog, directory.write("items", text), {.item_columns = item_columns},
                     ItemFileUse::kDescribe);
  }
  void update_items(std::string_view text) { add_items(catalog, directory.write("items", text)); }
  std::vector<std::string> select_ids(std::string_view text, const ReadOptions& options = {}) const {
    return read_ids(directory.write("ids", text), catalog.ids, options);
  }
  std::string_view get_title(std::string_view id) const { return catalog.title(catalog.ids.find(id)); }
  std::vector<std::string> find_items(std::string_view key, std::string_view value) const {
    std::vector<std::string> ids;
    for (const ItemId item : catalog.find_items(key, value)) ids.emplace_back(catalog.ids[item]);
    return ids;
  }
  /// Reads the items 1, 2, ... whose attribute `key` has these newline-separated `cells`.
  void read_attribute(std::string_view key, std::string_view cells) {
    std::string text = fmt::format("id\t{}\n", key);
    for (int id = 0; const std::string_view cell : split(cells, '\n'))
      text += fmt::format("{}\t{}\n", ++id, cell);
    reset_catalog();
    describe_items(text);
  }

  TemporaryDirectory directory;
  Catalog catalog;
};

TEST_F(ItemFileTest, OptionSelectsColumnsAndHeader) {
  describe_items("x\t7\tsports\tCup\ny\t8\tfood\tRye\n", "id=2,title=4");
  EXPECT_EQ(get_title("8"), "Rye");
  EXPECT_THAT(find_items("3", "sports"), ElementsAre("7"));

  reset_catalog();
  describe_items("foo,bar\nx,y\n", "id=bar,title=none");
  EXPECT_EQ(catalog.size(), 1);
  EXPECT_THAT(find_items("foo", "x"), ElementsAre("y"));

  reset_catalog();
  describe_items("id,title\nx,y\n", "header=no");
  EXPECT_EQ(get_title("id"), "title");

  EXPECT_THAT([&] { describe_items(""); }, ThrowsInputError("no items"));
  EXPECT_THAT([&] { describe_items("id,title\nx,y\n", "id=sku"); },
              ThrowsInputError(R"(one of "id", "title")"));
  EXPECT_THAT([&] { describe_items("id,title\nx,y\n", "id=none"); }, ThrowsInputError("id cannot be none"));
  EXPECT_THAT([&] { describe_items("id,title\nx,y\n", "header=1"); }, ThrowsInputError("header=yes or"));
}

TEST_F(ItemFileTest, IgnoresHeaderOptionOfLog) {
  add_items(catalog, directory.write("items", "id,title\n1,One\n"), {.header = "no"});
  EXPECT_EQ(catalog.size(), 1);
}

TEST_F(ItemFileTest, InfersIdColumnFromKnownIds) {
  for (const char* text :
       {"rank,item,title\n1,3,Three\n2,1,One\n3,2,Two\n",
        "position,movie,title\n1,3,Three\n2,1,One\n3,2,Two\n",
        "platz,movie,title\n1,3,Three\n2,1,One\n3,2,Two\n",
        "index,page_id,title\n1,3,Three\n2,1,One\n3,2,Two\n", "id,product_id,title\n501,3,Three\n502,1,One\n",
        "Three,3\nOne,1\n", "item_id,title,stock\n3,Three,1\n1,One,2\n9,Nine,3\n",
        "index,title,artist_count\n1,One,7\n2,Two,8\n3,Three,9\n"}) {
    reset_catalog("1;2;3");
    describe_items(text);
    EXPECT_EQ(get_title("3"), "Three") << text;
  }
  for (const char* text : {"id,permalink,title\n1,hat,Felt Hat\n2,belt,Rope Belt\n",
                           "1,hat,Felt Hat\n2,belt,Rope Belt\n", "Felt Hat,hat\nRope Belt,belt\n"}) {
    reset_catalog("hat;belt");
    describe_items(text);
    EXPECT_EQ(catalog.size(), 2) << text;
    EXPECT_EQ(get_title("hat"), "Felt Hat") << text;
  }
}

TEST_F(ItemFileTest, CountsMatchesBeyondSampleRows) {
  std::string text = "id,permalink,title\n";
  for (size_t row = 0; row < 2 * kSampleRows; ++row) text += fmt::format("{0},p{0},Title {0}\n", row);
  reset_catalog("p900;p901");
  describe_items(text);
  EXPECT_EQ(get_title("p900"), "Title 900");
}

TEST_F(ItemFileTest, AmbiguousIdColumnSuggestsOption) {
  reset_catalog("1;2;3");
  const char* const text = "1,3,Three\n2,1,One\n3,2,Two\n";
  EXPECT_THAT([&] { describe_items(text, "title=3"); },
              ThrowsInputError(format_option("item-columns", "id=2,title=3") + " or"));
  describe_items(text, "id=2");
  EXPECT_EQ(get_title("3"), "Three");
}

TEST_F(ItemFileTest, RequiresKnownIdsExceptInUpdate) {
  reset_catalog("1;2;3");
  const char* const text = "id,title,stock,artist_id\n8,Eight,1,2\n9,Nine,2,2\n";
  std::string other_items = "id,title\n";
  for (int id = 100; id < 130; ++id) other_items += std::to_string(id) + ",Other\n";
  EXPECT_THAT([&] { describe_items(other_items); },
              ThrowsInputError(format_option("item-columns", "id=id") + " to add"));
  update_items(text);
  update_items("10,Ten,1\n11,Eleven,2\n");
  EXPECT_EQ(get_title("9"), "Nine");
  EXPECT_EQ(get_title("11"), "Eleven");

  reset_catalog("hat");
  update_items("sku,title,replaces\ncap,Wool Cap,hat\n");
  EXPECT_EQ(get_title("cap"), "Wool Cap");
}

TEST_F(ItemFileTest, DistinguishesHeaderFromItem) {
  const std::string rows = "felt-hat,Felt Hat,Hat\nsun-hat,Sun Hat,Hat\nrope-belt,Rope Belt,Belt\n";
  for (const char* known_ids : {"", "sun-hat", "felt-hat;sun-hat;rope-belt"}) {
    for (const char* header : {"", "slug,name,category\n", "kennung,bezeichnung,gruppe\n"}) {
      reset_catalog(known_ids);
      describe_items(header + rows);
      EXPECT_EQ(catalog.size(), 3) << header << known_ids;
    }
  }
  for (const char* text : {"book,Book\nhat,Hat\ncap,Cap\n", "hat,Hat\nbook,Book\ncap,Cap\n",
                           "a,Up\nb,Toy Story\nc,Star Wars\n", "hat\nbook\ncap\n"}) {
    reset_catalog();
    describe_items(text);
    EXPECT_EQ(catalog.size(), 3) << text;
  }
}

TEST_F(ItemFileTest, AmbiguousHeaderSuggestsOption) {
  const char* const text = "kennung,bezeichnung\nhat,Hut\nbelt,Riemen\n";
  EXPECT_THAT([&] { describe_items(text); },
              ThrowsInputError(format_option("item-columns", "header=yes") + " if it is,"));
  describe_items(text, "header=yes");
  EXPECT_EQ(catalog.size(), 2);
}

TEST_F(ItemFileTest, SkipsCategoryWhenInferringTitle) {
  describe_items(
      "K1\tsports\ttennis\tClub wins\nK2\tsports\trowing\tA record\nK3\tfood\tbaking\tRye bread\n");
  EXPECT_EQ(get_title("K2"), "A record");
  EXPECT_THAT(find_items("2", "sports"), ElementsAre("K1", "K2"));
}

TEST_F(ItemFileTest, RowsOfOneIdAreMerged) {
  describe_items(
      "Handle,Title,Type,Color,stock,sale\nhat,Felt Hat,Hat,Red,3,yes\nhat,,,Blue,0,no\n"
      "Handle,Title,Type,Color,stock,sale\ncap,Old,Cap,Red,1,no\ncap,New,,Green,,\n");
  EXPECT_EQ(catalog.size(), 2);
  EXPECT_EQ(get_title("hat"), "Felt Hat");
  EXPECT_EQ(get_title("cap"), "New");
  EXPECT_THAT(find_items("Type", "Hat"), ElementsAre("hat"));
  EXPECT_THAT(find_items("Type", "Cap"), ElementsAre("cap"));
  EXPECT_THAT(find_items("Color", "Red"), ElementsAre("hat"));
  EXPECT_THAT(find_items("Color", "Blue"), ElementsAre("hat"));
  EXPECT_THAT(find_items("stock", "3"), IsEmpty());
  EXPECT_THAT(find_items("sale", "yes"), IsEmpty());

  reset_catalog();
  describe_items("1,jazz\n1,soul\n2,jazz\n");
  EXPECT_THAT(find_items("2", "jazz"), ElementsAre("1", "2"));
}

TEST_F(ItemFileTest, ReadsPropertiesInLongFormat) {
  describe_items(
      "timestamp,itemid,property,value\n1710000002,1,categoryid,40\n1710000001,1,categoryid,41\n"
      "1710000000,1,tag,a\n1710000000,1,tag,b\n1710000000,2,categoryid,41\n1710000000,2,title,Two\n");
  EXPECT_THAT(find_items("categoryid", "40"), ElementsAre("1"));
  EXPECT_THAT(find_items("categoryid", "41"), ElementsAre("2"));
  EXPECT_THAT(find_items("tag", "a"), ElementsAre("1"));
  EXPECT_EQ(get_title("2"), "Two");
  update_items("id,attribute,value\n1,tag,c\n");
  EXPECT_THAT(find_items("tag", "a"), IsEmpty());
  EXPECT_THAT(find_items("categoryid", "40"), ElementsAre("1"));
}

TEST_F(ItemFileTest, SplitsListsInCells) {
  for (const char* cells :
       {"a, b\na\nc, a, d\nb", "a;b\na\nc;a;d\nb", "['a', 'b']\n['a']\n['c', 'a', 'd']\n[]",
        "[\"a\",\"b\"]\n[\"a\"]\n[\"c\",\"a\"]\n[\"b\"]", "{a,b}\n{a}\n{c,a,d}\n{b}", "a|b, x\na\nc|a\nb",
        "[{'id': 1, 'name': 'a'}, {'id': 2, 'name': 'b'}]\n[{'name': 'a'}]\n[{'name': 'a'}]\n[]"}) {
    read_attribute("mood", cells);
    EXPECT_THAT(find_items("mood", "a"), ElementsAre("1", "2", "3")) << cells;
  }
  read_attribute("genre", "Comedy, Drama\nAction, War\nAction, Comedy, Drama");
  EXPECT_THAT(find_items("genre", "Comedy"), ElementsAre("1", "3"));
  EXPECT_THAT(find_items("genre", "Comedy, Drama"), ElementsAre("1"));
  read_attribute("authors", "Jane Doe, John Roe\nAnn Poe");
  EXPECT_THAT(find_items("authors", "John Roe"), ElementsAre("1"));
}

TEST_F(ItemFileTest, DoesNotSplitScalarCells) {
  for (const auto& [key, cells, part] : std::vector<std::array<const char*, 3>>{
           {"author", "Doe, Jane\nRoe, Jane\nPoe, Ann", "Jane"},
           {"owner", "Doe, Jane\nRoe, Jane\nPoe, Ann", "Doe"},
           {"address", "1 Main St, Salem, OR\n2 Oak St, Salem, OR", "Salem"},
           {"place",
            "Tower, 1 Main St\n1 Main St, Suite 2\nTower\n1 Main St\n3 Oak St\n4 Elm St\n5 Ash St\n6 Fir St",
            "Suite 2"},
           {"cost", "1,299\n1\n1,499", "299"},
           {"blurb", "Warm, and soft enough to wear all day\nWarm", "and soft enough to wear all day"},
           {"edition", "[Deluxe]\nPlain\nOther", "Deluxe"}}) {
    read_attribute(key, cells);
    EXPECT_THAT(find_items(key, part), IsEmpty()) << cells;
    EXPECT_THAT(find_items(key, split(cells, '\n')[0]), ElementsAre("1")) << cells;
  }
}

TEST_F(ItemFileTest, KeysAndValuesMatchInAnyLetterCase) {
  describe_items("id,Genre\n1,Comedy\n2,comedy\n3,COMEDY|Comedy\n4,Épée\n5,ΟΔΟΣ\n");
  const ArchiveFormat format{"TESTFILE", 1, "file"};
  ArchiveWriter writer;
  writer("catalog", catalog);
  writer.write(directory / "saved", format);
  reset_catalog();
  ArchiveReader(directory / "saved", format)("catalog", catalog);

  EXPECT_THAT(find_items("GENRE", "cOMEDY"), ElementsAre("1", "2", "3"));
  EXPECT_THAT(find_items("genre", "éPÉE"), ElementsAre("4"));
  EXPECT_THAT(find_items("genre", "οδος"), ElementsAre("5"));
  EXPECT_THAT(find_items("genre", "\xC3"), IsEmpty());
  const Catalog earlier = catalog;
  update_items("id,genre\n1,War\n");
  EXPECT_THAT(find_items("Genre", "WAR"), ElementsAre("1"));
  EXPECT_THAT(earlier.find_items("Genre", "WAR"), IsEmpty());
}

TEST_F(ItemFileTest, SkipsBadRowsOnRequest) {
  const char* const text = "item_id,title\n1,First\n2,Second, with a comma\n3,Third\n";
  EXPECT_THAT([&] { describe_items(text); }, ThrowsInputError(format_switch("skip-bad-rows")));
  EXPECT_THAT(add_items(catalog, directory.write("items", text), {.skip_bad_rows = true}),
              Contains(HasSubstr("skipped 1 bad row")));
  EXPECT_EQ(catalog.size(), 2);
  EXPECT_THAT(select_ids(text, {.skip_bad_rows = true}), ElementsAre("1", "3"));
}

TEST_F(ItemFileTest, AnIdFileMayHaveSeveralColumns) {
  reset_catalog("1;2;7;9;Good, Bad;Good");
  for (const char* text :
       {"user,rank,item,score\nnew,1,7,0.5\nnew,2,9,0.4\n", "7,Seven\n9,Nine\n", "Seven\t7\nNine\t9\n",
        "item_id,count\n7,1\n9,2\n", "why,what\nOld stock,7\nSold out,9\n"})
    EXPECT_THAT(select_ids(text), ElementsAre("7", "9")) << text;
  EXPECT_THAT(select_ids("user,rank,item,score\n"), IsEmpty());
  EXPECT_THAT(select_ids("Good, Bad\n"), ElementsAre("Good, Bad"));
  EXPECT_THAT(select_ids("7\n9\n", {.item_columns = "id=2,header=yes"}), ElementsAre("7", "9"));
  EXPECT_THAT([&] { select_ids("1,7\n2,9\n"); }, ThrowsInputError(format_option("item-columns", "id=2")));
  EXPECT_THAT(select_ids("1,7\n2,9\n", {.item_columns = "id=2"}), ElementsAre("7", "9"));
  EXPECT_THAT([&] { select_ids("user,item\nu,2\nu,7\nTotal,9\n"); },
              ThrowsInputError("ids:4: the row holds totals"));
  EXPECT_THAT([&] { select_ids("1,7,9\n"); }, ThrowsInputError("one id a line"));
}

TEST_F(ItemFileTest, SharedOptionAppliesOnlyToMatchingFile) {
  reset_catalog("1;2;7;9");
  const auto read_second = [&](const std::string& item_columns) {
    const auto open_file = [&](std::string_view name, std::string_view text) {
      return ItemFile::open(directory.write(name, text), ItemFileUse::kSelect, catalog.ids,
                            {.item_columns = item_columns});
    };
    ItemFile first = open_file("first", "old,new\n1,2\n");
    ItemFile second = open_file("second", "user,rank,item\nu,1,7\nu,2,9\n");
    share_item_column_option(first, second);
    std::vector<std::string> notes;
    EXPECT_THAT(read_id_file(first, catalog.ids, notes), ElementsAre("2"));
    return read_id_file(second, catalog.ids, notes);
  };
  EXPECT_THAT(read_second("id=2"), ElementsAre("7", "9"));
  EXPECT_THAT(read_second("id=new"), ElementsAre("7", "9"));
  EXPECT_THAT([&] { read_second("id=sku"); }, ThrowsInputError("\"sku\", which it lacks"));
}

}  // namespace
}  // namespace tpgr::testing
