// An Episode as a Gymnasium-style environment: any item is a valid action, and the history is summarized in a
// fixed-size observation. docs/environments.md gives its layout.
#pragma once

#include <array>

#include "embedding/factorization.h"
#include "evaluation/simulator.h"
#include "io/read_dataset.h"
#include "tpgr/simulator.h"

namespace tpgr {

/// The data shared by a simulator's episodes. Not movable, because `rules` points into `topics`.
struct SimulatorData {
  SimulatorData(const Dataset& dataset, const WorldOptions& options);
  SimulatorData(const SimulatorData&) = delete;
  SimulatorData& operator=(const SimulatorData&) = delete;

  size_t get_observation_size() const;

  IdTable item_ids;
  bool has_integer_ids;
  CsrMatrix users;
  DenseMatrix item_vectors;
  Array<Topic> topics;
  size_t topic_count = 0;
  EpisodeRules rules;
};

class EnvironmentEpisode {
 public:
  /// `data` must outlive this.
  explicit EnvironmentEpisode(const SimulatorData& data) : data_(data), episode_(data.rules, user_) {}
  EnvironmentEpisode(const EnvironmentEpisode&) = delete;
  EnvironmentEpisode& operator=(const EnvironmentEpisode&) = delete;

  void seed(std::uint64_t seed) { random_ = Random(seed); }
  void start() { start(random_.uniform_index(data_.users.row_count())); }
  void start(size_t user);
  VisitStep step(ItemId item);

  bool is_started() const { return started_; }
  bool is_done() const { return episode_.is_done(); }
  std::span<const ItemId> shown() const { return shown_; }
  void write_observation(std::span<float> observation) const;

 private:
  /// The feedback on completed slates, which is all that the agent observes.
  struct RevealedFeedback {
    std::array<float, kFactorRank> positive_sum{};  // Sums of item vectors.
    std::array<float, kFactorRank> non_positive_sum{};
    FeedbackCounts feedback_counts;
    size_t item_count = 0;
    float last_reward = 0;
  };

  void reveal_slate();

  const SimulatorData& data_;
  Random random_{0};
  SimulatedUser user_;
  SimulatedUser empty_user_;
  Episode episode_;
  bool started_ = false;
  std::vector<ItemId> shown_;
  std::vector<Event> slate_;
  RevealedFeedback revealed_;
};

}  // namespace tpgr
