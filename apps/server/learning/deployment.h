// Until the first promotion or rollback, each replica serves its own model file. After that, the registry
// holds a stack of models, every replica serves the top one, and a reload pushes onto the stack.
#pragma once

#include <atomic>
#include <set>

#include "base/clock.h"
#include "learning/manifest.h"
#include "learning/periodic_task.h"
#include "service/model_holder.h"
#include "store/model_registry.h"

namespace tpgr::server {

/// The model that a candidate is tested against.
struct Incumbent {
  std::shared_ptr<const LoadedModel> loaded_model;
  double rollback_time = 0;  ///< The learner skips earlier traffic, which produced a rolled-back model.

  bool operator==(const Incumbent&) const = default;
};

/// Selects the active model. Thread-safe, but calls can block for seconds and throw StoreUnavailable.
class Deployment {
 public:
  struct Settings {
    bool is_learner = false;  ///< Whether to compete for the learner lease.
    bool force = false;       ///< Whether the model file may discard online updates at startup.
    std::size_t max_stored_models = 10;
    std::function<double()> get_store_time = get_wall_seconds;
  };

  /// `models` must hold the model of `file`. Throws as `reload` does.
  Deployment(std::filesystem::path file, ModelHolder& models, std::unique_ptr<ModelRegistry> registry,
             Settings settings, LogSink log);
  ~Deployment();

  /// Throws InputError, and changes nothing, if the file is invalid or would discard online updates.
  void reload();
  /// Undoes the last promotion or reload. Throws InputError if there is neither.
  void roll_back();
  Manifest get_manifest();

  /// Whether this server holds the learner lease. Does not block.
  bool is_leader() const { return is_leader_; }
  Incumbent get_incumbent();
  /// Both record `test_result`, unless the incumbent or the lease has changed since the test.
  bool promote(const Incumbent& tested_incumbent, const std::shared_ptr<const LoadedModel>& candidate,
               std::string_view bytes, const Verdict& test_result);
  void reject(const Incumbent& tested_incumbent, const Verdict& test_result);

 private:
  // The private functions require `mutex_`.
  void poll_registry();
  void refresh_manifest();
  /// Pushes `file` onto the stack, unless that is empty. Returns false if another replica committed first.
  bool try_add_file(const std::shared_ptr<const LoadedModel>& file, bool force);
  bool commit_manifest(Manifest next, std::string_view new_model_bytes, bool requires_lease);
  /// Activates the top usable model of the stack, or else the file's. `preloaded_model` avoids a fetch.
  void activate_model(const std::shared_ptr<const LoadedModel>& preloaded_model = nullptr);
  std::shared_ptr<const LoadedModel> find_model(const std::string& checksum);
  std::vector<std::string> get_usable_stack() const;
  Incumbent get_incumbent_locked() const;

  std::filesystem::path path_;
  ModelHolder& models_;
  std::unique_ptr<ModelRegistry> registry_;
  Settings settings_;
  LogSink log_;
  DeduplicatingLogger error_log_{log_};
  std::atomic<bool> is_leader_ = false;

  std::mutex mutex_;
  std::shared_ptr<const LoadedModel> file_model_;
  std::shared_ptr<const LoadedModel>
      previous_file_model_;                       // Replaced by a reload that is not in the manifest.
  std::optional<std::string> unparsed_manifest_;  // The latest manifest, if parsing it failed.
  Manifest manifest_;
  std::set<std::string> corrupt_models_;
  /// Held until the event loops release them, so that no event loop spends time freeing a model.
  std::vector<std::shared_ptr<const LoadedModel>> retired_models_;
  std::jthread poll_thread_;
};

}  // namespace tpgr::server
