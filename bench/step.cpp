// Times session steps of a trained model on one core, and those of methods that score every item.
// Usage: bench_step MODEL LOG. Sessions simulate the log's users. Prints one JSON object, in microseconds.
#include <fmt/core.h>

#include <nlohmann/json.hpp>
#include <numeric>

#include "io/read_dataset.h"
#include "kernels/kernels.h"
#include "model/model_state.h"
#include "models/baselines/gaussian.h"
#include "models/two_stage/two_stage_policy.h"
#include "timing.h"

namespace tpgr::bench {
namespace {

constexpr size_t kSteps = 32;
constexpr size_t kListLength = 20;

class LatencySamples {
 public:
  void measure(const std::function<void()>& work) { microseconds_.push_back(1e6 * measure_seconds(work)); }
  nlohmann::ordered_json to_json() const {
    return {{"mean", compute_mean(microseconds_)},
            {"p50", compute_quantile(microseconds_, 0.5)},
            {"p99", compute_quantile(microseconds_, 0.99)}};
  }

 private:
  std::vector<double> microseconds_;
};

/// Samples `count` users with replacement.
CsrMatrix sample_users(const CsrMatrix& all_users, size_t count) {
  Random random(1);
  std::vector<UserId> chosen(count);
  for (UserId& user : chosen) user = random.uniform_index(all_users.row_count());
  return all_users.select_rows(chosen);
}

/// Times one feedback event and the selection of the top item, in cold-start sessions.
LatencySamples measure_cold_steps(Agent& agent, const CsrMatrix& users) {
  LatencySamples samples;
  SimulatedUser user;
  std::vector<ScoredItem> best;
  for (size_t row = 0; row < users.row_count(); ++row) {
    user.set_interactions(users.row(row));
    agent.reset();
    agent.select_items(1, best);
    for (size_t step = 0; step < kSteps && !best.empty(); ++step) {
      const Event event = user.get_feedback(best[0].item);
      samples.measure([&] {
        agent.observe(event);
        agent.select_items(1, best);
      });
    }
  }
  return samples;
}

/// Times the user's next logged interaction and a top-k list, through the public API.
LatencySamples measure_list_steps(const Model& model, const CsrMatrix& users, const ListOptions& options) {
  const ModelState& state = model.state();
  LatencySamples samples;
  for (size_t row = 0; row < users.row_count(); ++row) {
    Session session = model.session();
    for (const SparseEntry entry : users.row(row).first(std::min(kSteps, users.row(row).size()))) {
      const std::string item(state.catalog.ids[entry.index]);
      samples.measure([&] {
        session.feedback(item, entry.reward > 0 ? state.scale.high : state.scale.low);
        session.recommend(kListLength, options);
      });
    }
  }
  return samples;
}

Filter make_one_percent_filter(const Model& model) {
  const IdTable& ids = model.state().catalog.ids;
  std::vector<std::string> allowed_ids;
  Random random(2);
  for (size_t item = 0; item < ids.size(); ++item) {
    if (random.uniform_index(100) == 0) allowed_ids.emplace_back(ids[item]);
  }
  return model.filter({.only = allowed_ids});
}

/// Times a brute-force top-k by inner product over every item's bfloat16 vector.
LatencySamples measure_scans(const ItemFactors& profiles) {
  Array<std::uint32_t> words;
  for (size_t row = 0; row < profiles.rows(); ++row) {
    if (profiles.statistics[row].user_count > 0) words.append(profiles.reward_vectors().row(row));
  }
  const size_t word_count = profiles.dimensions() / 2;
  const PackedMatrix vectors{words.data(), words.size() / word_count, word_count};
  std::vector<std::uint32_t> rows(vectors.rows);
  std::ranges::iota(rows, 0);
  Array<float> scores(pad_size(rows.size()), kernels::kMaskedLogit);
  LatencySamples samples;
  Random random(3);
  for (int repetition = 0; repetition < 100; ++repetition) {
    VectorBuffer query;
    unpack_vector(vectors.row(random.uniform_index(vectors.rows)), query.data());
    samples.measure([&] {
      kernels::dot_packed(vectors, rows, query.data(), scores.data(), 1);
      select_top_k(scores, kListLength);
    });
  }
  return samples;
}

LatencySamples measure_gaussian_steps(const CsrMatrix& all_users) {
  const std::unique_ptr<Agent> gaussian = make_gaussian_factory(all_users, 0.01F)();
  const CsrMatrix users = sample_users(all_users, 200);
  measure_cold_steps(*gaussian, users);  // Fills the cache, so that no timed step computes a covariance.
  return measure_cold_steps(*gaussian, users);
}

void run(const char* model_path, const char* log) {
  const Model loaded = Model::load(model_path);
  const ModelState& model = loaded.state();
  const CsrMatrix all_users = remap_to_catalog(read_dataset(log, {}, &model.scale), model.catalog);
  const CsrMatrix users = sample_users(all_users, 3000);
  const Filter filter = make_one_percent_filter(loaded);
  nlohmann::ordered_json json;
  json["cold_step"] = measure_cold_steps(*model.policy->start_session(), users).to_json();
  json["list_step"] = measure_list_steps(loaded, users, {}).to_json();
  json["filtered_step"] = measure_list_steps(loaded, users, {.filter = &filter}).to_json();
  json["scan"] = measure_scans(model.get_updatable_policy().index.factors).to_json();
  json["gaussian_step"] = measure_gaussian_steps(all_users).to_json();
  fmt::print("{}\n", json.dump());
}

}  // namespace
}  // namespace tpgr::bench

int main(int argc, char** argv) try {
  if (argc != 3) throw std::invalid_argument("usage: bench_step MODEL LOG");
  tpgr::bench::run(argv[1], argv[2]);
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 2;
}
