#include "store/store_clock.h"

#include <fmt/format.h>

#include <algorithm>
#include <ranges>
#include <sstream>
#include <stdexcept>

namespace tpgr {
namespace {

constexpr std::int64_t kSecond = 1'000'000;
constexpr std::int64_t kDay = 86'400 * kSecond;
/// Smaller differences between clocks are ignored.
constexpr std::int64_t kClockTolerance = kSecond;
/// A longer interval between readings is downtime, such as a suspended machine.
constexpr std::int64_t kMaxReadingInterval = 60 * kSecond;
/// A running server ignores a forward step of the wall clock for this long, since following it is permanent.
constexpr std::int64_t kJumpDelay = 3'600 * kSecond;
/// A jump counts toward the age of records once the wall clock has agreed with it for this much uptime.
constexpr std::int64_t kJumpConfirmationAge = kDay;
/// A store clock that is ahead of the wall clock runs 1% slow until they meet.
constexpr std::int64_t kSlewDivisor = 100;
constexpr std::size_t kMaxJumps = 64;

}  // namespace

StoreClock StoreClock::parse(std::string_view text) {
  StoreClock clock;
  if (text.empty()) return clock;
  std::istringstream stream{std::string(text)};
  if (!(stream >> clock.time_ >> clock.uptime_ >> clock.wall_time_ >> clock.wall_ahead_duration_))
    throw std::runtime_error("the stored clock is malformed; restore a backup");
  for (Jump jump; stream >> jump.end >> jump.length >> jump.age;) clock.jumps_.push_back(jump);
  return clock;
}

std::string StoreClock::serialize() const {
  std::string text = fmt::format("{} {} {} {}", time_, uptime_, wall_time_, wall_ahead_duration_);
  for (const auto& [end, length, age] : jumps_) text += fmt::format(" {} {} {}", end, length, age);
  return text;
}

std::int64_t StoreClock::estimate_time(std::int64_t wall_time) const {
  const std::int64_t elapsed = wall_time - wall_time_;
  if (elapsed >= 0 && elapsed <= kMaxReadingInterval) return time_ + elapsed;  // A server may be running.
  return wall_time >= time_ ? wall_time : time_ + std::clamp<std::int64_t>(elapsed, 0, kDay);
}

void StoreClock::resume(const Reading& reading) {
  if (time_ == 0) {
    time_ = reading.newest_time == 0 ? reading.wall_time : std::min(reading.newest_time, reading.wall_time);
    wall_time_ = time_;
  }
  revert_unused_jump(reading);
  jump_to(std::max(estimate_time(reading.wall_time), reading.newest_time));
  uptime_ = reading.uptime;
  wall_time_ = reading.wall_time;
}

void StoreClock::advance(const Reading& reading) {
  const std::int64_t elapsed = std::max<std::int64_t>(reading.uptime - uptime_, 0);
  if (elapsed > kMaxReadingInterval) return resume(reading);
  uptime_ = reading.uptime;
  wall_time_ = reading.wall_time;
  for (Jump& jump : jumps_) jump.age += elapsed;

  const std::int64_t wall_lead = wall_time_ - (time_ + elapsed);
  wall_ahead_duration_ = wall_lead > kClockTolerance ? wall_ahead_duration_ + elapsed : 0;
  if (wall_lead > kClockTolerance) {
    time_ += elapsed;
    if (wall_ahead_duration_ >= kJumpDelay) jump_to(wall_time_);
  } else if (wall_lead < -kClockTolerance) {
    time_ += elapsed - elapsed / kSlewDivisor;
    revert_unused_jump(reading);
  } else {
    time_ = std::max(time_, wall_time_);
  }
  jump_to(reading.newest_time);
}

std::int64_t StoreClock::update_cutoff(std::chrono::milliseconds retention) {
  const std::int64_t max_age =
      retention.count() == 0 ? time_ : std::min<std::int64_t>(retention.count(), time_ / 1000) * 1000;
  const std::int64_t store_lead = time_ - wall_time_;
  std::int64_t cutoff = time_ - max_age;
  for (Jump& jump : jumps_ | std::views::reverse) {
    // The part by which the wall clock has since gone back was not real time.
    if (jump.age >= std::min(max_age, kJumpConfirmationAge)) jump.length = std::min(jump.length, store_lead);
    if (jump.end <= cutoff || jump.length <= kClockTolerance) jump.length = 0;
    cutoff -= jump.length;
  }
  std::erase_if(jumps_, [](const Jump& jump) { return jump.length == 0; });
  return std::max<std::int64_t>(cutoff, 0);
}

void StoreClock::jump_to(std::int64_t time) {
  if (time - time_ > kClockTolerance) {
    Jump jump{.end = time, .length = time - time_};
    if (jumps_.size() >= kMaxJumps) {  // Merging can only delay an expiry.
      jump.length += jumps_.back().length;
      jumps_.pop_back();
    }
    jumps_.push_back(jump);
  }
  time_ = std::max(time_, time);
}

void StoreClock::revert_unused_jump(const Reading& reading) {
  const auto unused = std::ranges::find_if(jumps_, [&](const Jump& jump) {
    const std::int64_t start = jump.end - jump.length;
    return reading.newest_time <= start && start <= reading.wall_time && reading.wall_time < jump.end;
  });
  if (unused == jumps_.end()) return;
  time_ = unused->end - unused->length;
  jumps_.erase(unused, jumps_.end());
  jump_to(wall_time_ = reading.wall_time);
}

}  // namespace tpgr
