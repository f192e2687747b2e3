#pragma once

#include <fmt/ranges.h>
#include <gtest/gtest.h>

#include <fstream>
#include <iterator>

#include "tpgr/option.h"

namespace tpgr::testing {

/// Checks that the page docs/`name` has a table row that matches each option's declaration.
template <class Options>
void expect_documented(const std::string& name) {
  std::ifstream file(TPGR_SOURCE_DIR "/docs/" + name);
  const std::string page(std::istreambuf_iterator<char>(file), {});
  const Options options;
  Options::for_each_option(options, [&](const Option& option, const auto& value) {
    const std::string row = fmt::format("| `{}{}` | {} | {} |", option.name.size() == 1 ? "-" : "--",
                                        option.name, shown(value), option.help);
    EXPECT_TRUE(page.contains(row)) << name << " lacks: " << row;
  });
}

}  // namespace tpgr::testing
