#include <fmt/chrono.h>
#include <rapidcheck.h>

#include "base/random.h"
#include "io/item_text.h"
#include "io/items/item_vectors.h"
#include "io/log_text.h"
#include "io/real_data.h"
#include "io/tables/times.h"
#include "tpgr/data.h"

namespace tpgr::testing {
namespace {

using ::testing::Contains;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

class ColumnsTest : public LogTextTest {
 protected:
  Catalog read_items(std::string_view text, Catalog catalog = {}) const {
    add_items(catalog, directory.write("items", text));
    return catalog;
  }
};

TEST_F(ColumnsTest, InfersColumnsOfPublicDataSets) {
  const std::vector<std::pair<std::string, std::string>> cases{
      {"user_id:token\titem_id:token\trating:float\ttimestamp:float\n1\t2\t3\t881250949.0",
       "user=user_id:token, item=item_id:token, value=rating:float, time=timestamp:float"},
      {"\"User-ID\";\"ISBN\";\"Book-Rating\"\n\"1\";\"034545104X\";\"5\"",
       "user=User-ID, item=ISBN, value=Book-Rating"},
      {"BOOK_ID,Rating,USER_ID\n1,5,2", "user=USER_ID, item=BOOK_ID, value=Rating"},
      {"reviewerID,asin,reviewerName,overall,unixReviewTime,reviewTime\nA1,B1,Al,5.0,1252800000,\"09 13, "
       "2009\"",
       "user=reviewerID, item=asin, value=overall, time=unixReviewTime"},
      {"rating,title,asin,parent_asin,user_id,timestamp,helpful_vote\n5,Good,B1,B2,A1,1588687728923,0",
       "user=user_id, item=asin, value=rating, time=timestamp"},
      {"rating,title,parent_asin,user_id\n5,Good,B2,A1", "user=user_id, item=parent_asin, value=rating"},
      {"product/productId,review/userId,review/score,review/time\nB1,A1,5,1252800000",
       "user=review/userId, item=product/productId, value=review/score, time=review/time"},
      {"review_id,user_id,business_id,stars,useful,funny,date\nr,u,b,3,0,0,2018-07-07 22:09:11",
       "user=user_id, item=business_id, value=stars, time=date"},
      {"app_id,app_name,timestamp_created,timestamp_updated,recommended,author.steamid\n"
       "1,Go,1611381629,1611381630,True,76561199095369542",
       "user=author.steamid, item=app_id, value=recommended, time=timestamp_created"},
      {"timestamp,visitorid,event,itemid,transactionid\n1433221332117,2,view,3,",
       "user=visitorid, item=itemid, time=timestamp"},
      {"event_time,event_type,product_id,category_id,brand,price,user_id,user_session\n"
       "2019-10-01 00:00:00 UTC,view,1,2103807459595387724,acme,35.79,541312140,7d",
       "user=user_id, item=product_id, time=event_time"},
      {"order_id,user_id,order_number,order_dow,product_id,add_to_cart_order,reordered\n1,2,3,4,5,6,1",
       "user=user_id, item=product_id"},
      {"t_dat,customer_id,article_id,price,sales_channel_id\n2018-09-20,0a,0663713001,0.05,2",
       "user=customer_id, item=article_id, time=t_dat"},
      {"Invoice,StockCode,Description,Quantity,InvoiceDate,Price,Customer ID\n4,8A,Mug,12,12/13/2009 "
       "7:45,6.95,1",
       "user=Customer ID, item=StockCode, value=Quantity, time=InvoiceDate"},
      {"user_id,book_id,is_read,rating,is_reviewed\n0,1,1,5,0", "user=user_id, item=book_id, value=rating"},
      {"event_date,event_timestamp,event_name,user_pseudo_id,items.item_id,items.item_name\n"
       "20210131,1612069510766593,view_item,1026454.42,9,Mug",
       "user=user_pseudo_id, item=items.item_id, time=event_timestamp"},
  };
  for (const auto& [text, columns] : cases) EXPECT_EQ(read_log_text(text).summary.columns, columns);
  EXPECT_EQ(format_interactions(read_log_text("a:token,b:token\nx,y\n", {.columns = "user=b,item=a"})),
            "y:x=1");
}

TEST_F(ColumnsTest, ReportsAlternativeColumns) {
  EXPECT_THAT(read_log_text("user_id,user_pseudo_id,item_id\n1,2,3").summary.notes,
              Contains(HasSubstr("not \"user_pseudo_id\"")));
  EXPECT_THAT([&] { read_log_text("app_id,is_recommended,hours,user_id\n1,true,3.5,2"); },
              ThrowsInputError("could be the value"));
  EXPECT_THAT([&] { read_log_text("user_id,customer_id,sku\n1,2,3"); },
              ThrowsInputError("columns=\"user=user_id,item=sku\""));
  EXPECT_EQ(read_log_text("1,2014-04-07T10:51:09.277Z,214536502\n").summary.columns,
            "user=1, item=3, time=2");
  EXPECT_EQ(read_log_text("user,item,\x1b[2J\n1,2,3", {.columns = "value=3"}).summary.columns,
            "user=user, item=item, value=\\x1b[2J");
}

TEST_F(ColumnsTest, WeakNamesDoNotOverrideDefaultPositions) {
  for (const std::string header :
       {"user,lesson_id,course_id", "user,title,app_id", "username,item,anonymous_id"}) {
    const Dataset data = read_log_text(header + "\n1,2,3");
    EXPECT_EQ(format_interactions(data), "1:2=1") << header;
    EXPECT_THAT(data.summary.notes, Contains(HasSubstr("not \"" + header.substr(header.rfind(',') + 1))));
  }
  EXPECT_EQ(read_log_text("user,item,grade,units\n1,2,3,4").summary.columns,
            "user=user, item=item, value=grade");
  EXPECT_EQ(read_log_text("user,item,grade,units\n1,2,3,kg").summary.columns,
            "user=user, item=item, value=grade");
}

TEST_F(ColumnsTest, NullUserLiteralsAreMissingValues) {
  const Dataset data =
      read_log_text("user,item\nNULL,x\n\\N,x\nNa,y\nNaN,x\n,x\nNA,x\nundefined,x\n(not set),x\n");
  EXPECT_EQ(format_interactions(data), "Na:y=1");
  EXPECT_EQ(data.summary.items, 1);
  EXPECT_EQ(data.summary.rows_without_user, 7);
}

TEST(Times, AllFormatsParseToSameUnixTime) {
  EXPECT_TRUE(rc::check([](std::uint64_t seed) {
    Random random(seed);
    const std::time_t second = 200'000'000 + random.uniform_index(2'000'000'000);
    const size_t milli = random.uniform_index(2) * random.uniform_index(1000);
    const double expected = static_cast<double>(second * 1000 + milli) / 1000;
    for (const char* format : {"{0}.{1:03}", "{0}{1:03}", "{0}{1:03}.0", "{0}{1:03}000", "{0}{1:03}000000",
                               "{2:%FT%T}.{1:03}Z", "{2:%F %T},{1:03}", "{2:%F %T}.{1:03}000 UTC",
                               "{3:%FT%T}.{1:03}-03:30", "{2:%F %T}.{1:03} +0000 UTC"}) {
      const std::string cell =
          fmt::format(fmt::runtime(format), second, milli, fmt::gmtime(second), fmt::gmtime(second - 12'600));
      RC_ASSERT(parse_time(cell, "") == expected);
    }
    for (const char* format :
         {"{:%F %T}", "{:%FT%TZ}", "{:%F %T} UTC", "{:%a, %d %b %Y %T} GMT", "{:%F %I:%M:%S %p}"})
      RC_ASSERT(parse_time(fmt::format(fmt::runtime(format), fmt::gmtime(second)), "") == second);
  }));
}

TEST_F(ColumnsTest, InfersDayMonthOrderOnlyIfUnambiguous) {
  EXPECT_THAT(read_log_text("1,2,02.01.1970\n1,3,13.01.1970").times, ElementsAre(86400, 12 * 86400));
  EXPECT_THAT(read_log_text("1,2,1/2/1970 1:00 AM\n1,3,1/13/1970 12:00 AM").times,
              ElementsAre(90000, 12 * 86400));
  EXPECT_THAT(read_log_text("1,2,19700102000001").times, ElementsAre(86401));
  EXPECT_THAT([&] { read_log_text("1,2,12/1/2010 8:26"); },
              ThrowsInputError("'%d/%m/%Y %H:%M' or '%m/%d/%Y %H:%M'"));
  EXPECT_THAT([&] { read_log_text("1,2,2020-02-01\n1,3,2020-02-024\n1,4,2020-02-03"); },
              ThrowsInputError("log:2: time"));
  EXPECT_THAT([&] { read_log_text("1,2,13/01/10"); }, ThrowsInputError("time_format=\"%d/%m/%y\""));
}

TEST_F(ColumnsTest, FindsTheIdsAndTitlesOfItemFiles) {
  for (const char* text :
       {"category,title,parent_asin\nx,One,a\nx,Two,b", "Book-Title,ISBN\nOne,a\nTwo,b",
        "article_id,product_code,prod_name\na,1,One\nb,1,Two", "ref,title,isbn\na,One,1x\nb,Two,2x",
        "artist_name,track_id,track_name\nx,a,One\ny,b,Two", "StockCode,Description\na,One\nb,Two",
        "year,artist_id,id,name\n1999,5,a,One\n2000,6,b,Two"}) {
    const Catalog catalog = read_items(text);
    EXPECT_EQ(catalog.title(catalog.ids.find("b")), "Two") << text;
  }
  const char* const ambiguous = "title,asin,parent_asin\nOne,a,b";
  EXPECT_THAT([&] { read_items(ambiguous); }, ThrowsInputError("both \"asin\" and \"parent_asin\""));
  EXPECT_EQ(read_items(ambiguous, read_log_text("u,b").catalog).title(0), "One");
  EXPECT_EQ(read_items("id,description\na,Long", read_items("id,title\na,One")).title(0), "One");

  const Catalog typed =
      read_items("item_id:token\tmovie_title:token_seq\tclass:token_seq\n1\tToy Story\tKids Comedy");
  EXPECT_EQ(typed.title(0), "Toy Story");
  EXPECT_THAT(typed.find_items("class", "Comedy"), ElementsAre(0));
}

TEST_F(ColumnsTest, LogAsItemFileGivesOnlyTitles) {
  const Catalog catalog = read_items(
      "InvoiceNo,StockCode,Description,CustomerID\n1,a,Mug,7\n1,b,Jug,7\n2,a,damaged,\n3,c,lost,\n");
  EXPECT_EQ(catalog.size(), 2);
  EXPECT_EQ(catalog.title(0), "Mug");
  EXPECT_EQ(catalog.attributes.keys().size(), 0);
}

TEST_F(ColumnsTest, FindsTheIdsOfVectors) {
  for (const char* text :
       {"2 2\na 0.5 1\nb 0.25 2\n", "x,y,item_id\n0.5,1,a\n0.25,2,b", "0.5,1.5,a\n0.25,2,b"}) {
    const ItemVectors vectors = read_item_vectors(directory.write("vectors", text));
    ASSERT_EQ(vectors.ids.find("b"), 1) << text;
    EXPECT_EQ(vectors.values.row(1)[0], 0.25);
    EXPECT_EQ(vectors.values.row(1)[1], 2);
  }
}

TEST_F(ColumnsTest, FloatIdsMatchIntegerIds) {
  const Dataset data = read_log_text("user,item\nu,7.0\nu,8\n");
  const Histories histories =
      read_histories(directory.write("past", "v,7\nv,8.0\nv,08\n"), {}, data.catalog, data.scale);
  EXPECT_EQ(histories.events[0].size(), 2);
  EXPECT_EQ(histories.unknown_row_count, 1);
  EXPECT_THAT(histories.summary.notes, Contains(HasSubstr("7 to 7.0")));
  EXPECT_EQ(read_items("id,title\n7,Seven", data.catalog).title(0), "Seven");
  EXPECT_EQ(read_items("id,title\n8,Eight\n8.0,Other", data.catalog).size(), 3);
  std::vector<std::string> notes;
  EXPECT_THAT(data.catalog.find_ids(std::vector<std::string>{"8.0", "7"}, "ids", notes), ElementsAre(1, 0));
  EXPECT_THAT(read_log_text("7,a\n7.0,b\n").summary.notes, Contains(HasSubstr("two users")));
}

TEST(RealData, RetailLogServesAsItemFile) {
  if (!exists(get_real_data_directory())) GTEST_SKIP() << "no real data in " << get_real_data_directory();
  const auto retail = get_real_data_directory() / "online-retail/online_retail.csv.xz";
  const Data data = Data::read(retail, {}, retail);
  EXPECT_EQ(data.summary().rows_without_user, 135'080);
  EXPECT_EQ(data.summary().items, 3684);
  EXPECT_EQ(data.dataset().catalog.title(2), "CREAM CUPID HEARTS COAT HANGER");
}

}  // namespace
}  // namespace tpgr::testing
