#include "io/log_text.h"
#include "io/tables/times.h"
#include "tpgr/request.h"

namespace tpgr::testing {
namespace {

constexpr double kNoonUtc = 1'706'702'400;  // 2024-01-31 12:00:00.

TEST(TimeZones, AppliesTheOffsetOfAnUnambiguousZone) {
  const std::pair<std::string, double> zones[] = {
      {"UTC", 0}, {"Z", 0},        {"", 0},           {"EST", -5},   {"cest", 2},          {"ACST", 9.5},
      {"+03", 3}, {"-0330", -3.5}, {"UTC+5:30", 5.5}, {"GMT-8", -8}, {"Europe/Berlin", 1}, {"Etc/GMT+5", -5}};
  for (const auto& [zone, hours] : zones)
    EXPECT_EQ(parse_time("2024-01-31 12:00 " + zone, "%F %R %Z"), kNoonUtc - 3600 * hours) << zone;
  EXPECT_EQ(parse_time("2024-07-31 14:00 Europe/Berlin", "%F %R %Z"), parse_time("2024-07-31 12:00", ""));
}

TEST(TimeZones, TheZoneMayBeAnywhereInTheFormat) {
  EXPECT_EQ(parse_time("Wed Jan 31 07:00:00 EST 2024", "%a %b %d %T %Z %Y"), kNoonUtc);
  EXPECT_EQ(parse_time("01:00 (CET) PM 2024-01-31", "%I:%M (%Z) %p %F"), kNoonUtc);
  EXPECT_EQ(parse_time("2024-01-31 06:00 -0600 CST", "%F %R %z %Z"), kNoonUtc);
  EXPECT_EQ(parse_time("2024-01-31 12:00 %Z", "%F %R %%Z"), kNoonUtc);
  EXPECT_EQ(try_parse_time("2024-02-31 12:00 UTC", "%F %R %Z"), std::nullopt);
}

TEST(RequestTimes, EightDigitsAreADateAndNotAUnixTime) {
  EXPECT_EQ(parse_time("20240131"), kNoonUtc - 12 * 3600);
  EXPECT_EQ(parse_time("1706702400"), kNoonUtc);
}

using TimeZonesInALog = LogTextTest;

TEST_F(TimeZonesInALog, SortsRowsByUtcTime) {
  EXPECT_EQ(format_interactions(
                read_log_text("user,item,time\nu,a,2024-01-31 09:00 EST\nu,b,2024-01-31 12:00 CET\n",
                              {.time_format = "%F %R %Z"})),
            "u:b=1 u:a=1");
}

TEST_F(TimeZonesInALog, AmbiguousTimeIsFatalEvenWhenSkippingBadRows) {
  ReadOptions options{.skip_bad_rows = true};
  options.time_format = "%F %R %Z";
  const std::pair<std::string, std::string> cases[] = {
      {"2024-01-31 12:00 CST", "log:2: time zone \"CST\" (%Z in `time_format`) is ambiguous or unknown"},
      {"2024-01-31 12:00 IST", "\"IST\""},
      {"2024-01-31 12:00 Europe/Atlantis", "\"Europe/Atlantis\""},
      {"2024-10-27 02:30 Europe/Berlin", "repeats this local time"},
      {"2024-03-31 02:30 Europe/Berlin", "skips this local time"}};
  for (const auto& [time, message] : cases)
    EXPECT_THAT([&] { read_log_text("user,item,time\nu,a," + time + "\n", options); },
                ThrowsInputError(message));
}

}  // namespace
}  // namespace tpgr::testing
