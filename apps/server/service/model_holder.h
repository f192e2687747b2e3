#pragma once

#include <filesystem>
#include <memory>
#include <mutex>
#include <string>
#include <utility>

#include "store/model_registry.h"
#include "tpgr/model.h"

namespace tpgr::server {

struct LoadedModel {
  Model model;
  ModelInfo info = model.info();  ///< Its checksum identifies the model in responses and in the log.
};

/// Copies the model into memory, so its file may change afterward. Throws InputError if it is invalid.
inline std::shared_ptr<const LoadedModel> load_model_file(const std::filesystem::path& path) {
  return std::make_shared<LoadedModel>(Model::load_without_users(path));
}

inline std::shared_ptr<const LoadedModel> load_model_bytes(std::string_view bytes) {
  return std::make_shared<LoadedModel>(Model::from_bytes(bytes));
}

inline std::shared_ptr<const LoadedModel> load_stored_model(const StoredModel& stored) {
  const auto* path = std::get_if<std::filesystem::path>(&stored);
  return path ? load_model_file(*path) : load_model_bytes(std::get<std::string>(stored));
}

/// Publishes the active model to the event loops. Thread-safe.
class ModelHolder {
 public:
  struct Snapshot {
    std::shared_ptr<const LoadedModel> current;
    std::string previous;  ///< The checksum of the rollback target, or empty.
  };

  explicit ModelHolder(const std::filesystem::path& path) : snapshot_{load_model_file(path)} {}

  std::shared_ptr<const LoadedModel> get_current() const {
    const std::scoped_lock lock(mutex_);
    return snapshot_.current;
  }
  Snapshot get_snapshot() const {
    const std::scoped_lock lock(mutex_);
    return snapshot_;
  }
  /// Returns the old snapshot, so that its model is freed outside the lock.
  Snapshot exchange(Snapshot next) {
    const std::scoped_lock lock(mutex_);
    return std::exchange(snapshot_, std::move(next));
  }

 private:
  mutable std::mutex mutex_;
  Snapshot snapshot_;
};

}  // namespace tpgr::server
