#include <fmt/format.h>

#include <map>
#include <numeric>

#include "dataset/unicode.h"
#include "embedding/normalize.h"
#include "model/model_state.h"
#include "models/two_stage/content/content_index.h"
#include "models/two_stage/two_stage_policy.h"
#include "support/sections.h"
#include "support/temporary_directory.h"
#include "tpgr/tpgr.h"

namespace tpgr::testing {
namespace {

using Texts = std::vector<std::string>;

Texts list_words(std::string_view text, size_t max_count = 100) {
  Texts words;
  visit_words(text, max_count, [&](std::string_view word) { words.emplace_back(word); });
  return words;
}

TEST(Words, AreCaseFoldedRunsOfLettersOrPairsInAScriptWithoutSpaces) {
  EXPECT_EQ(list_words("The  BODY-Shop, 250ml!"), (Texts{"the", "body", "shop", "250ml"}));
  EXPECT_EQ(list_words("ΟΔΟΣ Ärmel किताब"), (Texts{"οδοσ", "ärmel", "किताब"}));
  EXPECT_EQ(list_words("iPhone手机壳、猫"), (Texts{"iphone", "手机", "机壳", "猫"}));
  EXPECT_EQ(list_words("a\xff\xfe b\xe2"), (Texts{"a", "b"}));
  EXPECT_EQ(list_words("a b 一二三四", 3), (Texts{"a", "b", "一二"}));
  EXPECT_EQ(list_words(""), Texts());
}

Catalog make_catalog(size_t item_count,
                     const std::map<std::string, std::function<std::string(size_t)>>& fields) {
  Catalog catalog;
  catalog.ids.intern_integers(item_count);
  for (const auto& [name, make_text] : fields) {
    Texts texts(item_count);
    std::vector<ItemValue> values;
    values.reserve(item_count);
    for (ItemId item = 0; item < item_count; ++item) values.push_back({item, texts[item] = make_text(item)});
    if (name != "title") catalog.attributes[name].assign(std::vector<bool>(item_count), values);
    for (size_t item = 0; name == "title" && item < item_count; ++item) catalog.titles.push_back(texts[item]);
  }
  return catalog;
}

size_t count_shared_tokens(const CsrMatrix& rows, ItemId left, ItemId right) {
  return std::ranges::count_if(rows.row(left), [&](SparseEntry entry) {
    return std::ranges::contains(rows.row(right), entry.index, &SparseEntry::index);
  });
}

TEST(ItemTokens, CloseNumbersShareTokensAndUniqueCodesHaveNone) {
  const ItemTokens prices = tokenize_catalog(
      make_catalog(300, {{"price", [](size_t item) { return fmt::format("${}.50", item); }}}), nullptr);
  EXPECT_EQ(count_shared_tokens(prices.rows, 1, 12), 2);
  EXPECT_EQ(count_shared_tokens(prices.rows, 1, 60), 1);
  EXPECT_EQ(count_shared_tokens(prices.rows, 1, 100), 0);
  const auto make_url = [](size_t item) { return fmt::format("https://example.com/items/{}", item); };
  EXPECT_TRUE(tokenize_catalog(make_catalog(300, {{"url", make_url}}), nullptr).tokens.empty());
}

TEST(ItemTokens, UnitsAreSkippedButCodesAreNotNumbers) {
  const auto count_tokens = [](std::string_view prefix, std::string_view suffix) {
    const auto make_text = [&](size_t item) { return fmt::format("{}{}{}", prefix, 1000 + item, suffix); };
    return tokenize_catalog(make_catalog(60, {{"value", make_text}}), nullptr).tokens.size();
  };
  EXPECT_EQ(count_tokens("", " руб."), 4 + 15);
  EXPECT_EQ(count_tokens("$", ".99 USD"), 4 + 15);
  EXPECT_EQ(count_tokens("SKU", ""), 0);
}

TEST(ItemTokens, ADescriptionThatManyVariantsShareStillHasWords) {
  const auto make_text = [](size_t item) { return item < 10 ? "red jumbo bag" : "blue jumbo bag"; };
  EXPECT_EQ(count_shared_tokens(
                tokenize_catalog(make_catalog(20, {{"description", make_text}}), nullptr).rows, 0, 19),
            2);
}

TEST(ItemTokens, ALongTextIsCut) {
  const auto make_text = [](size_t item) {
    std::string text = fmt::format("unique{}", item);
    for (size_t word = 0; word < 1000; ++word) text += fmt::format(" word{}", word);
    return text;
  };
  EXPECT_EQ(tokenize_catalog(make_catalog(3, {{"description", make_text}}), nullptr).tokens.size(),
            kMaxWordsPerText - 1);
}

TEST(TokenRates, RecoverThePlantedRateAndDropAnUnrelatedField) {
  constexpr size_t kItemCount = 1000;
  const ItemTokens tokens = tokenize_catalog(
      make_catalog(kItemCount, {{"brand", [](size_t item) { return fmt::format("brand{}", item / 20); }},
                                {"color", [](size_t item) { return fmt::format("color{}", item % 20); }}}),
      nullptr);
  Random random(1);
  std::vector<ItemPair> pairs(20'000);
  for (auto& [first, second] : pairs) {
    first = random.uniform_index(kItemCount);
    second = random.uniform() < 0.3F ? first / 20 * 20 + random.uniform_index(20)
                                     : random.uniform_index(kItemCount);
  }
  const TokenRates rates = TokenRates::fit(tokens, pairs);
  ASSERT_EQ(rates.fields.size(), 1);
  EXPECT_EQ(rates.fields[0], "brand");
  const std::vector<float> weights = rates.compute_weights(tokens);
  for (size_t index = 0; index < weights.size(); ++index) {
    const bool is_brand = tokens.fields[tokens.tokens[index].field] == "brand";
    EXPECT_NEAR(weights[index], is_brand ? std::log(1 + 0.3 * 49) : 0, 0.3);
  }
}

Catalog make_random_titles(size_t item_count) {
  return make_catalog(item_count, {{"title", [](size_t item) {
                                      Random random(item);
                                      std::string title;
                                      for (size_t word = 0; word < 5; ++word)
                                        title += fmt::format(
                                            "w{} ", random.uniform_index(1 + random.uniform_index(200)));
                                      return title;
                                    }}});
}

double compute_token_similarity(const CsrMatrix& tokens, ItemId left, ItemId right) {
  double total = 0;
  for (const SparseEntry first : tokens.row(left)) {
    for (const SparseEntry second : tokens.row(right))
      total += first.index == second.index ? first.reward * second.reward : 0;
  }
  return total;
}

/// Returns the fraction of the items whose first similar item is as similar as any.
double compute_top_recall(const ContentIndex& index,
                          const std::function<double(ItemId, ItemId)>& compute_similarity) {
  size_t hit_count = 0;
  for (ItemId item = 0; item < index.item_count(); ++item) {
    double best = 0;
    for (ItemId other = 0; other < index.item_count(); ++other)
      best = other == item ? best : std::max(best, compute_similarity(item, other));
    const auto edges = index.similar_items.get_edges(item);
    hit_count += !edges.empty() && compute_similarity(item, edges.front().target) > 0.95 * best;
  }
  return static_cast<double>(hit_count) / index.item_count();
}

TEST(SimilarItems, MatchABruteForceSearchBeforeAndAfterAnEdit) {
  const Catalog catalog = make_random_titles(150);
  ContentIndex index = ContentIndex::make_untrained(catalog, {}, Random(0));
  index.link_similar_items();
  std::vector<ItemId> old_to_new_index(catalog.size());
  std::ranges::iota(old_to_new_index, 0);
  ContentIndex edited = index.edit(catalog, make_random_titles(180), old_to_new_index, {});
  // An edit keeps the links between unchanged items, although their tokens' weights change.
  for (const auto& [checked, min_recall] : {std::pair(&index, 0.95), std::pair(&edited, 0.85)}) {
    ASSERT_TRUE(checked->is_valid());
    EXPECT_GT(
        compute_top_recall(*checked, std::bind_front(compute_token_similarity, std::cref(checked->tokens))),
        min_recall);
  }
}

TEST(SimilarItems, VectorsKeepTheirNearestNeighborsAfterProjection) {
  // 100 coordinates, of which a fifth have most of the variance.
  DenseMatrix vectors(200, 104);
  Random random(2);
  for (size_t item = 0; item < vectors.rows(); ++item) {
    for (size_t axis = 0; axis < 100; ++axis)
      vectors.row(item)[axis] = random.uniform_signed() * (axis % 5 == 0 ? 1 : 0.05F);
    normalize(vectors.row(item));
  }
  ContentIndex index = ContentIndex::make_untrained(make_catalog(vectors.rows(), {}), vectors, Random(0));
  index.link_similar_items();
  EXPECT_GT(compute_top_recall(index,
                               [&](ItemId left, ItemId right) {
                                 return kernels::dot(vectors.row(left), vectors.row(right).data());
                               }),
            0.95);
}

/// Eight topics of 20 items. Only the first 16 items of a topic have users, and only titles tell the topic.
class ContentModel : public ::testing::Test {
 protected:
  static constexpr size_t kTopicCount = 8;

  static std::string make_item_row(size_t topic, size_t index) {
    constexpr std::array<std::string_view, kTopicCount> kWords{"guitar", "Kaffee", "велосипед", "登山装备",
                                                               "garden", "chess",  "camera",    "yoga"};
    return fmt::format("t{0}-{1},Fine {2} number {3},color{4},https://example.com/{0}/{1}\n", topic, index,
                       kWords[topic], 100 * topic + index, index % 4);
  }

  std::filesystem::path write_items() const {
    std::string text = "id,title,color,url\n";
    for (size_t item = 0; item < 20 * kTopicCount; ++item) text += make_item_row(item / 20, item % 20);
    return directory.write("items.csv", text);
  }

  std::filesystem::path write_log(bool has_times) const {
    Random random(1);
    std::string log = has_times ? "user,item,timestamp\n" : "user,item\n";
    for (size_t user = 0; user < 400; ++user) {
      for (size_t step = 0, index = random.uniform_index(16); step < 6;
           ++step, index += 1 + random.uniform_index(2)) {
        log += fmt::format("u{},t{}-{}", user, user % kTopicCount, index % 16);
        log += has_times ? fmt::format(",{}\n", 1'600'000'000 + 1000 * user + step) : "\n";
      }
    }
    return directory.write("log.csv", log);
  }

  static TrainOptions make_options(std::int64_t threads = 2) {
    return {.threads = threads,
            .simulator = {.steps = 4},
            .dimensions = 16,
            .beam = 4,
            .rounds = 30,
            .episodes = 1};
  }

  static Texts recommend_ids(const Model& model, const Texts& liked, size_t k,
                             const Filter* filter = nullptr) {
    Session session = model.session(1);
    for (const std::string& item : liked) session.feedback(item, 1);
    Texts ids;
    for (const Recommendation& entry : session.recommend(k, {.filter = filter})) ids.emplace_back(entry.item);
    return ids;
  }

  static void check_cold_items(const Model& model) {
    Texts cold_ids;
    for (size_t item = 0; item < 4 * kTopicCount; ++item)
      cold_ids.push_back(fmt::format("t{}-{}", item / 4, 16 + item % 4));
    const Filter cold_items = model.filter({.only = cold_ids});
    for (size_t topic = 0; topic < kTopicCount; ++topic) {
      const std::string prefix = fmt::format("t{}-", topic);
      const auto has_topic = ::testing::Each(::testing::StartsWith(prefix));
      EXPECT_THAT(recommend_ids(model, {prefix + "1", prefix + "2", prefix + "3"}, 4, &cold_items),
                  has_topic);
      EXPECT_THAT(recommend_ids(model, {prefix + "17", prefix + "18"}, 3), has_topic);
    }
  }

  void check_added_item(const Model& model) const {
    const Model edited = Model::from_bytes(
        update(model, {.add = directory.write(
                           "add.csv", "id,title,color,url\n" + make_item_row(3, 20) + make_item_row(5, 20)),
                       .remove = directory.write("remove.txt", "t0-0\n")})
            .model.to_bytes());
    const Filter added = edited.filter({.only = Texts{"t3-20", "t5-20"}});
    EXPECT_EQ(recommend_ids(edited, {"t3-1", "t3-2"}, 2, &added), (Texts{"t3-20", "t5-20"}));
    EXPECT_EQ(recommend_ids(edited, {"t5-1", "t5-2"}, 2, &added), (Texts{"t5-20", "t3-20"}));
    EXPECT_THAT(recommend_ids(edited, {"t5-20"}, 2), ::testing::Each(::testing::StartsWith("t5-")));
  }

  TemporaryDirectory directory;
};

TEST_F(ContentModel, PlacesColdItemsByTheirTitlesWithAndWithoutTimes) {
  for (const bool has_times : {false, true}) {
    SCOPED_TRACE(has_times);
    const Data data = Data::read(write_log(has_times), {}, write_items());
    const Model model = train(data, make_options()).model;
    EXPECT_EQ(model.info().content_fields, Texts{"title"});
    check_cold_items(model);
    check_added_item(model);
    check_cold_items(
        update(model, {.data = directory.write("new.csv", "user,item\nv,t1-1\nv,t1-16\n")}).model);
    EXPECT_TRUE(!has_times || train(data, make_options(1)).model.to_bytes() == model.to_bytes());
  }
}

TEST_F(ContentModel, AnItemFileAloneGivesSimilarItemsAfterALike) {
  const Model model = train(Data::read({}, {}, write_items()), make_options()).model;
  EXPECT_THAT(recommend_ids(model, {"t2-5"}, 5), ::testing::Each(::testing::StartsWith("t2-")));
  EXPECT_THAT(recommend_ids(model, {"t3-5"}, 5), ::testing::Each(::testing::StartsWith("t3-")));
  check_added_item(model);

  const Sections intact(model.to_bytes());
  for (const char* section :
       {"tokens.entries", "similar_items.edges", "rates.group_rates", "tokens.columns"}) {
    Sections file = intact;
    std::ranges::fill_n(file.contents.at(std::string("default.index.content.") + section).begin(), 4, 0x7f);
    EXPECT_THAT([&] { Model::from_bytes(file.to_bytes()); }, ThrowsInputError("damaged")) << section;
  }
  Sections file = intact;
  file.contents.erase("default.index.content.tokens.starts");
  EXPECT_THAT([&] { Model::from_bytes(file.to_bytes()); }, ThrowsInputError("damaged"));
}

TEST_F(ContentModel, VectorsScoreColdItemsAndAnUpdateNeedsOnlyTheNewOnes) {
  const auto make_vector_row = [](size_t topic, size_t index) {
    Random random(100 * topic + index);
    std::string row = fmt::format("t{}-{}", topic, index);
    for (size_t axis = 0; axis < kTopicCount; ++axis)
      row += fmt::format(",{:.3f}", 5 + (axis == topic) + random.uniform() / 10);
    return row + '\n';
  };
  std::string vectors;
  std::string ids = "id\n";
  for (size_t item = 0; item < 20 * kTopicCount; ++item) {
    vectors += make_vector_row(item / 20, item % 20);
    ids += fmt::format("t{}-{}\n", item / 20, item % 20);
  }
  TrainOptions options = make_options();
  options.vectors = directory.write("vectors.csv", vectors);
  const Model model = train(Data::read(write_log(false), {}, directory.write("ids.csv", ids)), options).model;
  EXPECT_EQ(model.info().content_fields, Texts{"vectors"});
  check_cold_items(model);

  const Source added = directory.write("add.txt", "t6-20\n");
  const Model edited =
      update(model, {.add = added, .vectors = directory.write("new.csv", make_vector_row(6, 20))}).model;
  EXPECT_THAT(recommend_ids(edited, {"t6-20"}, 3), ::testing::Each(::testing::StartsWith("t6-")));
  const Source wider = directory.write("wider.csv", "t6-20,1,2,3,4,5,6,7,8,9.5\n");
  EXPECT_THAT([&] { update(model, {.add = added, .vectors = wider}); },
              ThrowsInputError("have 9 coordinates, but the model's have 8"));
}

TEST_F(ContentModel, UselessAttributesLeaveNoComponentInTheModel) {
  std::string items = "id,color,url\n";
  for (size_t item = 0; item < 16 * kTopicCount; ++item)
    items += fmt::format("t{0}-{1},color{2},https://example.com/{0}/{1}\n", item / 16, item % 16, item % 4);
  const Model model =
      train(Data::read(write_log(false), {}, directory.write("items.csv", items)), make_options()).model;
  EXPECT_TRUE(model.info().content_fields.empty());
  EXPECT_EQ(model.state().get_updatable_policy().ranking_stage.components.features,
            ComponentNames().features);
}

}  // namespace
}  // namespace tpgr::testing
