#include "tpgr/source.h"

#include <fmt/core.h>

#include <array>
#include <cmath>

#include "base/random.h"
#include "io/fingerprint.h"
#include "io/item_text.h"
#include "io/items/hierarchy_file.h"
#include "io/items/item_vectors.h"
#include "io/read_dataset.h"
#include "support/temporary_directory.h"
#include "tpgr/data.h"

namespace tpgr::testing {
namespace {

using Integers = std::vector<std::int64_t>;
using Reals = std::vector<double>;
using Texts = std::vector<std::string>;

template <class Values>
NamedColumn make_column(const std::string& name, Values values) {
  const auto owner = std::make_shared<const Values>(std::move(values));
  return {name, {.cells = std::span<const typename Values::value_type>(*owner), .owner = owner}};
}

Source make_small_log(const NamedColumn& items,
                      const NamedColumn& ratings = make_column("rating", Reals{5, 1, 3})) {
  return {"log", {make_column("user", Integers{7, 7, 8}), items, ratings}};
}

TEST(SourceTest, ColumnsReadLikeTheSameRowsInAFile) {
  Random random(1);
  const TemporaryDirectory directory;
  for (const size_t rows : {20, 700, 60'000}) {
    Integers users;
    Texts items;
    Reals ratings;
    Reals times;
    std::string text = "when,item,stars,user\n";
    for (size_t row = 0; row < rows; ++row) {
      users.push_back(static_cast<std::int64_t>(random.uniform_index(rows / 9)) - 3);
      items.push_back(fmt::format("é{}", random.uniform_index(40)));
      ratings.push_back(0.1 * random.uniform_index(50));
      times.push_back(1.7e12 + random.uniform_index(1000));
      text += fmt::format("{},{},{},{}\n", times.back(), items.back(), ratings.back(), users.back());
    }
    const Source table("log",
                       {{"when", {times}}, {"item", {items}}, {"stars", {ratings}}, {"user", {users}}});
    const std::filesystem::path file = directory.write("log.csv", text);
    for (const ReadOptions& options : {ReadOptions{}, ReadOptions{.feedback = "counts"},
                                       ReadOptions{.columns = "user=2,item=user,time=none"},
                                       ReadOptions{.scale = "0:4", .skip_bad_rows = true}}) {
      EXPECT_EQ(compute_dataset_fingerprint(Data::read(table, options).dataset()),
                compute_dataset_fingerprint(Data::read(file, options).dataset()));
    }
  }
}

TEST(SourceTest, IntegerAndTextIdsGetSameIndices) {
  Random random(2);
  std::array<Integers, 2> numbers;
  std::array<Texts, 2> texts;
  for (size_t cell = 0; cell < 120'000; ++cell) {
    // Covers runs, repeats across batches, and ids that are negative or too large for the id cache.
    const auto scale =
        std::array<std::int64_t, 4>{1, -1, 100, std::int64_t{1} << 32}[random.uniform_index(4)];
    Integers& column = numbers[cell % 2];
    column.push_back(cell > 1 && random.uniform_index(2) == 0
                         ? column.back()
                         : scale * static_cast<std::int64_t>(random.uniform_index(9000)));
    texts[cell % 2].push_back(std::to_string(column.back()));
  }
  Dataset from_texts = read_dataset({"log", {{"user", {texts[0]}}, {"item", {texts[1]}}}}, {});
  from_texts.catalog.has_text_ids = false;
  EXPECT_EQ(compute_dataset_fingerprint(
                read_dataset({"log", {{"user", {numbers[0]}}, {"item", {numbers[1]}}}}, {})),
            compute_dataset_fingerprint(from_texts));
}

TEST(SourceTest, OnlyUsedColumnsAreFetchedInFull) {
  const Integers numbers(2000, 1);
  std::array<size_t, 3> fetched{};
  const auto fetch = [&](size_t column, size_t rows) {
    fetched.at(column) = std::max(fetched.at(column), rows);
    return Column{std::span(numbers).first(rows)};
  };
  EXPECT_EQ(read_dataset(Source("log", Frame{{"user", "price", "item"}, 2000, fetch}), {}).summary.rows,
            2000U);
  EXPECT_THAT(fetched, ::testing::ElementsAre(2000, ::testing::Le(500), 2000));
}

TEST(SourceTest, ErrorsIncludeTableRowAndColumn) {
  const auto make_reader = [](const Source& source) { return [source] { read_dataset(source, {}); }; };
  const auto with_items = [&](auto values) {
    return make_reader(make_small_log(make_column("item", std::move(values))));
  };
  EXPECT_THAT(with_items(Reals{1, NAN, 2}),
              ThrowsInputError("log, row 1: column \"item\" has a missing value; fix"));
  EXPECT_THAT(with_items(Reals{1, 2, 2.5}),
              ThrowsInputError("row 2: column \"item\" holds 2.5, which is not whole"));
  EXPECT_THAT(with_items(std::vector<float>{1, 2, 2e7}), ThrowsInputError("too large for a float"));
  EXPECT_THAT(with_items(Texts{"a", "\xff", "b"}), ThrowsInputError("row 1: column \"item\" is not UTF-8"));
  EXPECT_THAT(with_items(Texts{"a", "b", std::string(2000, 'c')}),
              ThrowsInputError("longer than 1024 bytes"));
  EXPECT_THAT(make_reader(make_small_log({"item", {Column::Unreadable{"maps"}}})),
              ThrowsInputError("holds maps; convert"));
  const NamedColumn items = make_column("item", Integers{1, 2, 1});
  EXPECT_THAT(make_reader(make_small_log(items, make_column("rating", Reals{1, 2, INFINITY}))),
              ThrowsInputError("row 2: rating \"inf\" is not a number"));
  EXPECT_THAT([] { make_small_log(make_column("item", Integers{1})); }, ThrowsInputError("one length"));
  EXPECT_THAT(make_reader(Source("log", {items})), ThrowsInputError("too few columns"));
}

TEST(SourceTest, OnlyAHistoryMayLackValues) {
  const Source log =
      make_small_log(make_column("item", Integers{1, 2, 1}), make_column("rating", Reals{5, NAN, 3}));
  EXPECT_THAT([&] { read_dataset(log, {}); },
              ThrowsInputError("row 1: column \"rating\" has a missing value"));
  EXPECT_EQ(read_dataset(log, {.skip_bad_rows = true}).summary.skipped_rows, 1U);
  const Dataset data = read_dataset(make_small_log(make_column("item", Integers{1, 2, 1})), {});
  const Histories histories = read_histories(log, {}, data.catalog, data.scale);
  ASSERT_EQ(histories.events[0].size(), 2U);
  EXPECT_EQ(histories.events[0][0].reward, 1);
  EXPECT_FALSE(histories.events[0][1].reward.has_value());
}

TEST(SourceTest, IdsAreIntegersUnlessGivenAsText) {
  const auto catalog = [](auto ids) {
    return Data::read(make_small_log(make_column("item", std::move(ids)))).dataset().catalog;
  };
  EXPECT_TRUE(catalog(Reals{-1, 0, 1e15}).has_integer_ids());
  EXPECT_EQ(catalog(Reals{-1, 0, 1e15}).ids[2], "1000000000000000");
  EXPECT_TRUE(catalog(std::vector<std::uint64_t>{1, 2, UINT64_MAX}).has_integer_ids());
  EXPECT_FALSE(catalog(Texts{"1", "2", "3"}).has_integer_ids());
  for (const char* odd : {"007", "-0", "+1", "-", "1.0", "18446744073709551616"})
    EXPECT_FALSE(catalog(Texts{"1", "2", odd}).has_text_ids) << odd;
}

TEST(SourceTest, ItemTablesIdListsVectorsAndTreesReadLikeFiles) {
  const NamedColumn ids = make_column("item_id", Integers{4, 5});
  const NamedColumn unusable{"blob", {Column::Unreadable{"maps"}}};
  const Reals days{0, 86'461};
  Catalog catalog;
  EXPECT_THAT(add_items(catalog, {"items",
                                  {make_column("title", Texts{"Four", ""}),
                                   ids,
                                   unusable,
                                   make_column("year", Reals{NAN, 1995}),
                                   {"added", {Column::Times{days}}}}}),
              ::testing::ElementsAre(::testing::HasSubstr("ignored column \"blob\"")));
  EXPECT_EQ(catalog.title(0), "Four");
  EXPECT_THAT(catalog.find_items("year", "1995"), ::testing::ElementsAre(1));
  EXPECT_THAT(catalog.find_items("added", "1970-01-01"), ::testing::ElementsAre(0));
  EXPECT_THAT(catalog.find_items("added", "1970-01-02 00:01:01"), ::testing::ElementsAre(1));

  EXPECT_EQ(read_ids({"only", {unusable, ids}}), (Texts{"4", "5"}));
  EXPECT_THAT([&] { read_ids({"only", {unusable, unusable}}); }, ThrowsInputError("no column of item ids"));

  const ItemVectors vectors = read_item_vectors({"vectors", {make_column("x", Reals{0.25, 1.234}), ids}});
  EXPECT_EQ(vectors.values.row(1)[0], 1.234F);

  std::vector<std::string> notes;
  const Hierarchy tree =
      read_hierarchy({"tree", {ids, make_column("path", Texts{"a/b", "a"})}}, catalog.ids, notes);
  EXPECT_THAT(tree.groups, ::testing::ElementsAre(2, 1));
}

}  // namespace
}  // namespace tpgr::testing
