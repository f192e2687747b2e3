/// @file
/// The user simulators of `compare`, for user-defined agents. See docs/environments.md.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "tpgr/data.h"
#include "tpgr/simulator_options.h"

namespace tpgr {

struct SimulatorData;
class EnvironmentEpisode;

/// The options of a Simulator.
struct WorldOptions {
  SimulatorOptions simulator;      ///< The behavior of simulated users.
  double alpha = 0;                ///< The weight of the streak term in the reward.
  std::string users = "training";  ///< "training" or "held-out".
  std::int64_t split_seed = 0;     ///< The seed of the split into training and held-out users.
  std::int64_t threads = 0;        ///< The maximum number of threads. 0 uses every core.

  /// Calls `visit(option, field)` for each option.
  static void for_each_option(auto& self, auto&& visit) {
    SimulatorOptions::for_each_option(self.simulator, visit);
    visit(Option{"alpha", "Weight of the streak term in the reward", 0, 100}, self.alpha);
    visit(Option{.name = "users",
                 .help = "Users to simulate: the training users or the test users of `compare`",
                 .choices = "training|held-out"},
          self.users);
    visit(Option{"split-seed", "Seed of the split into training and held-out users", 0}, self.split_seed);
    visit(kThreadsOption, self.threads);
  }
};

/// How Simulator::step handles an episode that has ended.
enum class Restart : std::uint8_t {
  kNever,     ///< The caller must call Simulator::start.
  kNextStep,  ///< The next step ignores its item, starts an episode and has reward 0.
};

/// The result of one step in one environment.
struct VisitStep {
  float reward = 0;           ///< `reaction` plus the streak term.
  float reaction = 0;         ///< The user's feedback in [-1, 1], or 0 if there is none.
  bool reacted = false;       ///< Whether the user gave feedback.
  bool repeat = false;        ///< Whether the item was ignored as a repeat within the episode.
  bool left = false;          ///< Whether the user left (termination).
  bool out_of_steps = false;  ///< Whether the step limit ended the episode (truncation).
};

/// A vectorized environment of simulated users. `seats` is the number of its parallel environments. Items
/// have the same indices as in `compare`, and are only those in the log. It is not thread-safe.
class Simulator {
 public:
  /// Creates `seats` environments. Call `start` on each before `step`.
  Simulator(const Data& data, const WorldOptions& options = {}, std::size_t seats = 1);
  Simulator(Simulator&&) noexcept;
  Simulator& operator=(Simulator&&) noexcept;
  ~Simulator();

  std::size_t seats() const;                  ///< The number of environments.
  std::size_t users() const;                  ///< The number of simulated users.
  std::size_t items() const;                  ///< The number of items.
  std::size_t observation_size() const;       ///< The length of one observation.
  std::vector<std::string> item_ids() const;  ///< The id of each item index.
  bool integer_ids() const;                   ///< See ModelInfo::integer_ids.
  /// Returns one unit vector per item, computed from the training users. It is 0 for an item without any.
  std::span<const float> item_vectors() const;
  /// Returns each item's topic, or an empty span unless the simulator is "tiring".
  std::span<const std::uint32_t> topics() const;

  /// Seeds the sampling of users in one environment.
  void seed(std::size_t environment, std::uint64_t seed);
  /// Starts an episode with `user`, or by default with a sampled user.
  void start(std::size_t environment, std::optional<std::int64_t> user = {});

  /// Shows one item in each environment and fills `steps`.
  /// @throws InputError for an unknown item or an environment without an episode. The state is then
  ///   unchanged.
  void step(std::span<const std::int64_t> items, Restart restart, std::span<VisitStep> steps);
  /// Fills `observations`, of shape [seats, observation_size], with values in [-1, 1].
  void observe(std::span<float> observations) const;
  /// Fills `masks`, of shape [seats, items], with true for the items not yet shown in the episode.
  void unseen(std::span<bool> masks) const;

 private:
  std::unique_ptr<const SimulatorData> data_;
  std::vector<std::unique_ptr<EnvironmentEpisode>> episodes_;
};

}  // namespace tpgr
