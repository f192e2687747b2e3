#include "../../apps/server/http/limits.h"
#include "../../apps/server/serve_options.h"
#include "support/reference_page.h"

template <>
struct fmt::formatter<tpgr::server::DefaultedNumber> : formatter<double> {};

namespace tpgr::server {
namespace {

TEST(ServingPage, ListsEveryOption) {
  testing::expect_documented<ServeOptions>("serving.md");
}

TEST(LimitsPage, MatchesServerConstants) {
  std::ifstream file(TPGR_SOURCE_DIR "/docs/limits.md");
  const std::string page(std::istreambuf_iterator<char>(file), {});
  for (const std::string& row :
       {fmt::format("| Body | {} bytes", kMaxBodyBytes), fmt::format("| Header | {} bytes", kMaxHeaderBytes),
        fmt::format("JSON | {} levels", kMaxNesting), fmt::format("| `k` | {} |", kMaxK),
        fmt::format("| {} characters", kMaxIdCharacters), fmt::format("| {} entries", kMaxListLength),
        fmt::format("| {} rules, with lists of {} values", kMaxWhereRules, kMaxWhereValues),
        fmt::format("| {} calls, whose `k` add up to at most {} |", kMaxBatchCalls, kMaxBatchItems),
        fmt::format("| Connections | {},", kMaxConnections),
        fmt::format("request | {} seconds", kTransferTimeout.count()),
        fmt::format("reply | {} seconds", kDefaultSendTimeout.count()),
        fmt::format("idle for {} seconds", kMinIdleTimeForEviction.count()),
        fmt::format("result | {} seconds", kProcessingTimeout.count()),
        fmt::format("idle connection | {} seconds", kDefaultIdleTimeout.count())})
    EXPECT_TRUE(page.contains(row)) << "limits.md lacks: " << row;
}

}  // namespace
}  // namespace tpgr::server
