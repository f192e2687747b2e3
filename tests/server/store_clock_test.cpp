#include "store/store_clock.h"

#include <gtest/gtest.h>

namespace tpgr {
namespace {

using std::chrono::days;
using std::chrono::hours;
using std::chrono::microseconds;
using std::chrono::seconds;

/// A server whose wall clock is `wall_error` ahead of the true time.
class SimulatedStoreClock : public ::testing::Test {
 protected:
  static constexpr days kRetention{30};

  SimulatedStoreClock() {
    restart_after({});
    run_for(days(2));
  }

  StoreClock::Reading read_clocks() const {
    return {(true_time + wall_error).count(), (true_time - boot_time).count(), newest_time};
  }
  void restart_after(microseconds downtime) {
    boot_time = true_time += downtime;
    clock = StoreClock::parse(clock.serialize());
    clock.resume(read_clocks());
  }
  void run_for(microseconds duration, bool writes_records = true) {
    for (const microseconds end = true_time + duration; true_time < end;) {
      true_time += seconds(30);
      clock.advance(read_clocks());
      ASSERT_GE(clock.get_time(), newest_time);
      if (writes_records) newest_time = clock.get_time();
      cutoff = microseconds(clock.update_cutoff(kRetention));
    }
  }
  microseconds get_store_error() const { return microseconds(clock.get_time()) - true_time; }

  microseconds true_time = days(20'000);
  microseconds boot_time{};
  microseconds wall_error{};
  microseconds cutoff{};
  std::int64_t newest_time = 0;
  StoreClock clock;
};

TEST_F(SimulatedStoreClock, CountsDowntimeAfterADayOfUptime) {
  restart_after(days(40));
  run_for(hours(23));
  EXPECT_EQ(get_store_error(), microseconds(0));
  EXPECT_EQ(cutoff, true_time - days(40) - kRetention);
  run_for(hours(1));
  EXPECT_EQ(cutoff, true_time - kRetention);
}

TEST_F(SimulatedStoreClock, ShortRunsStillExpireRecords) {
  for (int run = 0; run < 300; ++run) {
    restart_after(hours(23));
    run_for(hours(1));
  }
  EXPECT_GT(cutoff, true_time - 2 * kRetention);
  EXPECT_LE(cutoff, true_time - kRetention);
}

TEST_F(SimulatedStoreClock, IgnoresABriefStepWhileRunning) {
  for (const days error : {days(365), days(-365)}) {
    wall_error = error;
    run_for(seconds(60));
    EXPECT_LE(clock.estimate_time(read_clocks().wall_time), true_time.count());
    wall_error = {};
    run_for(seconds(60));
    EXPECT_EQ(get_store_error(), microseconds(0));
    EXPECT_EQ(cutoff, true_time - kRetention);
  }
}

TEST_F(SimulatedStoreClock, FollowsALastingStep) {
  wall_error = hours(5);
  run_for(hours(2));
  EXPECT_EQ(get_store_error(), hours(5));
}

TEST_F(SimulatedStoreClock, AStartAYearAheadNeitherAdvancesNorStopsExpiry) {
  const microseconds last_correct_time = true_time;
  wall_error = days(365);
  restart_after({});
  run_for(hours(3));
  wall_error = {};
  restart_after({});
  run_for(days(29));
  EXPECT_LT(cutoff, last_correct_time - hours(20));
  const microseconds later_record_time(newest_time);
  run_for(days(29));
  EXPECT_LT(cutoff, later_record_time);
  run_for(days(2));
  EXPECT_GT(cutoff, later_record_time);
}

TEST_F(SimulatedStoreClock, RevertsAJumpAfterWhichNothingWasWritten) {
  wall_error = days(365);
  restart_after({});
  run_for(hours(1), false);
  wall_error = {};
  restart_after({});
  EXPECT_EQ(get_store_error(), microseconds(0));
}

TEST_F(SimulatedStoreClock, AStartIn1970LeavesNoError) {
  wall_error = days(1) - true_time;
  restart_after(seconds(30));
  run_for(hours(1));
  wall_error = {};
  restart_after(seconds(30));
  run_for(seconds(30));
  EXPECT_EQ(get_store_error(), microseconds(0));
  EXPECT_LE(cutoff, true_time - kRetention);
}

}  // namespace
}  // namespace tpgr
