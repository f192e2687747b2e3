#include "model/train_model.h"

#include <fmt/format.h>

#include "base/memory.h"
#include "evaluation/context_queries.h"
#include "model/presets.h"
#include "models/baselines/counting.h"
#include "nn/checkpoint.h"
#include "tpgr/error.h"

namespace tpgr {
namespace {

/// Returns a model with the trainer's current policy.
std::shared_ptr<ModelState> make_model_state(const TrainingJob& job, const PresetTrainer& trainer,
                                             std::span<const UserId> learned_users) {
  TrainOptions options = job.options;
  options.vectors = options.tree =
      options.user_features = {};  // The model must not keep the caller's tables alive.
  options.force = false;
  auto model = std::make_shared<ModelState>(
      ModelState{.options = options,
                 .catalog = job.data.catalog,
                 .scale = job.data.scale,
                 .fixed_list = compute_fixed_list(job.data.interactions.select_rows(learned_users)),
                 .users = {.count = learned_users.size()},
                 .topics = Array<Topic>(job.topics),
                 .custom_tree = *job.custom_tree,
                 .is_forced = job.options.force,
                 .integer_ids = job.data.catalog.has_integer_ids()});
  trainer.store_policy(*model);
  return model;
}

Evaluation evaluate_held_out_users(const TrainingJob& job, const ModelState& model,
                                   std::span<const UserId> learned_users,
                                   std::span<const UserId> test_users) {
  // A model that predicts what comes next cannot be judged on targets from the middle of a history.
  Evaluation evaluation = model.evaluate(job.data.interactions.select_rows(test_users), true,
                                         {.by_time = !job.data.times.empty()});
  if (job.contexts != nullptr)
    evaluation.metrics.append_range(
        compare_first_lists(*model.policy, model.fixed_list, job.data, *job.contexts, test_users));
  if (job.events == nullptr) return evaluation;
  if (const std::vector<NextItemCase> cases = make_next_item_cases(*job.events, test_users); !cases.empty()) {
    evaluation.next_item = compare_next_item_metrics(model.policy->make_agent_factory(),
                                                     fit_counting_baselines({*job.events, learned_users}),
                                                     cases, ListMetricOptions().k);
  }
  return evaluation;
}

}  // namespace

TrainResult train_model(const TrainingJob& job, const Data* source) {
  const Dataset& data = job.data;
  const UserSplit& split = job.split;
  const PresetTrainer preset_trainer = get_preset(job.options.preset).make_trainer(job);
  Trainer& trainer = *preset_trainer.trainer;

  require_memory(trainer.estimate_memory_bytes());
  StageResult result = trainer.fit();
  if (result.stop_reason == StopReason::kDiverged && result.best_iteration == 0) {
    throw InputError(fmt::format("training diverged before its first improvement; lower {}",
                                 format_option("learning-rate")));
  }
  if (job.contexts != nullptr) trainer.fit_contexts();
  std::vector<UserId> learned_users = split.training;
  // Early stopping selects the model on the validation users, so they do not count as held out.
  learned_users.append_range(split.validation);
  std::optional<Evaluation> evaluation;
  if (!split.test.empty()) {
    evaluation = evaluate_held_out_users(job, *make_model_state(job, preset_trainer, learned_users),
                                         learned_users, split.test);
  }

  if (result.is_complete()) {
    const StageResult final_result = trainer.fit_all_users();
    if (final_result.stop_reason != StopReason::kIterationLimit)
      result.stop_reason = final_result.stop_reason;
    if (final_result.iteration_count > 0) learned_users = split.get_non_holdout_users();
  }
  const std::shared_ptr<ModelState> state = make_model_state(job, preset_trainer, learned_users);
  if (!split.holdout.empty()) evaluation = evaluate_held_out_users(job, *state, learned_users, split.holdout);
  if (!job.options.forget_rows) {
    UserData users = source != nullptr
                         ? make_user_data(source->dataset(), source->raw_events(), learned_users)
                         : make_user_data(data, nullptr, learned_users);
    if (job.contexts != nullptr) users.set_attributes(job.contexts->by_user, data.users);
    state->users = LearnedUsers::from_data(std::move(users));
  }
  // Also if the stop request came after the last poll, because the caller may then discard the result.
  if (result.stop_reason == StopReason::kInterrupted ||
      (job.callbacks.should_stop && job.callbacks.should_stop()))
    job.checkpoint.write();
  return {Model(state), evaluation, get_stop_reason_name(result.stop_reason), job.checkpoint.resumed()};
}

}  // namespace tpgr
