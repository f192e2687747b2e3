#pragma once

#include <fmt/format.h>

#include <string>

#include "base/random.h"

namespace tpgr::testing {

/// Returns a log in which user u rates about 90% of the items of group u % group_count with 5, and the item
/// "dud" with 1. Item "g2-7" is item 7 of group 2. A non-personalized list can match only one group at a
/// time.
inline std::string make_planted_log(size_t user_count, size_t group_count, size_t group_size) {
  Random random(7);
  std::string log = "user,item,rating\n";
  for (size_t user = 0; user < user_count; ++user) {
    for (size_t item = 0; item < group_size; ++item) {
      if (random.uniform_index(10) > 0) log += fmt::format("u{},g{}-{},5\n", user, user % group_count, item);
    }
    log += fmt::format("u{},dud,1\n", user);
  }
  return log;
}

}  // namespace tpgr::testing
