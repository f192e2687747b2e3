#include <gmock/gmock.h>

#include "store/record.h"
#include "store/retention.h"
#include "tpgr/error.h"

namespace tpgr {
namespace {

/// Replaces the value of the `time` field, which comes from the wall clock, by 0.
std::string zero_record_time(std::string json) {
  constexpr std::string_view kTimeKey = R"("time":)";
  const size_t start = json.find(kTimeKey) + kTimeKey.size();
  return json.replace(start, json.find(',', start) - start, "0");
}

TEST(RecordCodec, WritesTheReleasedFormat) {
  const std::vector<Recommendation> items{{.item = "a\"", .probability = 0.25}, {.item = "b\n"}};
  const std::string decision = encode_decision("1f", {}, items, "m", 0.5, 0);
  EXPECT_TRUE(decision.starts_with(kDecisionPrefix));
  EXPECT_EQ(zero_record_time(decision), R"({"type":"decision","time":0,"id":"1f","model":"m","explore":0.5,)"
                                        R"("items":["a\"","b\u000a"],"probabilities":[0.25,1]})");
  EXPECT_EQ(zero_record_time(encode_feedback("1f", {"a", 4}, "k")),
            R"({"type":"feedback","time":0,"id":"1f","key":"k","item":"a","rating":4})");
  EXPECT_EQ(zero_record_time(encode_event("e", {"a"})),
            R"({"type":"event","time":0,"id":"e","item":"a","rating":null})");
  EXPECT_EQ(zero_record_time(encode_hiding("a", false)), R"({"type":"unhide","time":0,"item":"a"})");
}

TEST(RecordCodec, RoundTripsARequest) {
  const Request request{.history = {{{"a", 2.5}, {"b"}}},
                        .filter = {.exclude = {"c"}, .only = std::vector<std::string>(), .where = {"k=v"}},
                        .repeats = true};
  const std::string json = encode_decision("1f", request, {}, "m", 0, 7);
  EXPECT_TRUE(decode_record(json).is_stateless);

  const std::string padded = json + std::string(kRecordPaddingBytes, ' ');
  const std::string request_json = decode_record_view({padded.data(), json.size()}).request_json;
  EXPECT_EQ(request_json, R"({"history":[{"item":"a","rating":2.5},{"item":"b","rating":null}],)"
                          R"("exclude":["c"],"only":[],"where":["k=v"],"repeats":true,"control":7})");
  const auto [decoded, control_end] = decode_request(request_json);
  EXPECT_EQ(decoded.history, request.history);
  EXPECT_EQ(decoded.filter.exclude, request.filter.exclude);
  EXPECT_EQ(decoded.filter.only, request.filter.only);
  EXPECT_EQ(decoded.filter.where, request.filter.where);
  EXPECT_TRUE(decoded.repeats);
  EXPECT_EQ(control_end, 7);
  EXPECT_THROW(decode_request(R"({"exclude":[1]})"), InputError);
}

TEST(RecordCodec, RoundTripsTimes) {
  const ItemFeedback feedback{.item = "a", .time = 1700000000.123456};
  EXPECT_EQ(decode_record(encode_event("e", feedback)).feedback, feedback);
  const Request request{.history = {{feedback, {"b"}}}, .time = -0.5};
  const std::string json = encode_decision("1f", request, {}, "m", 0, 0);
  const std::string padded = json + std::string(kRecordPaddingBytes, ' ');
  const Request decoded =
      decode_request(decode_record_view({padded.data(), json.size()}).request_json).request;
  EXPECT_EQ(decoded.history, request.history);
  EXPECT_EQ(decoded.time, request.time);
  EXPECT_THROW(decode_request(R"({"history":[{"item":"a","rating":1,"event_time":"x"}]})"), InputError);
}

TEST(RecordCodec, KeepsNoFieldOfThePreviousRecord) {
  const std::vector<Recommendation> items{{.item = "a"}};
  EXPECT_THAT(decode_record(encode_decision("1f", {.history = {{{"b"}}}}, items, "m", 0, 0)).items,
              ::testing::ElementsAre("a"));
  EXPECT_EQ(decode_record(encode_feedback("1f", {"a", 4}, "k")).idempotency_key, "k");
  const Record record = decode_record(encode_hiding("c", true));
  EXPECT_THAT(record, ::testing::FieldsAre(Record::kHide, "", ItemFeedback{"c"}, ::testing::IsEmpty(), false,
                                           "", ::testing::Ne(std::nullopt)));
}

}  // namespace
}  // namespace tpgr
