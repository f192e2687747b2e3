// The model registry's manifest. Its format is in docs/server-state.md, and later releases must read it.
#pragma once

#include <string>
#include <vector>

#include "base/json_writer.h"
#include "tpgr/off_policy.h"

namespace tpgr::server {

/// Models are identified by their checksums.
struct Manifest {
  static constexpr std::size_t kMaxChanges = 1000;
  static constexpr std::size_t kMaxRejections = 20;

  /// Returns an empty manifest for empty `text`. Throws InputError if `text` is corrupt.
  static Manifest parse(const std::string& text);
  std::string to_json() const;
  /// Writes the JSON members `changes` and `rejections`.
  void write_history(JsonWriter& json) const;

  /// Pushes `model`. `file` is the server's model file, which becomes `base` if the stack is empty.
  void add_promotion(const std::string& file, const std::string& model, const std::string& parent,
                     const Verdict& test_result, std::size_t max_stack_size);
  void add_rejection(const std::string& parent, const Verdict& test_result);
  /// Sets `base` to `file`, and pushes `model`, which is `file` or a learned model with its catalog.
  void add_reload(const std::string& file, const std::string& model, std::size_t max_stack_size);
  /// Pops `undone`. `time` is in Unix seconds by the store's clock.
  void roll_back(const std::string& undone, const std::string& restored, double time);
  /// Undoes an unrecorded reload of `file`. `restored` becomes the only model in the stack.
  void roll_back_file(const std::string& file, const std::string& restored);

  std::string base;                  ///< The last model file that was loaded while the stack was not empty.
  std::vector<std::string> stack;    ///< The stored models, oldest first. The last is active.
  std::string reloaded;              ///< The model that loading `base` pushed, if any.
  bool is_reload_undone = false;     ///< Whether a rollback has popped `reloaded`.
  double rollback_time = 0;          ///< When a promotion was last undone.
  std::vector<std::string> changes;  ///< JSON objects, oldest first.
  std::vector<std::string> rejections;  ///< JSON objects, oldest first.
};

}  // namespace tpgr::server
