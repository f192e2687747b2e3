#include "http/server.h"

#include <algorithm>
#include <deque>

#include "base/resource_limits.h"
#include "http/network.h"
#include "http/router.h"
#include "learning/learner.h"
#include "store/record_times.h"
#include "store/redis/address.h"
#include "tpgr/error.h"

namespace tpgr::server {
namespace {

std::size_t count_loops(const ServeOptions& options) {
  return options.threads > 0 ? options.threads : std::min(get_core_count(), 8);
}

StoreAddress get_store_address(const std::string& model_path, const ServeOptions& options) {
  if (!options.store.empty()) return {options.store, true};
  return {options.state.empty() ? model_path + ".state" : options.state};
}

std::unique_ptr<Journal> open_journal(const StoreAddress& store, const ServeOptions& options,
                                      const LogSink& log) {
  std::optional<std::chrono::milliseconds> retention;
  if (options.retention_days.is_explicit) {
    const std::chrono::duration<double, std::chrono::days::period> days(options.retention_days.value);
    retention = std::chrono::duration_cast<std::chrono::milliseconds>(days);
  }
  return store.is_redis ? open_redis_journal(store.location, retention, log)
                        : open_sqlite_journal(store.location, retention, log);
}

/// The stored time lags the store's clock by up to a second, so the wall clock is clamped to that range.
double estimate_store_time(const StoreAddress& store) try {
  const double stored_time = read_store_time(store);
  return std::clamp(get_wall_seconds(), stored_time, stored_time + 1);
} catch (const std::exception& error) {
  throw StoreUnavailable(error);
}

}  // namespace

/// The member order matters: the journal's last callbacks use the routers and their event loops.
struct Server::Components {
  Components(const std::string& model_path, const ServeOptions& options, const LogSink& log)
      : access_control(options),
        models(model_path),
        network(options.host, options.port, count_loops(options),
                {.idle = std::chrono::seconds(options.idle_timeout)}) {
    const LearnerOptions& learner_options = options.learner;
    if (learner_options.learn) check_can_learn(models.get_current()->info, options.get_exploration_rate());
    const StoreAddress store = get_store_address(model_path, options);
    journal = open_journal(store, options, log);
    auto registry =
        store.is_redis ? open_redis_registry(store.location) : open_directory_registry(store.location);
    const Deployment::Settings settings{
        .is_learner = learner_options.learn,
        .force = options.force,
        .max_stored_models = static_cast<std::size_t>(learner_options.max_stored_models),
        .get_store_time = std::bind_front(estimate_store_time, store)};
    deployment.emplace(model_path, models, std::move(registry), settings, log);
    if (learner_options.learn) learner.emplace(*deployment, store, learner_options, metrics.learner, log);
  }

  AccessControl access_control;
  ModelHolder models;
  Metrics metrics;
  Network network;
  std::deque<Router> routers;
  std::unique_ptr<Journal> journal;
  std::optional<Deployment> deployment;
  std::optional<Learner> learner;
};

Server::Server(const std::string& model_path, const ServeOptions& options, const LogSink& log) {
  check_options(options);
  if (!options.state.empty() && !options.store.empty())
    throw InputError("--state and --store are mutually exclusive; give one of them");
  if (is_redis_url(options.state) || options.state.contains("://"))
    throw InputError("--state takes a local directory, not a URL; pass a redis:// URL as --store");
  components_ = std::make_unique<Components>(model_path, options, log);

  auto& [access_control, models, metrics, network, routers, journal, deployment, learner] = *components_;
  const std::size_t loop_count = count_loops(options);
  Service::Settings settings{options.get_exploration_rate(),
                             (static_cast<std::size_t>(options.cache_mb) << 20) / loop_count};
  const Router::Dependencies dependencies{access_control,
                                          models,
                                          *deployment,
                                          metrics,
                                          *journal,
                                          std::bind_front(&Network::run_in_background, &network),
                                          std::bind_front(&Network::get_connection_count, &network)};
  std::vector<RequestHandler> handlers;
  for (std::size_t loop_index = 0; loop_index < loop_count; ++loop_index) {
    settings.post = std::bind_front(&Network::post, &network, loop_index);
    Router& router = routers.emplace_back(dependencies, settings, network.make_dispatcher(loop_index));
    handlers.emplace_back(std::bind_front(&Router::handle_request, &router));
  }
  network.start(std::move(handlers));
}

Server::~Server() {
  components_->network.stop();
}

std::string Server::get_url() const {
  return components_->network.get_url();
}

std::string Server::reload() {
  components_->deployment->reload();
  return components_->models.get_current()->info.checksum;
}

}  // namespace tpgr::server
