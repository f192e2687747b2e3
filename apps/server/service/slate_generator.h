#pragma once

#include <random>

#include "service/filter_cache.h"
#include "service/messages.h"
#include "service/transaction_manager.h"

namespace tpgr::server {

/// A recommendation request in progress.
struct SlateTask {
  RecommendRequest request;
  std::optional<CachedModelState> history_state;  ///< For a `request.history` of several slices.
};

/// Replays a user's history through the active model, and generates the next slate. Not thread-safe.
class SlateGenerator {
 public:
  /// The maximum number of history rows that one `replay_slice` applies, which takes under a millisecond.
  static constexpr std::size_t kMaxSliceRows = 128;

  SlateGenerator(const ModelHolder& models, std::uint64_t seed) : models_(models), seed_generator_(seed) {}

  /// Replays the next slice of the task's history with the current model. Returns whether it is complete.
  bool replay_slice(SlateTask& task, CachedStream& cached);
  /// Must directly follow a `replay_slice` that returned true. Leaves `decision` empty. Throws InputError for
  /// an invalid filter, history or context key.
  RecommendResponse generate_slate(SlateTask& task, CachedStream& cached, const HiddenItems& hidden);

 private:
  const ModelHolder& models_;
  std::mt19937_64 seed_generator_;
  std::optional<CachedModelState> scratch_;  // Reused for short histories. `filters_` has the same model.
  std::optional<FilterCache> filters_;
};

/// Returns `interactions` with each item once, merged by the model's rule, and without times.
std::vector<ItemFeedback> merge_history(const Model& model, std::span<const ItemFeedback> interactions);

}  // namespace tpgr::server
