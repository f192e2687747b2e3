#include "model/catalog_edit.h"

#include <fmt/format.h>

#include <numeric>

#include "base/archive.h"
#include "dataset/append_events.h"
#include "dataset/dataset.h"
#include "dataset/id_normalization.h"
#include "io/read_dataset.h"
#include "tpgr/error.h"

namespace tpgr {

UserUpdate::UserUpdate(const ModelState& old, const UpdateOptions& options, std::vector<std::string>& notes)
    : old_(old),
      options_(options),
      notes_(notes),
      stored_(old.users.identity == 0 ? nullptr : old.users.load_data()) {
  if (!stored_ && !options.data.empty())
    throw InputError(fmt::format("{} needs the users' earlier rows: {}", format_option("data"),
                                 old.users.describe_missing_data()));
}

void UserUpdate::read_log(const ReadOptions& read_options, Catalog& catalog) {
  LearnedFiles learned{.has_user = [&](std::string_view id) {
    return stored_->find_user(id) != kNone || stored_->find_user(make_alternate_id(id)) != kNone;
  }};
  if (!options_.force) learned.digests = stored_->file_digests;
  Log& log = log_.emplace(read_training_log(options_.data, read_options, &old_.scale, &learned));
  stored_->normalize_ids(log.users, log.summary.notes);
  catalog.normalize_ids(log.items, log.summary.notes);
  notes_.append_range(log.summary.notes);

  Catalog logged{.ids = log.items};
  logged.add_matrix_columns(options_.data);
  for (const ItemId item : sort_items_by_popularity(logged.ids, {})) {
    const std::string_view id = logged.ids[item];
    if (!std::ranges::binary_search(old_.removed_items, hash_bytes(id))) catalog.ids.intern(id);
  }
}

size_t UserUpdate::apply(std::span<const ItemId> old_to_new_index, ModelState& next, CsrMatrix& rewards) {
  next.users = old_.users;
  for (ItemId item = 0; item < old_to_new_index.size(); ++item) {
    if (old_to_new_index[item] == kNone)
      next.users.erased_items.push_back(hash_bytes(old_.catalog.ids[item]));
  }
  std::ranges::sort(next.users.erased_items);
  rewards = {.column_count = next.catalog.size()};
  if (!stored_) return 0;

  const std::vector<ItemId> item_indices = stored_->map_items(next.catalog.ids, next.users.erased_items);
  const size_t pair_count = log_ ? append_log(item_indices, next, rewards) : 0;
  log_.reset();
  if (pair_count == 0) {
    rewards = stored_->compute_rewards(item_indices, next.catalog.size(), old_.scale);
    next.users.set_data(stored_);
  }
  return pair_count;
}

/// Remaps the log's items to `catalog`, and drops the rows of removed items and those already trained on.
void UserUpdate::drop_unusable_rows(const Catalog& catalog, std::span<const ItemId> item_indices) {
  Log& log = *log_;
  std::vector<ItemId> catalog_indices(log.items.size());
  for (size_t item = 0; item < log.items.size(); ++item)
    catalog_indices[item] = catalog.ids.find(log.items[item]);
  for (SparseEntry& entry : log.rows.entries) entry.index = catalog_indices[entry.index];
  log.rows.column_count = catalog.size();
  if (const size_t count = drop_rows_without_item(log); count > 0) {
    notes_.push_back(
        fmt::format("rows skipped because their item was removed: {}; {} restores an item, as a new one",
                    count, format_option("add")));
  }
  if (!options_.force) log.learned_row_count += drop_stored_events(log, *stored_, item_indices);
  if (log.learned_row_count > 0) {
    notes_.push_back(
        fmt::format("rows skipped because the model has learned from them: {}; {} counts them again",
                    log.learned_row_count, format_switch("force")));
  }
}

/// Like `apply`, but leaves `next` and `rewards` unchanged if it returns 0.
size_t UserUpdate::append_log(std::span<const ItemId> item_indices, ModelState& next, CsrMatrix& rewards) {
  Log& log = *log_;
  const size_t read_count = log.rows.entries.size() + log.learned_row_count;
  drop_unusable_rows(next.catalog, item_indices);
  Log merged{.name = log.name,
             .rows = log.rows,
             .has_values = log.has_values,
             .column_provenance = log.column_provenance};
  convert_to_rewards(merged, old_.scale);
  notes_.append_range(merged.summary.notes);
  if (log.rows.entries.size() == read_count) check_has_rewards(merged);
  const size_t pair_count = merged.rows.entries.size();
  if (pair_count == 0) return 0;

  if (!log.has_values) {  // Each row is then a like, on any scale.
    for (SparseEntry& entry : log.rows.entries) entry.reward = static_cast<float>(old_.scale.high);
  }
  std::vector<UserId> users;
  for (UserId user = 0; user < log.rows.row_count(); ++user) {
    if (!merged.rows.row(user).empty() || stored_->find_user(log.users[user]) != kNone) users.push_back(user);
  }
  // A format 1 model recorded neither times nor files.
  const bool lacks_provenance = stored_->times.empty() && stored_->file_digests.empty();
  // Without timestamps, a count may duplicate a stored row in another order or from an unrecorded file.
  const bool may_repeat_counts =
      old_.scale.kind == FeedbackKind::kCounts && !options_.force &&
      (log.times.empty() || stored_->times.empty() ||
       std::ranges::any_of(stored_->times, [](double time) { return std::isnan(time); }));
  const size_t stored_pair_count =
      may_repeat_counts
          ? stored_->compute_rewards(item_indices, next.catalog.size(), old_.scale).entries.size()
          : 0;
  UserData appended = append_events(*stored_, item_indices, log, users, next.catalog.ids);
  stored_.reset();
  std::vector<ItemId> same_indices(next.catalog.size());
  std::ranges::iota(same_indices, 0);
  rewards = appended.compute_rewards(same_indices, next.catalog.size(), old_.scale);
  // A small file may legitimately contain only known pairs.
  const size_t min_pair_count = std::max<size_t>(100, stored_pair_count / 20);
  const bool has_no_new_pair = rewards.entries.size() <= stored_pair_count && pair_count >= min_pair_count;
  const bool has_every_pair = lacks_provenance && rewards.entries.size() == pair_count;
  if (may_repeat_counts && (has_no_new_pair || has_every_pair)) {
    throw InputError(
        fmt::format("{}: {}, so it seems to repeat earlier rows, whose counts would be added twice; give "
                    "only new rows, or pass {}",
                    log.name,
                    has_no_new_pair ? "the model has already learned from each of its user-item pairs"
                                    : "it has every user-item pair that the model has learned from",
                    format_switch("force")));
  }
  next.users = LearnedUsers::from_data(std::move(appended));
  return pair_count;
}

}  // namespace tpgr
