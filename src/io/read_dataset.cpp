#include "io/read_dataset.h"

#include <cmath>

#include "base/parallel.h"
#include "dataset/feedback_history.h"
#include "dataset/id_normalization.h"
#include "io/logs/read_log.h"
#include "io/schema/choose_scale.h"
#include "io/tables/table.h"

namespace tpgr {
namespace {

/// Returns whether most users have under a third of the mean row count, which is typical of items.
bool has_long_tailed_users(const CsrMatrix& rows) {
  size_t small_count = 0;
  for (size_t user = 0; user < rows.row_count(); ++user)
    small_count += static_cast<size_t>(3 * rows.row(user).size() * rows.row_count() < rows.entries.size());
  return 2 * small_count > rows.row_count();
}

/// Throws InputError if most rows were dropped because they have no user, unless an option names the ids.
void check_user_coverage(const Log& log) {
  const size_t dropped_count = log.summary.rows_without_user;
  const size_t row_count = log.summary.rows + log.learned_row_count + dropped_count;
  if (log.column_provenance.are_ids_given || row_count < kMinRowsForCheck || 2 * dropped_count <= row_count)
    return;
  throw InputError(
      fmt::format("{}: {} of {} rows have no user; to train on the others, pass {}, and to keep them add "
                  "session=COLUMN to that option, with a column that identifies a session or an order",
                  log.name, dropped_count, row_count, log.column_provenance.inferred_option));
}

/// Throws InputError if users have no items in common, as when the inferred id columns are swapped. Repeated
/// pairs must have been merged.
void check_shared_items(const Log& log) {
  constexpr size_t kMinUsersForRatio = 100;  // A few users have little overlap by chance.
  const ColumnProvenance& provenance = log.column_provenance;
  const size_t pair_count = log.summary.rows - log.summary.repeated_pairs;
  const size_t user_count = log.users.size();
  const size_t item_count = log.items.size();
  if (provenance.are_ids_given || pair_count < kMinRowsForCheck || user_count < 2) return;
  const bool has_shared_item = pair_count > item_count;
  const bool seems_swapped = !provenance.are_ids_named && user_count >= kMinUsersForRatio &&
                             item_count > 4 * user_count && 5 * pair_count < 6 * item_count &&
                             has_long_tailed_users(log.rows);
  if (has_shared_item && !seems_swapped) return;
  const std::string cause = fmt::format("{}: read as {}, {} item has two users", log.name,
                                        log.summary.columns, has_shared_item ? "hardly any" : "no");
  if (provenance.are_ids_named || pair_count == user_count) {
    throw InputError(
        fmt::format("{}, so there is nothing to learn; check that it is a log and which column holds "
                    "the item, or confirm the columns with {}",
                    cause, provenance.inferred_option));
  }
  throw InputError(fmt::format("{}; pass {} if the two columns are swapped, or {} if they are correct", cause,
                               provenance.swapped_ids_option, provenance.inferred_option));
}

/// Reads a log's raw values, and replaces the `unrated` value by kNoValue.
Log read_values(const Source& source, const ReadOptions& options,
                const std::optional<RewardScale>& known_scale, LogContext context,
                const LearnedFiles* learned = nullptr) {
  const RewardScale scale = apply_unrated_option(known_scale.value_or(RewardScale{}), options);
  if (known_scale) context.scale = &scale;
  Log log = read_log(source, options, context, learned);
  if (log.has_values && !std::isnan(scale.unrated)) {
    for (SparseEntry& entry : log.rows.entries)
      entry.reward = scale.is_unrated(entry.reward) ? kNoValue : entry.reward;
  }
  warn_about_mixed_id_forms(log.users, "user", log.summary.notes);
  warn_about_mixed_id_forms(log.items, "item", log.summary.notes);
  return log;
}

/// Adapts the raw values to a model's scale. Without a value column, each row gets the highest value.
void adapt_values_to_scale(Log& log, const RewardScale& scale) {
  note_out_of_range_values(log, scale);
  if (log.has_values) return;
  for (SparseEntry& entry : log.rows.entries) entry.reward = static_cast<float>(scale.high);
}

void apply_scale(Log& log, const RewardScale& scale) {
  adapt_values_to_scale(log, scale);
  merge_repeated_pairs(log, scale.kind);
  assign_rewards(log, scale);
}

RewardScale infer_and_apply_scale(Log& log, const ReadOptions& options) {
  RewardScale scale = apply_unrated_option(choose_scale(log, options), options);
  merge_repeated_pairs(log, scale.kind);
  check_shared_items(log);
  if (scale.kind == FeedbackKind::kCounts) scale.high = compute_count_cap(log);
  assign_rewards(log, scale);
  return scale;
}

Dataset make_dataset(Log log, const ReadOptions& options, const RewardScale* scale) {
  if (scale != nullptr) apply_scale(log, *scale);
  RewardScale used_scale = scale != nullptr ? *scale : infer_and_apply_scale(log, options);
  drop_rows_without_reward(log);
  check_has_rewards(log);
  return {.users = std::move(log.users),
          .catalog = {.ids = std::move(log.items), .has_text_ids = log.has_text_item_ids},
          .interactions = std::move(log.rows),
          .times = std::move(log.times),
          .scale = std::move(used_scale),
          .summary = std::move(log.summary),
          .item_files = std::move(log.item_files),
          .encoding = options.encoding,
          .skip_bad_rows = options.skip_bad_rows,
          .contexts = std::move(log.contexts)};
}

}  // namespace

Dataset read_dataset(const Source& source, const ReadOptions& options, const RewardScale* scale) {
  return make_dataset(read_training_log(source, options, scale), options, scale);
}

Dataset read_dataset(const Source& source, const ReadOptions& options, RawEvents& raw_events) {
  const LearnedFiles no_files;  // Makes `read_log` compute the file digests.
  Log log = read_training_log(source, options, nullptr, &no_files);
  const Log raw_log{.rows = log.rows, .times = log.times, .file_digests = log.file_digests};
  Dataset dataset = make_dataset(std::move(log), options, nullptr);
  if (4 * dataset.interactions.entries.size() < 3 * raw_log.rows.entries.size()) {
    // Copying releases the capacity of the merged rows.
    dataset.interactions.entries = Array<SparseEntry>(dataset.interactions.entries);
    dataset.times = Array<double>(dataset.times);
  }
  raw_events = RawEvents(raw_log, dataset);
  return dataset;
}

Log read_training_log(const Source& source, const ReadOptions& options, const RewardScale* scale,
                      const LearnedFiles* learned) {
  if (scale != nullptr) check_options_match_scale(options, *scale);
  Log log =
      read_values(source, options, scale != nullptr ? *scale : parse_declared_scale(options), {}, learned);
  if (log.summary.rows + log.learned_row_count == 0) {
    throw InputError(fmt::format("{}: no usable rows{}; it needs rows with a user and an item", log.name,
                                 log.summary.notes.empty() ? "" : " (" + log.summary.notes.back() + ")"));
  }
  check_user_coverage(log);
  return log;
}

void convert_to_rewards(Log& log, const RewardScale& scale) {
  apply_scale(log, scale);
  drop_rows_without_reward(log);
}

void check_has_rewards(const Log& log) {
  if (log.rows.entries.empty()) {
    throw InputError(
        fmt::format("{}: no row has a reaction, as every value is empty or at most 0; pass {} to count each "
                    "row as a like",
                    log.name, log.column_provenance.no_value_option));
  }
}

Histories read_histories(const Source& source, const ReadOptions& options, const Catalog& catalog,
                         const RewardScale& scale) {
  check_options_match_scale(options, scale);
  Log log = read_values(source, options, scale, {.use = LogUse::kHistory, .catalog = &catalog.ids});
  catalog.normalize_ids(log.items, log.summary.notes);
  const std::vector<ItemId> catalog_indices = catalog.find_indices(log.items);
  Histories histories;
  for (const SparseEntry entry : log.rows.entries)
    histories.unknown_row_count += catalog_indices[entry.index] == kNone;

  adapt_values_to_scale(log, scale);
  histories.events.resize(log.rows.row_count());
  parallel_blocks(log.rows.row_count(), 1024, [&](size_t begin, size_t end) {
    FeedbackHistory history(scale);
    for (size_t user = begin; user < end; ++user) {
      history.clear();
      for (size_t entry = log.rows.starts[user]; entry < log.rows.starts[user + 1]; ++entry) {
        const auto [item, value] = log.rows.entries[entry];
        if (catalog_indices[item] != kNone)
          history.add(catalog_indices[item], value, false, log.times.empty() ? kNoTime : log.times[entry]);
      }
      std::vector<Event>& events = histories.events[user];
      events.reserve(history.get_rows().size());
      for (const FeedbackHistory::Row& row : history.get_rows()) events.push_back(row.to_event(scale));
    }
  });
  histories.users = std::move(log.users);
  histories.summary = std::move(log.summary);
  return histories;
}

}  // namespace tpgr
