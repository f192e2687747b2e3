#include "tpgr/simulator.h"

#include "base/argument_checks.h"
#include "base/memory.h"
#include "base/parallel.h"
#include "evaluation/environment_episode.h"

namespace tpgr {

Simulator::Simulator(const Data& data, const WorldOptions& options, size_t seats) {
  check_options(options);
  if (seats == 0) throw InputError("a simulator needs at least one environment");
  constexpr double kBytesPerEnvironment = 4096;
  require_memory(seats * kBytesPerEnvironment);
  run_with_threads(options.threads, [&] {
    data_ = std::make_unique<SimulatorData>(data.logged_items_only().dataset(), options);
  });
  for (size_t environment = 0; environment < seats; ++environment)
    episodes_.emplace_back(std::make_unique<EnvironmentEpisode>(*data_))->seed(environment);
}

Simulator::Simulator(Simulator&&) noexcept = default;
Simulator& Simulator::operator=(Simulator&&) noexcept = default;
Simulator::~Simulator() = default;

size_t Simulator::seats() const {
  return episodes_.size();
}

size_t Simulator::users() const {
  return data_->users.row_count();
}

size_t Simulator::items() const {
  return data_->item_vectors.rows();
}

size_t Simulator::observation_size() const {
  return data_->get_observation_size();
}

std::vector<std::string> Simulator::item_ids() const {
  std::vector<std::string> ids(items());
  for (ItemId item = 0; item < ids.size(); ++item) ids[item] = data_->item_ids[item];
  return ids;
}

bool Simulator::integer_ids() const {
  return data_->has_integer_ids;
}

std::span<const float> Simulator::item_vectors() const {
  return data_->item_vectors.values();
}

std::span<const std::uint32_t> Simulator::topics() const {
  return data_->topics;
}

void Simulator::seed(size_t environment, std::uint64_t seed) {
  episodes_.at(environment)->seed(seed);
}

void Simulator::start(size_t environment, std::optional<std::int64_t> user) {
  if (!user) return episodes_.at(environment)->start();
  require_in_range("user", *user, 0, users() - 1);
  episodes_.at(environment)->start(*user);
}

void Simulator::step(std::span<const std::int64_t> shown, Restart restart, std::span<VisitStep> steps) {
  require_size("actions", shown.size(), seats());
  require_size("steps", steps.size(), seats());
  for (size_t environment = 0; environment < seats(); ++environment) {
    const EnvironmentEpisode& episode = *episodes_[environment];
    if (!episode.is_started()) throw InputError("no episode has begun; reset before the first step");
    if (episode.is_done() && restart == Restart::kNever)
      throw InputError("the episode is over; reset before the next step");
    if (!episode.is_done()) require_in_range("action", shown[environment], 0, items() - 1);
  }
  for (size_t environment = 0; environment < seats(); ++environment) {
    EnvironmentEpisode& episode = *episodes_[environment];
    steps[environment] = {};
    if (episode.is_done()) {
      episode.start();
    } else {
      steps[environment] = episode.step(shown[environment]);
    }
  }
}

void Simulator::observe(std::span<float> observations) const {
  const size_t size = observation_size();
  require_size("observation elements", observations.size(), seats() * size);
  for (size_t environment = 0; environment < seats(); ++environment)
    episodes_[environment]->write_observation(observations.subspan(environment * size, size));
}

void Simulator::unseen(std::span<bool> masks) const {
  require_size("mask elements", masks.size(), seats() * items());
  std::ranges::fill(masks, true);
  for (size_t environment = 0; environment < seats(); ++environment) {
    for (const ItemId item : episodes_[environment]->shown()) masks[environment * items() + item] = false;
  }
}

}  // namespace tpgr
