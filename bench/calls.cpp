// The C++ side of python_calls.py: the same public API calls, on the files that it writes.
// Usage: bench_calls MODEL HISTORIES LOG. Prints one JSON object, in microseconds.
#include <fmt/core.h>

#include <fstream>
#include <nlohmann/json.hpp>

#include "timing.h"
#include "tpgr/tpgr.h"

namespace tpgr::bench {
namespace {

constexpr std::size_t kListLength = 10;
constexpr std::size_t kSessions = 200;

using History = std::vector<std::pair<std::string, double>>;

/// Reads the first kSessions users of a headerless file of user, item and value.
std::vector<History> read_histories(const char* path) {
  std::vector<History> user_histories;
  std::ifstream file(path);
  std::string previous;
  double value = 0;
  for (std::string user, item; file >> user >> item >> value; previous = user) {
    if (user != previous && user_histories.size() == kSessions) break;
    if (user != previous) user_histories.emplace_back();
    user_histories.back().emplace_back(item, value);
  }
  return user_histories;
}

/// A step is one feedback call, followed by a recommend call if `with_list` is true.
double measure_step_microseconds(const Model& model, const std::vector<History>& user_histories,
                                 bool with_list) {
  double seconds = 0;
  std::size_t steps = 0;
  for (const History& history : user_histories) {
    Session session = model.session();
    seconds += measure_seconds([&] {
      for (const auto& [item, value] : history) {
        session.feedback(item, value);
        if (with_list) session.recommend(kListLength);
      }
    });
    steps += history.size();
  }
  return 1e6 * seconds / steps;
}

nlohmann::json measure_calls(const Model& model, const char* histories, const char* log) {
  const std::vector<History> user_histories = read_histories(histories);
  const double feedback = measure_step_microseconds(model, user_histories, false);
  const double step = measure_step_microseconds(model, user_histories, true);
  const double batch = measure_seconds(
      [&] { model.recommend({.k = kListLength, .history = histories}, {}, [](std::string_view, auto) {}); });
  const double evaluate = measure_seconds([&] { model.evaluate(log, {.users = 2000}); });
  return {{"feedback", feedback},
          {"recommend", step - feedback},
          {"batch", 1e6 * batch},
          {"evaluate", 1e6 * evaluate}};
}

}  // namespace
}  // namespace tpgr::bench

int main(int argc, char** argv) try {
  if (argc != 4) throw std::invalid_argument("usage: bench_calls MODEL HISTORIES LOG");
  const tpgr::Model model = tpgr::Model::load(argv[1]);
  tpgr::bench::measure_calls(model, argv[2], argv[3]);  // Warms the caches.
  fmt::print("{}\n", tpgr::bench::measure_calls(model, argv[2], argv[3]).dump());
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 2;
}
