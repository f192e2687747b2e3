#include "learning/deployment.h"

#include <fmt/format.h>

#include <algorithm>

#include "model/live_learning.h"
#include "tpgr/error.h"

namespace tpgr::server {
namespace {

constexpr std::chrono::milliseconds kPollInterval{250};

}  // namespace

Deployment::Deployment(std::filesystem::path file, ModelHolder& models,
                       std::unique_ptr<ModelRegistry> registry, Settings settings, LogSink log)
    : path_(std::move(file)),
      models_(models),
      registry_(std::move(registry)),
      settings_(std::move(settings)),
      log_(std::move(log)),
      file_model_(models.get_current()) {
  do refresh_manifest();
  while (manifest_.base != file_model_->info.checksum && !try_add_file(file_model_, settings_.force));
  is_leader_ = settings_.is_learner && registry_->acquire_lease();
  poll_thread_ = start_periodic_task(kPollInterval, [this](const std::stop_token&) {
    const std::scoped_lock lock(mutex_);
    poll_registry();
  });
}

Deployment::~Deployment() {
  poll_thread_ = {};
  try {
    if (is_leader_) registry_->release_lease();
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the lease expires anyway.
  }
}

void Deployment::reload() {
  const std::shared_ptr<const LoadedModel> file = load_model_file(path_);
  const std::scoped_lock lock(mutex_);
  do refresh_manifest();
  while ((manifest_.base != file->info.checksum || manifest_.is_reload_undone) && !try_add_file(file, false));
  if (file->info.checksum == file_model_->info.checksum) return;
  previous_file_model_ = get_usable_stack().empty() ? file_model_ : nullptr;
  file_model_ = file;
  activate_model();
}

bool Deployment::try_add_file(const std::shared_ptr<const LoadedModel>& file, bool force) {
  if (get_usable_stack().empty()) return true;
  const Model current = models_.get_current()->model;
  const Replacement replacement = force ? Replacement::kAccepted : classify_replacement(current, file->model);
  if (replacement == Replacement::kDiscardsLearning) {
    throw InputError(fmt::format(
        "{}: serving this model would discard the service's online updates. To keep them, start from GET "
        "/v1/model/file, or pass the service's state to `update --log`. To discard them, pass --force to "
        "train, update or serve",
        path_.string()));
  }
  const bool is_edit = replacement == Replacement::kCatalogEdit;
  const std::string bytes = (is_edit ? copy_catalog(current, file->model) : file->model).to_bytes();
  const std::shared_ptr<const LoadedModel> loaded_model = is_edit ? load_model_bytes(bytes) : file;
  Manifest next = manifest_;
  // Without online updates, only the previous model is needed for a rollback.
  next.add_reload(file->info.checksum, loaded_model->info.checksum,
                  get_learned_until(current) > 0 ? settings_.max_stored_models : 0);
  if (!commit_manifest(std::move(next), bytes, false)) return false;
  if (is_edit) log_("applied the model file's catalog to the learned model: " + loaded_model->info.checksum);
  activate_model(loaded_model);
  return true;
}

void Deployment::roll_back() {
  const std::scoped_lock lock(mutex_);
  while (true) {
    refresh_manifest();
    const ModelHolder::Snapshot snapshot = models_.get_snapshot();
    if (snapshot.previous.empty()) throw InputError("there is no earlier model to roll back to");
    Manifest next = manifest_;
    if (!get_usable_stack().empty()) {
      next.roll_back(snapshot.current->info.checksum, snapshot.previous, settings_.get_store_time());
      if (commit_manifest(std::move(next), {}, false)) return activate_model();
    } else {
      // The previous model's file was overwritten, so a restart must find it in the registry.
      next.roll_back_file(file_model_->info.checksum, snapshot.previous);
      if (commit_manifest(std::move(next), previous_file_model_->model.to_bytes(), false))
        return activate_model(std::exchange(previous_file_model_, nullptr));
    }
  }
}

Manifest Deployment::get_manifest() {
  const std::scoped_lock lock(mutex_);
  return manifest_;
}

Incumbent Deployment::get_incumbent() {
  const std::scoped_lock lock(mutex_);
  return get_incumbent_locked();
}

bool Deployment::promote(const Incumbent& incumbent, const std::shared_ptr<const LoadedModel>& candidate,
                         std::string_view bytes, const Verdict& test_result) {
  const std::scoped_lock lock(mutex_);
  refresh_manifest();
  if (get_incumbent_locked() != incumbent) return false;
  Manifest next = manifest_;
  next.add_promotion(file_model_->info.checksum, candidate->info.checksum,
                     incumbent.loaded_model->info.checksum, test_result, settings_.max_stored_models);
  if (!commit_manifest(std::move(next), bytes, true)) return false;
  log_(fmt::format("promoted model {}: {}", candidate->info.checksum, test_result.reason));
  activate_model(candidate);
  return true;
}

void Deployment::reject(const Incumbent& incumbent, const Verdict& test_result) {
  const std::scoped_lock lock(mutex_);
  refresh_manifest();
  if (get_incumbent_locked() != incumbent) return;
  Manifest next = manifest_;
  next.add_rejection(incumbent.loaded_model->info.checksum, test_result);
  if (commit_manifest(std::move(next), {}, true))
    log_(fmt::format("kept model {}: {}", incumbent.loaded_model->info.checksum, test_result.reason));
}

void Deployment::poll_registry() try {
  std::erase_if(retired_models_, [](const auto& loaded_model) { return loaded_model.use_count() == 1; });
  refresh_manifest();
  if (const bool has_lease = settings_.is_learner && registry_->acquire_lease();
      is_leader_.exchange(has_lease) != has_lease)
    log_(has_lease ? "acquired the learner lease" : "lost the learner lease");
  error_log_.clear();
} catch (const std::exception& error) {
  if (settings_.is_learner || unparsed_manifest_ || !manifest_.base.empty())
    error_log_.log_once(fmt::format("cannot poll the model registry: {}", error.what()));
}

void Deployment::refresh_manifest() {
  if (std::optional<std::string> manifest_json = registry_->poll_manifest())
    unparsed_manifest_ = std::move(manifest_json);
  if (unparsed_manifest_) {
    manifest_ = Manifest::parse(*unparsed_manifest_);
    unparsed_manifest_.reset();
  }
  activate_model();
}

bool Deployment::commit_manifest(Manifest next, std::string_view new_model_bytes, bool requires_lease) {
  std::string manifest_json = next.to_json();
  Manifest stored = Manifest::parse(manifest_json);  // Rounds the times as other replicas will read them.
  if (!registry_->commit({std::move(manifest_json), next.stack, new_model_bytes, requires_lease}))
    return false;
  manifest_ = std::move(stored);
  return true;
}

void Deployment::activate_model(const std::shared_ptr<const LoadedModel>& preloaded_model) {
  const std::shared_ptr<const LoadedModel> current = models_.get_current();
  ModelHolder::Snapshot next{file_model_, previous_file_model_ ? previous_file_model_->info.checksum : ""};
  // The model file is the fallback below the stack, unless its reload was rolled back.
  const bool is_file_rejected =
      manifest_.is_reload_undone && manifest_.reloaded == file_model_->info.checksum;
  for (std::vector<std::string> stack = get_usable_stack(); !stack.empty(); stack.pop_back()) {
    const std::string& checksum = stack.back();
    try {
      next.current = preloaded_model ? preloaded_model : find_model(checksum);
      next.previous = stack.size() > 1   ? stack[stack.size() - 2]
                      : is_file_rejected ? ""
                                         : file_model_->info.checksum;
      break;
    } catch (const InputError& error) {
      corrupt_models_.insert(checksum);
      log_(fmt::format("skipped the promoted model {}: {}", checksum, error.what()));
    }
  }
  if (next.current != current) {
    if (!std::ranges::contains(retired_models_, current)) retired_models_.push_back(current);
    if (!preloaded_model && !manifest_.base.empty()) log_("serving model " + next.current->info.checksum);
  }
  models_.exchange(std::move(next));
}

std::shared_ptr<const LoadedModel> Deployment::find_model(const std::string& checksum) {
  for (const std::shared_ptr<const LoadedModel>& loaded : {models_.get_current(), file_model_}) {
    if (loaded->info.checksum == checksum) return loaded;
  }
  // A format-1 model is stored without its users, which changes its checksum. Keep the original one.
  LoadedModel fetched = *load_stored_model(registry_->fetch_model(checksum));
  fetched.info.checksum = checksum;
  return std::make_shared<const LoadedModel>(std::move(fetched));
}

std::vector<std::string> Deployment::get_usable_stack() const {
  std::vector<std::string> stack = manifest_.stack;
  std::erase_if(stack, [&](const std::string& checksum) { return corrupt_models_.contains(checksum); });
  return stack;
}

Incumbent Deployment::get_incumbent_locked() const {
  const bool applies = !manifest_.stack.empty() || manifest_.base == file_model_->info.checksum;
  return {models_.get_current(), applies ? manifest_.rollback_time : 0};
}

}  // namespace tpgr::server
