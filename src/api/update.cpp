#include "tpgr/update.h"

#include <fmt/format.h>

#include "base/parallel.h"
#include "decision_log/replay.h"
#include "model/catalog_edit.h"
#include "model/model_state.h"
#include "tpgr/error.h"

namespace tpgr {
namespace {

/// New interactions recompute the item factors, so the online updates must be recoverable from `log`.
void check_log_covers_updates(const LearnedLogs& learned, const std::optional<DecisionLog>& log) {
  if (learned.spans.empty() || (log && learned.can_retrain_from(log->logged()))) return;
  throw InputError(fmt::format(
      "{} recomputes the item factors, which discards this model's online updates, and {}; pass {} with all "
      "the decisions that it has learned from, or {} to discard them",
      format_option("data"),
      log ? log->logged().name + " lacks some of their decisions, which may have expired"
          : "no decision log is given",
      format_option("log"), format_switch("force")));
}

UpdateResult apply_update(const Model& model, const UpdateOptions& options, const ReadOptions& read_options,
                          const Callbacks& callbacks) {
  check_options(options);
  check_options(read_options);
  const bool has_edits =
      !options.add.empty() || !options.remove.empty() || !options.data.empty() || !options.vectors.empty();
  if (!has_edits && options.log.empty()) {
    if (model.info().format_version == 1)
      return {.model = model,
              .notes = {"converted from format 1; users' data is no longer in the model file"}};
    throw InputError(fmt::format("nothing to update; pass {}, {}, {}, {} or {}", format_option("add"),
                                 format_option("remove"), format_option("data"), format_option("vectors"),
                                 format_option("log")));
  }
  model.state().get_updatable_policy();  // Rejects an unsupported preset before any input is read.
  std::optional<DecisionLog> log;
  UpdateResult edited{model};
  run_with_threads(options.threads, [&] {
    // Reports a mismatched users file now instead of at the save.
    if (!has_edits) model.state().users.load_data();
    if (!options.log.empty()) log = DecisionLog::read(options.log, model, options.log_options, read_options);
    if (!options.data.empty() && !options.force) check_log_covers_updates(model.state().learned_logs, log);
    UpdateOptions files = options;
    for (Source* file : {&files.add, &files.remove, &files.vectors})
      *file = file->in_encoding(read_options.encoding);
    if (has_edits) edited = edit_catalog(model.state(), files, read_options, callbacks);
  });
  if (!log) return edited;
  // A log without new decisions is not an error here, so that a scheduled job keeps its catalog edits.
  if (has_edits && edited.rows == 0) {
    const ModelState& state = edited.model.state();
    edited.log =
        LogReplay({*state.policy, state.catalog, state.scale}, log->logged(), state.learned_logs).counts();
    if (edited.log->used == 0) {
      edited.notes.emplace_back("the log has nothing new to learn from");
      edited.notes.append_range(edited.log->notes());
      return edited;
    }
  }
  const UpdateResult learned = learn(edited.model, *log, options.learning, options.threads, callbacks);
  edited.model = learned.model;
  edited.log = learned.log;
  edited.notes.append_range(learned.notes);
  return edited;
}

}  // namespace

UpdateResult update(const Model& model, const UpdateOptions& options, const ReadOptions& read_options,
                    const Callbacks& callbacks) {
  UpdateResult result = apply_update(model, options, read_options, callbacks);
  // A catalog edit discards no online update, so it is never marked as forced.
  if (options.force && !(options.data.empty() && options.log.empty())) {
    auto state = std::make_shared<ModelState>(result.model.state());
    state->is_forced = true;
    state->checksum.clear();
    result.model = Model(std::move(state));
  }
  return result;
}

}  // namespace tpgr
