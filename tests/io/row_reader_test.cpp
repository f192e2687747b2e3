#include "io/tables/row_reader.h"

#include <gtest/gtest.h>

#include "base/random.h"
#include "dataset/id_table.h"

namespace tpgr::testing {
namespace {

std::vector<std::string> copy_cells(const RowReader& reader) {
  return {reader.cells().begin(), reader.cells().end()};
}

// A text under 64 bytes is never scanned, so a row on its own takes the slow path.
TEST(RowReader, FastPathMatchesSlowPath) {
  const std::array pieces{"",   "a",     "B07",       "a b",  " a",       "b ",
                          "\t", "5\" x", "\"a,\n;\"", "\"\"", "\xC3\xA9", "\x01"};
  const std::array breaks{"\n", "\r\n", "\r", "\n\n"};
  Random random(1);
  for (const Separator separator : {kCommas, kTabs, kSemicolons, kNoSeparator}) {
    std::string text;
    std::vector<std::vector<std::string>> rows;
    while (text.size() < 30'000) {
      std::string line = pieces[random.uniform_index(pieces.size())];
      for (size_t more = random.uniform_index(5); more > 0; --more)
        line.append(separator.text)
            .append(pieces[random.uniform_index(random.uniform_index(2) == 0 ? 4 : pieces.size())]);
      if (RowReader alone(line, separator); alone.next()) rows.push_back(copy_cells(alone));
      text += line + breaks[random.uniform_index(breaks.size())];
    }
    RowReader reader(text, separator);
    for (const auto& row : rows) {
      ASSERT_TRUE(reader.next());
      ASSERT_EQ(copy_cells(reader), row) << separator.name;
    }
    EXPECT_FALSE(reader.next());
  }
}

TEST(RowReader, ReadsRowsOfEveryLength) {
  std::string text;
  for (size_t length = 1; length < 700; ++length) text += std::string(length, 'a') + ",b\n";
  RowReader reader(text, kCommas);
  for (size_t length = 1; length < 700; ++length) {
    ASSERT_TRUE(reader.next());
    ASSERT_EQ(copy_cells(reader), (std::vector<std::string>{std::string(length, 'a'), "b"}));
    ASSERT_EQ(reader.position() - reader.row_start(), length + 3);
  }
  EXPECT_FALSE(reader.next());
}

TEST(SameId, ComparesEveryByte) {
  for (size_t length = 0; length < 20; ++length) {
    const std::string id(length, 'a');
    EXPECT_TRUE(are_ids_equal(id, std::string(length, 'a')));
    EXPECT_FALSE(are_ids_equal(id, id + 'a'));
    for (size_t index = 0; index < length; ++index)
      EXPECT_FALSE(are_ids_equal(id, std::string(id).replace(index, 1, "b")));
  }
}

}  // namespace
}  // namespace tpgr::testing
