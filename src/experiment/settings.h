#pragma once

#include <string_view>

#include "tpgr/compare_options.h"

namespace tpgr {

/// Visits every option that a study's record and its TOML file contain.
void for_each_setting(auto& options, auto&& visit) {
  CompareOptions::for_each_option(options, visit);
  ReadOptions::for_each_option(options.reading, visit);
}

/// Skips the thread count, which never changes a result.
void for_each_recorded_setting(const CompareOptions& options, auto&& visit) {
  for_each_setting(options, [&](const Option& option, const auto& value) {
    if (option.name != kThreadsOption.name) visit(option, shown(value));
  });
}

void check_setting(const Option& option, const auto& value) {
  option.check(value);
}

inline void check_setting(const Option& option, const std::vector<double>& values) {
  for (const double value : values) option.check(value);
}

/// Whether the study predicts each user's next items instead of simulating held-out users.
inline bool has_time_split(const CompareOptions& options) {
  return options.split == "next-item" || !options.split_date.empty();
}

/// Throws InputError unless `name` is a built-in method.
void check_method_name(std::string_view name);

}  // namespace tpgr
