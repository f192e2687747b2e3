#include <gtest/gtest.h>

#include "base/percent_encoding.h"
#include "http/responses.h"

namespace tpgr::server {
namespace {

TEST(JsonWriter, WritesTheFormatOfStoredRecords) {
  std::string text;
  JsonWriter json(text);
  json.begin_object()
      .write_field("text", "a\"\\\n\x1f/é")
      .write_field("numbers", std::vector{1.0, 0.1, 1e21});
  json.write_field("float", 0.1F).write_field("null", std::optional<double>()).write_field("flag", true);
  json.write_field("nested", std::vector<std::vector<int>>{{}, {-1}}).end_object();
  EXPECT_EQ(text, R"({"text":"a\"\\\u000a\u001f/é","numbers":[1,0.1,1e+21],"float":0.1,"null":null,)"
                  R"("flag":true,"nested":[[],[-1]]})");
}

TEST(Responses, InvalidUtf8IsReplacedWithinItsString) {
  std::string body;
  encode_response(std::vector<std::string>{"caf\xE9", "\xF0\x9F", "é"}, body);
  EXPECT_EQ(body, "{\"items\":[\"caf\uFFFD\",\"\uFFFD\uFFFD\",\"é\"]}");
}

TEST(PercentDecoding, DecodesEachEscapeOnceAndRejectsInvalidOnes) {
  EXPECT_EQ(percent_decode("a+%2f%2F%2541%C3%A9"), "a+//%41é");
  EXPECT_EQ(percent_decode("%00"), std::string(1, '\0'));
  for (const char* invalid : {"%", "a%4", "%zz", "%-1", "%4%41"})
    EXPECT_EQ(percent_decode(invalid), std::nullopt) << invalid;
}

}  // namespace
}  // namespace tpgr::server
