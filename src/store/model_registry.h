// Stores promoted models and their manifest. It is separate from the journal, so that retention does not
// delete models and no request waits for a model transfer.
#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <stdexcept>
#include <variant>

#include "store/result.h"

namespace tpgr {

/// A state directory or a Redis URL.
struct StoreAddress {
  std::string location;
  bool is_redis = false;
};

struct StoreUnavailable : std::runtime_error {
  explicit StoreUnavailable(const std::exception& cause) : runtime_error(make_store_failure(cause).message) {}
};

/// The path of a model file, or the file's contents.
using StoredModel = std::variant<std::filesystem::path, std::string>;

/// Not thread-safe. Every function may throw StoreUnavailable.
class ModelRegistry {
 public:
  struct Change {
    std::string manifest;
    std::span<const std::string> retained_models;  ///< Names. All other models are deleted.
    std::string_view new_model_bytes;              ///< The file of the last retained model, if it is new.
    bool requires_lease = false;
  };

  virtual ~ModelRegistry() = default;

  /// Returns the manifest, or nullopt if this object has already read or written its current revision.
  virtual std::optional<std::string> poll_manifest() = 0;
  /// Atomic and durable. Returns false if the manifest has changed, or if a required lease was lost.
  virtual bool commit(const Change& change) = 0;
  /// Does not check the result: loading it fails if the model is missing or damaged.
  virtual StoredModel fetch_model(const std::string& name) = 0;

  /// Acquires or renews the learner's lease, unless another server holds it. It expires in a few seconds.
  virtual bool acquire_lease() = 0;
  virtual void release_lease() = 0;
};

/// A caller that commits must hold the state directory's lock.
std::unique_ptr<ModelRegistry> open_directory_registry(const std::filesystem::path& state);
std::unique_ptr<ModelRegistry> open_redis_registry(const std::string& url);

}  // namespace tpgr
