/// @file
/// Locks a model file during an update.
#pragma once

#include <filesystem>
#include <functional>
#include <memory>

#include "tpgr/model.h"

namespace tpgr {

class PathLock;

/// An exclusive lock on a model path, among the threads and processes of one host. To avoid a lost update,
/// hold it from before loading a model until its update is saved. Model::save takes the same lock, so the
/// holder must call ModelDestination::save instead.
class ModelDestination {
 public:
  /// Checks `path` like Model::check_destination and locks it. If the lock is held, it calls `on_contention`,
  /// which may throw, and then blocks.
  explicit ModelDestination(std::filesystem::path path, bool force = false,
                            const std::function<void()>& on_contention = {});
  ModelDestination(const ModelDestination&) = delete;
  ModelDestination& operator=(const ModelDestination&) = delete;
  ~ModelDestination();

  /// Saves `model` like Model::save.
  void save(const Model& model) const;

 private:
  std::filesystem::path path_;
  bool force_;
  std::unique_ptr<PathLock> lock_;
};

}  // namespace tpgr
