#include <fcntl.h>
#include <fmt/format.h>

#include "base/parallel.h"
#include "evaluation/test_users.h"
#include "io/read_dataset.h"
#include "model/model_file.h"
#include "model/next_item_evaluation.h"
#include "model/users_file.h"
#include "tpgr/error.h"
#include "tpgr/model_destination.h"

namespace tpgr {
namespace {

/// Returns nullopt unless `path` is a model file.
std::optional<std::uint64_t> read_model_checksum(const std::filesystem::path& path) {
  const auto prefix = read_archive_prefix(FileDescriptor(path, O_RDONLY), kModelFormat);
  return prefix ? std::optional(prefix->checksum) : std::nullopt;
}

/// Adds `levels` levels of non-empty descendants of `node` to `view`, and indexes them by node in `views`.
void add_child_views(const Tree& tree, NodeId node, size_t levels, TreeView& view,
                     std::vector<TreeView*>& views) {
  views[node] = &view;
  if (levels == 0 || tree.is_leaf_bucket(node)) return;
  const SlotMask occupied = tree.occupied().slice(node * tree.mask_word_count(), tree.mask_word_count());
  view.children.reserve(tree.stride());  // Keeps the pointers in `views` valid.
  for (size_t index = 0; index < tree.stride(); ++index) {
    if (is_set(occupied, index))
      add_child_views(tree, tree.children(node)[index], levels - 1, view.children.emplace_back(), views);
  }
}

}  // namespace

bool Model::recognises(const std::filesystem::path& path) {
  return has_format(path, kModelFormat);
}

Model Model::load(const std::filesystem::path& path) {
  const UsersFile users_file(path);
  ArchiveReader archive(path, kModelFormat);
  const std::shared_ptr<ModelState> model = read_model(archive);
  users_file.attach_to(model->users);
  model->origin = std::make_shared<ModelOrigin>(resolve_path(path), archive.stored_checksum());
  return Model(model);
}

Model Model::load_without_users(const std::filesystem::path& path) {
  ArchiveReader archive(path, kModelFormat);
  return Model(read_model(archive));
}

Model Model::from_bytes(std::string_view bytes, std::string_view users_bytes) {
  ArchiveReader archive("the given bytes", Array<char>(std::span(bytes)), kModelFormat);
  const std::shared_ptr<ModelState> model = read_model(archive);
  if (!users_bytes.empty())
    model->users.set_data(
        parse_users("the given users_bytes", Array<char>(std::span(users_bytes)), model->users.identity));
  return Model(model);
}

std::string Model::to_bytes() const {
  ArchiveWriter archive;
  add_model(*state_, archive);
  return archive.to_bytes(kModelFormat);
}

std::string Model::users_to_bytes() const {
  return serialize_users(state_->users);
}

ModelInfo Model::info() const {
  const Tree& tree = state_->policy->tree();
  ModelInfo info{.format_version = state_->checksum.empty() ? kModelFormat.version : state_->format_version,
                 .checksum = state_->checksum,
                 .items = tree.item_count(),
                 .users = state_->users.size(),
                 .depth = tree.depth(),
                 .fanout = tree.fanout(),
                 .has_rows = state_->users.has_rows,
                 .has_titles = state_->catalog.titles.size() > 0,
                 .integer_ids = state_->integer_ids,
                 .tree_file = std::string(state_->custom_tree.get_option_name()),
                 .feedback = std::string(state_->scale.name()),
                 .rewards = state_->scale.describe(),
                 .lowest_value = state_->scale.low,
                 .highest_value = state_->scale.high,
                 .options = state_->options,
                 .sequence_parts = state_->policy->list_sequence_parts(),
                 .content_fields = state_->policy->list_content_fields()};
  for (const std::string& key : state_->policy->list_context_keys())
    (state_->policy->is_context_key_used(key) ? info.used_context_keys : info.ignored_context_keys)
        .push_back(key);
  return info;
}

bool Model::has_item(std::string_view id) const {
  return state_->catalog.ids.find(id) != kNone;
}

void Model::check_value(double value) const {
  RewardScale strict = state_->scale;
  strict.is_inferred = false;
  strict.check(value);
}

TreeView Model::tree(std::size_t levels, std::size_t examples) const {
  const Tree& tree = state_->policy->tree();
  TreeView root;
  std::vector<TreeView*> views(tree.node_count());
  add_child_views(tree, kRoot, levels, root, views);
  const Catalog& catalog = state_->catalog;
  for (const ItemId item : state_->fixed_list) {
    for (SlotId slot = tree.item_slot(item); slot != kNone;) {
      const NodeId node = tree.get_parent_node(slot);
      if (views[node] != nullptr && (views[node]->size++ < examples || tree.is_leaf_bucket(node)))
        views[node]->items.push_back({std::string(catalog.ids[item]), std::string(catalog.title(item))});
      slot = tree.node_slot(node);
    }
  }
  return root;
}

Evaluation Model::evaluate(const Source& log, const EvalOptions& options,
                           const ReadOptions& read_options) const {
  check_options(options);
  check_options(read_options);
  const auto rule = TimeSplitRule::from_options(options.split, options.split_date, read_options.time_format);
  return run_with_threads(options.threads, [&] {
    if (rule) return evaluate_next_items(*state_, log, *rule, options, read_options);
    const std::shared_ptr<const UserData> users = state_->users.load_data();
    Dataset data = read_dataset(log, read_options, &state_->scale);
    if (users) users->normalize_ids(data.users, data.summary.notes);
    state_->catalog.normalize_ids(data.catalog.ids, data.summary.notes);
    const auto is_training_user = [&](UserId user) {
      return users ? users->find_user(data.users[user]) != kNone : state_->users.size() > 0;
    };
    if (options.split == "time") require_times(data.times, log.name(), format_option("split", "time"));
    const CsrMatrix known = remap_to_catalog(data, state_->catalog);
    const auto [test_users, unseen_count, trained_count] =
        sample_test_users(known, is_training_user, options.users, Random(0));
    if (test_users.row_count() == 0) {
      throw InputError(fmt::format(
          "{}: no interaction has an item of the model; check that the item ids match", log.name()));
    }
    Evaluation evaluation = state_->evaluate(test_users, unseen_count > 0,
                                             {static_cast<size_t>(options.k), options.split == "time"});

    std::vector<std::string>& notes = evaluation.notes = data.summary.notes;
    if (unseen_count == 0 && !users) {
      notes.push_back("held-out users cannot be identified, so all count as training users: " +
                      state_->users.describe_missing_data());
    } else if (unseen_count == 0) {
      notes.push_back(
          fmt::format("every user in this log is a training user, so the metrics are optimistic; "
                      "train with {}, or evaluate on other users",
                      format_option("holdout", "0.2")));
    } else if (trained_count > 0) {
      notes.push_back(fmt::format("training users excluded from the evaluation: {}", trained_count));
    }
    if (const size_t unknown = data.interactions.entries.size() - known.entries.size(); unknown > 0)
      notes.push_back(fmt::format("rows skipped because their item is unknown to the model: {}", unknown));
    return evaluation;
  });
}

ModelDestination::ModelDestination(std::filesystem::path path, bool force,
                                   const std::function<void()>& on_contention)
    : path_(std::move(path)), force_(force) {
  Model::check_destination(path_, force_);
  lock_ = std::make_unique<PathLock>(resolve_path(path_), on_contention);
}

ModelDestination::~ModelDestination() = default;

void ModelDestination::save(const Model& model) const {
  Model::check_destination(path_, force_);  // The file may have been created since the constructor's check.
  const ModelState& state = model.state();
  const bool is_origin = state.origin && state.origin->resolved_path == resolve_path(path_);
  // Saving an unmodified model is a deliberate rollback, so it is allowed.
  const bool is_update = state.checksum.empty();
  if (is_origin && is_update && !force_) {
    if (const auto current = read_model_checksum(path_); current && *current != state.origin->checksum) {
      throw InputError(fmt::format(
          "{}: replaced since this model was loaded from it, and saving would discard that change; "
          "load and update it again, or pass {}",
          path_.string(), format_switch("force")));
    }
  }
  ArchiveWriter archive;
  add_model(state, archive);
  write_with_users(path_, state.users, [&] { archive.write(path_, kModelFormat); });
  if (is_origin) state.origin->checksum = read_model_checksum(path_).value_or(0);
}

void Model::check_destination(const std::filesystem::path& path, bool force) {
  check_replaceable(path, kModelFormat.magic, kModelFormat.description, force);
  check_users_destination(path, force);
}

void Model::save(const std::filesystem::path& path, bool force) const {
  ModelDestination(path, force).save(*this);
}

}  // namespace tpgr
