// The paper's timing table: 10,677 items, hidden layers of 32 and 16, episodes of 32 steps. Unlike the paper,
// this masks repeats and counts the state update in a decision. Random weights spread the paths over all
// nodes, which is the worst case for the cache.
#include <fmt/core.h>

#include <array>

#include "base/parallel.h"
#include "kernels/kernels.h"
#include "models/tpgr/paper_reinforce.h"
#include "timing.h"

namespace tpgr::bench {
namespace {

constexpr size_t kItems = 10'677;
constexpr size_t kSteps = 32;

PaperPolicy make_random_policy(size_t depth) {
  Random random(1);
  DenseMatrix embeddings(kItems, 8);
  for (float& value : embeddings.values()) value = random.uniform_signed();
  return {Tree(kItems, TreeShape::make_balanced(kItems, depth), [](auto...) {}), embeddings,
          std::array<size_t, 2>{32, 16}, 1, random};
}

/// Returns users with MovieLens-10M's mean of 143 ratings each.
CsrMatrix make_random_users() {
  Random random(2);
  CsrMatrix users{.column_count = kItems};
  for (int user = 0; user < 1000; ++user) {
    std::vector<SparseEntry> row;
    for (ItemId item = 0; item < kItems; ++item) {
      if (random.uniform_index(kItems) < 143) row.push_back({item, random.uniform_signed()});
    }
    users.add_row(row);
  }
  return users;
}

double measure_decision_microseconds(const PaperPolicy& policy, size_t episodes, int threads) {
  const auto run_episodes = [&](size_t begin, size_t end) {
    PaperSession session(policy);
    std::vector<SlotId> path(policy.tree().depth());
    Random random(begin);
    for (size_t episode = begin; episode < end; ++episode) {
      session.reset();
      for (size_t step = 0; step < kSteps; ++step) {
        session.observe(
            {sample_path(session, session.unseen_items(), random, path), random.uniform_signed()});
      }
    }
  };
  return 1e6 / (episodes * kSteps) * measure_seconds([&] {
           run_with_threads(threads, [&] { parallel_blocks(episodes, 32, run_episodes); });
         });
}

double measure_training_milliseconds(PaperPolicy policy, const CsrMatrix& users, size_t iteration_count,
                                     int threads) {
  const ReinforceSettings settings;
  PaperReinforce reinforce(policy, settings);
  double seconds = 0;
  run_with_threads(threads, [&] {
    reinforce.train_step(users, 0, Random(iteration_count));
    seconds = measure_seconds([&] {
      for (size_t iteration = 0; iteration < iteration_count; ++iteration)
        reinforce.train_step(users, iteration + 1, Random(iteration));
    });
  });
  return 1e6 * seconds / (iteration_count * settings.episodes_per_iteration());
}

void run() {
  const PaperPolicy tree = make_random_policy(2);
  const PaperPolicy flat = make_random_policy(1);
  const CsrMatrix users = make_random_users();
  const std::vector<std::string> sets = kernels::list_instruction_sets();
  struct Setting {
    std::string instructions;
    const PaperPolicy& policy;
    int threads;
    size_t iteration_count;
  };
  const std::array<Setting, 4> settings{{{sets.front(), tree, 1, 8},
                                         {sets.front(), tree, 2, 16},
                                         {sets.back(), tree, 1, 1},
                                         {sets.front(), flat, 1, 1}}};

  std::vector<std::function<double()>> cases;
  for (const Setting& setting : settings) {
    cases.emplace_back([&] {
      kernels::use_instruction_set(setting.instructions);
      return measure_decision_microseconds(setting.policy, 512 * setting.iteration_count, setting.threads);
    });
    cases.emplace_back([&] {
      return measure_training_milliseconds(setting.policy, users, setting.iteration_count, setting.threads);
    });
  }
  const std::vector<double> times = measure_interleaved_medians(cases, 9);

  fmt::print(
      "| Instructions | Depth | Threads | µs per decision | Relative to row 1 | ms per 1,000 training "
      "episodes | "
      "Relative to row 1 |\n"
      "|---|---|---|---|---|---|---|\n");
  for (size_t row = 0; const Setting& setting : settings) {
    const auto format_ratio = [&](size_t column) {
      const double ratio = times[2 * row + column] / times[column];
      return row == 0
                 ? ""
                 : fmt::format("{:.2f} x {}", std::max(ratio, 1 / ratio), ratio < 1 ? "faster" : "slower");
    };
    fmt::print("| {} | {} | {} | {:.2f} | {} | {:.0f} | {} |\n", setting.instructions,
               setting.policy.tree().depth(), setting.threads, times[2 * row], format_ratio(0),
               times[2 * row + 1], format_ratio(1));
    ++row;
  }
}

}  // namespace
}  // namespace tpgr::bench

int main() {
  tpgr::bench::run();
}
