#include "model/live_learning.h"

#include <numeric>

#include "base/memory.h"
#include "base/parallel.h"
#include "decision_log/steps.h"
#include "model/model_state.h"
#include "models/two_stage/online/online_trainer.h"
#include "models/two_stage/training/index_builder.h"
#include "models/two_stage/two_stage_policy.h"

namespace tpgr {
namespace {

Array<ItemId> sort_items_by_mean_reward(const ItemIndex& index) {
  Array<ItemId> items(index.tree.item_count());
  std::ranges::iota(items, 0);
  std::ranges::stable_sort(items, std::greater(),
                           [&](ItemId item) { return index.factors.mean_rewards[index.get_item_row(item)]; });
  return items;
}

/// How far a replacement may lag behind the learned model. The server's learner catches up from the log, and
/// without this tolerance a downloaded model would be stale before it could be reloaded.
constexpr double kMaxLagSeconds = 3600;

/// Hashes the fields that training and new interactions change, and that catalog edits and logs do not.
std::uint64_t compute_training_fingerprint(const ModelState& model) {
  ArchiveWriter archive;
  archive("options", model.options);
  archive("scale", model.scale);
  if (model.updatable_policy) archive("taste_filter", model.updatable_policy->index.factors.fold_in_weights);
  return archive.compute_fingerprint();
}

}  // namespace

UpdateResult learn(const Model& model, const DecisionLog& log, const LearnOptions& options, int threads,
                   const Callbacks& callbacks) {
  check_options(options);
  const ModelState& old = model.state();
  // One copy of the index, and during a rebuild a second copy of its factors and neighbors.
  require_memory(2.0 * old.get_updatable_policy().index.get_memory_bytes());
  return run_with_threads(threads, [&]() -> UpdateResult {
    const auto policy = std::make_shared<TwoStagePolicy>(old.get_updatable_policy());
    // Successive updates of one model use different random streams.
    const std::uint64_t stream = hash_bytes(view_bytes(policy->index.online_statistics.effective_counts));
    const LogCounts counts = train_online(
        *policy, {.log = log.logged(),
                  .learned_logs = old.learned_logs,
                  .catalog = old.catalog,
                  .scale = old.scale,
                  .training_user_count = old.users.size(),
                  .index_settings = IndexSettings::from_options(old.options, &old.custom_tree, "update"),
                  .options = options,
                  .callbacks = callbacks,
                  .random = Random(old.options.seed).fork({stream})});
    const auto state = std::make_shared<ModelState>(old);
    state->set_policy(policy);
    state->checksum.clear();
    state->is_forced = false;
    state->learned_logs.add(log.logged());
    state->fixed_list = sort_items_by_mean_reward(policy->index);
    return {.model = Model(state), .notes = collect_log_notes(log.logged(), counts), .log = counts};
  });
}

Replacement classify_replacement(const Model& learned, const Model& replacement) {
  if (replacement.state().is_forced) return Replacement::kAccepted;
  const LearnedLogs& current = learned.state().learned_logs;
  const LearnedLogs& next = replacement.state().learned_logs;
  if (current.includes(next, 0) && !next.includes(current, 0) &&
      compute_training_fingerprint(learned.state()) == compute_training_fingerprint(replacement.state())) {
    return Replacement::kCatalogEdit;
  }
  return next.includes(current, kMaxLagSeconds) ? Replacement::kAccepted : Replacement::kDiscardsLearning;
}

Model copy_catalog(const Model& learned, const Model& edited) {
  const ModelState& old = learned.state();
  const TwoStagePolicy& policy = old.get_updatable_policy();
  auto next = std::make_shared<ModelState>(edited.state());
  std::vector<ItemId> old_to_new_index(old.catalog.size());
  for (ItemId item = 0; item < old.catalog.size(); ++item)
    old_to_new_index[item] = next->catalog.ids.find(old.catalog.ids[item]);

  // An item with learned factors keeps them, even if it is a cold item in `edited`.
  std::vector<ContentNeighbor> neighbors;
  std::ranges::copy_if(next->content_neighbors, std::back_inserter(neighbors), [&](ContentNeighbor neighbor) {
    const ItemId item = old.catalog.ids.find(next->catalog.ids[neighbor.item]);
    return item == kNone || !policy.index.factors.statistics[policy.index.get_item_row(item)].has_data();
  });
  const CsrMatrix no_users{.column_count = next->catalog.size()};
  require_memory(estimate_edit_bytes(policy.index, no_users));
  const auto next_policy = std::make_shared<TwoStagePolicy>(
      edit_index(policy.index, {old_to_new_index, neighbors, no_users},
                 IndexSettings::from_options(next->options, &next->custom_tree, "update",
                                             edited.state().get_updatable_policy().index.content),
                 {}, Random(next->options.seed)),
      policy.ranking_stage, next->topics);
  next_policy->context = edited.state().get_updatable_policy().context;
  next->set_policy(next_policy);
  next->fixed_list = remap_fixed_list(old.fixed_list, old_to_new_index, next->catalog.size());
  next->learned_logs = old.learned_logs;
  next->checksum.clear();
  return Model(std::move(next));
}

double get_learned_until(const Model& model) {
  return model.state().learned_logs.get_last_service_time();
}

}  // namespace tpgr
