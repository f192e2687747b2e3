// Interaction logs in indexed form, with values converted to rewards. io/read_dataset.h reads them.
#pragma once

#include "dataset/catalog.h"
#include "dataset/log.h"

namespace tpgr {

struct Dataset {
  IdTable users;
  Catalog catalog;
  CsrMatrix interactions;  ///< Rewards, users x items, with at most one entry per pair.
  Array<double> times;     ///< Unix seconds per entry. Empty if the log has no times.
  RewardScale scale;
  DataSummary summary;
  size_t unlogged_item_count = 0;  ///< Items at the end of the catalog that are not in the log.
  std::vector<Source> item_files;  ///< Item files from the log's archive that are not read yet.
  std::string encoding;            ///< The log's encoding, which also applies to related files.
  bool skip_bad_rows = false;      ///< Also applies to related files.
  ContextTable contexts;  ///< One row per entry of `interactions`. `reorder_catalog` does not copy it.
};

/// Users' past interactions, for inference. Unlike a Dataset, it keeps impressions without a reward.
struct Histories {
  IdTable users;                           ///< Includes users whose items are all unknown.
  std::vector<std::vector<Event>> events;  ///< Per user, the rows of a FeedbackHistory.
  std::uint64_t unknown_row_count = 0;     ///< Rows whose item is not in the catalog.
  DataSummary summary;
};

/// Returns the interactions with item indices of `catalog`. Items that it lacks are dropped.
CsrMatrix remap_to_catalog(const Dataset& data, const Catalog& catalog);

/// Returns the indices of `ids`, sorted by descending `user_counts` (which may be empty) and then by hash.
std::vector<ItemId> sort_items_by_popularity(const IdTable& ids, std::span<const std::uint32_t> user_counts);

/// Returns `dataset` with its items sorted by popularity. A model must not keep the reader's order of first
/// appearance, which reveals the first user's history. The result borrows `dataset.times`.
Dataset reorder_catalog(const Dataset& dataset);

/// Replaces each value of `log` by its reward on `scale`, or by kNoValue if it has none.
void assign_rewards(Log& log, const RewardScale& scale);

/// Removes the rows that have kNoValue, which include those that `merge_repeated_pairs` has merged.
void drop_rows_without_reward(Log& log);

/// Merges the entries of each (user, item) pair with `merge_feedback`, and counts the merges in the summary.
/// The last entry that changed the value is kept. The others become {kNone, kNoValue}.
void merge_repeated_pairs(Log& log, FeedbackKind kind);

}  // namespace tpgr
