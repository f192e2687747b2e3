#include "base/archive.h"
#include "dataset/user_data.h"
#include "io/log_text.h"

namespace tpgr::testing {
namespace {

using ::testing::Contains;
using ::testing::HasSubstr;
using ::testing::IsEmpty;

class FeedbackTest : public LogTextTest {
 protected:
  RewardScale save_and_load(const RewardScale& scale) const {
    const ArchiveFormat format{"TESTFILE", 1, "file"};
    ArchiveWriter writer;
    writer("scale", scale);
    writer.write(directory / "saved", format);
    RewardScale loaded;
    ArchiveReader(directory / "saved", format)("scale", loaded);
    return loaded;
  }

  const ReadOptions event_options{.events = "view=0.1,add_to_cart=0.5,buy=1,remove=0,refund=-1"};
};

TEST_F(FeedbackTest, LargestMagnitudeEventWinsPerPair) {
  EXPECT_EQ(format_interactions(
                read_log_text("user,item,event\nu,a,view\nu,a,BUY\nu,a,view\nu,b,Add to cart\nu,b,remove\n"
                              "u,c,buy\nu,c,refund\nu,d,remove\nu,e,\nu,e,view\n",
                              event_options)),
            "u:a=1 u:b=0.5 u:c=-1 u:e=0.1");
}

TEST_F(FeedbackTest, InfersEventColumn) {
  for (const char* text :
       {"u,a,77,view,1511544070", "what,user,item,quantity\nview,u,a,3", "user,item,rating\nu,a,view"})
    EXPECT_EQ(format_interactions(read_log_text(text, event_options)), "u:a=0.1") << text;
  EXPECT_EQ(
      format_interactions(read_log_text("u,a,1,4\nu,b,4,1", {.events = "1=1,4=5", .columns = "event=4"})),
      "u:a=1 u:b=0.2");
}

TEST_F(FeedbackTest, ReportsEventTypesWithoutValues) {
  std::string text = "user,item,event_type\n";
  for (int row = 0; row < 600; ++row) text += "u,a,view\n";
  EXPECT_THAT(read_log_text(text).summary.notes, Contains(HasSubstr("events=\"view=0.1\"")));
  EXPECT_THAT([&] { read_log_text("1,101,dislike"); }, ThrowsInputError("events=\"dislike=-1\""));
  text += "u,a,remove_from_cart\nu,b,purchase\nu,b,$(odd)";
  EXPECT_THAT([&] { read_log_text(text); },
              ThrowsInputError("events=\"view=0.1,remove_from_cart=0,purchase=1,__odd_=0.1\""));
  EXPECT_EQ(format_interactions(read_log_text(text, {.feedback = "likes"})), "u:a=1 u:b=1");
  for (const char* ambiguous : {"u,a,pv\nu,b,buy", "u,a,7,pv\nu,b,8,buy", "user,item,label\nu,a,pv\nu,b,buy"})
    EXPECT_THAT([&] { read_log_text(ambiguous); }, ThrowsInputError("events=\"pv=0.1,buy=1\""));
}

TEST_F(FeedbackTest, EventWordsDoNotOverrideRatings) {
  EXPECT_THAT(read_log_text("user,item,grade,shop\nu,a,1,Google Play\nu,b,5,Apple Watch").summary.notes,
              ::testing::Not(Contains(HasSubstr("events="))));
  for (const char* text :
       {"user,event,rating\nu,a,1\nu,b,5", "user,item,grade,action\nu,a,1,edit\nu,b,5,add"})
    EXPECT_EQ(format_interactions(read_log_text(text)), "u:a=-1 u:b=1") << text;
  const char* const tagged = "u,a,1,skip\nu,b,5,watch";
  EXPECT_THAT([&] { read_log_text(tagged); }, ThrowsInputError("columns=\"user=1,item=2,value=3\""));
  EXPECT_EQ(format_interactions(read_log_text(tagged, {.columns = "value=3"})), "u:a=-1 u:b=1");
}

TEST_F(FeedbackTest, RejectsInvalidEventOptions) {
  EXPECT_THAT([&] { read_log_text("u,a,buy\nu,b,gift", event_options); },
              ThrowsInputError("log:2: event \"gift\" is not listed"));
  EXPECT_EQ(
      read_log_text("u,a,buy\nu,b,gift", {.events = "buy=1", .skip_bad_rows = true}).summary.skipped_rows, 1);
  EXPECT_THAT([&] { read_log_text("u,a,5", event_options); }, ThrowsInputError("columns=\"event=NAME\""));
  for (const char* option : {"buy", "buy=x", "=1", "buy=1,BUY=2", "buy=0", ",", "1"})
    EXPECT_THAT([&] { read_log_text("u,a,buy", {.events = option}); }, ThrowsInputError("`events`: "))
        << option;
  EXPECT_THAT([&] { read_log_text("u,a,buy", {.scale = "1:5", .events = "buy=1"}); },
              ThrowsInputError("drop"));
}

TEST_F(FeedbackTest, SavedScaleKeepsEventValues) {
  const RewardScale scale = save_and_load(read_log_text("u,a,buy", {.events = "buy=5, View=1"}).scale);
  EXPECT_EQ(format_interactions(read_log_text("v,a,view", {}, &scale)), "v:a=0.2");
  EXPECT_EQ(format_interactions(read_log_text("v,a,view", {.events = "view=1,buy=5"}, &scale)), "v:a=0.2");
  EXPECT_EQ(format_interactions(read_log_text("user,item,rating\nv,a,2.5", {}, &scale)), "v:a=0.5");
  EXPECT_EQ(format_interactions(read_log_text("v,a", {}, &scale)), "v:a=1");
  EXPECT_THAT([&] { read_log_text("v,a,view", event_options, &scale); }, ThrowsInputError("the model fixes"));
  EXPECT_THAT([&] { scale.check(6); }, ThrowsInputError("outside"));
}

TEST_F(FeedbackTest, UnratedValueIsNoFeedback) {
  const char* const books = "user,isbn,rating\nu,a,0\nu,b,10\nu,b,0\nu,c,4\nu,d,0\nu,e,7\n";
  EXPECT_THAT([&] { read_log_text(books); }, ThrowsInputError("50% of the ratings are 0"));
  EXPECT_EQ(format_interactions(read_log_text(books, {.scale = "0:10"})),
            "u:a=-1 u:b=-1 u:c=-0.2 u:d=-1 u:e=0.4");
  EXPECT_THAT(read_log_text("u,a,0\nu,b,1\nu,c,3\nu,d,5\n").summary.notes, IsEmpty());
  EXPECT_EQ(format_interactions(read_log_text(books, {.unrated = "0"})), "u:b=1 u:c=-1 u:e=0");

  const RewardScale scale = save_and_load(read_log_text(books, {.scale = "1:10", .unrated = "0"}).scale);
  EXPECT_EQ(format_interactions(read_log_text("v,a,0\nv,b,1", {}, &scale)), "v:b=-1");
  EXPECT_EQ(format_interactions(read_log_text("v,b,1", {.unrated = "0.0"}, &scale)), "v:b=-1");
  EXPECT_THAT([&] { read_log_text("v,b,1", {.unrated = "1"}, &scale); }, ThrowsInputError("drop `unrated`"));
  EXPECT_EQ(scale.compute_reward(0), Reward());
  EXPECT_THAT([&] { read_log_text(books, {.unrated = "zero"}); },
              ThrowsInputError("unrated=\"zero\" is not a number"));
}

TEST_F(FeedbackTest, FloatUserIdsMatchIntegerIds) {
  const Dataset trained = read_log_text("17850.0,a\n");
  const UserData learned = make_user_data(trained, nullptr, std::vector<UserId>{0});
  Dataset later = read_log_text("17850,a\n17851,a\n");
  learned.normalize_ids(later.users, later.summary.notes);
  EXPECT_EQ(learned.find_user(later.users[0]), 0U);
  EXPECT_EQ(later.users[1], "17851");
}

}  // namespace
}  // namespace tpgr::testing
