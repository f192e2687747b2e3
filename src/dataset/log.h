#pragma once

#include <algorithm>
#include <functional>
#include <limits>
#include <string>

#include "dataset/context_table.h"
#include "dataset/csr_matrix.h"
#include "dataset/id_table.h"
#include "dataset/reward_scale.h"
#include "tpgr/read_options.h"
#include "tpgr/source.h"

namespace tpgr {

/// The value of an impression without feedback.
inline constexpr float kNoValue = std::numeric_limits<float>::quiet_NaN();

/// A hash of a file's rows in order, independent of its name, format and compression.
struct FileDigest {
  std::uint64_t row_count;
  std::uint64_t hash;

  auto operator<=>(const FileDigest&) const = default;
};

/// The files without timestamps that a model was trained on.
struct LearnedFiles {
  std::span<const FileDigest> digests;
  /// False for a user whose rows in those files were not stored, such as a held-out user.
  std::function<bool(std::string_view)> has_user;
};

/// Only a history may omit the user column, or have missing values in an in-memory table.
enum class LogUse : std::uint8_t { kLearning, kHistory };

/// What is known about a log before it is read.
struct LogContext {
  LogUse use = LogUse::kLearning;
  const RewardScale* scale = nullptr;  ///< If set, a value that it rejects is a bad row.
  const IdTable* catalog = nullptr;    ///< The model's item ids, for a history.
};

/// How the columns were chosen, so that later checks can suggest another mapping.
struct ColumnProvenance {
  bool are_ids_given = false;      ///< By an option.
  bool are_ids_named = false;      ///< Matched by name, not by position.
  bool is_value_inferred = false;  ///< Matched by neither a name nor an option.
  // Formatted `columns` options, for error messages.
  std::string inferred_option;
  std::string swapped_ids_option;
  std::string no_value_option;
};

/// A parsed log, before its values are converted to rewards.
struct Log {
  std::string name;  ///< For messages.
  IdTable users;
  IdTable items;
  /// One row per user, sorted by time, then by file order. Entries hold raw values, or 1 if there are none.
  CsrMatrix rows;
  Array<double> times;    ///< One per entry, or empty.
  ContextTable contexts;  ///< One row per entry, from `context_columns`.
  bool has_values = false;
  bool has_text_item_ids = false;      ///< Whether an in-memory table has a text item column.
  std::string value_name;              ///< Empty without a header.
  ColumnProvenance column_provenance;  ///< Of the first file.
  DataSummary summary;
  std::vector<Source> item_files;        ///< Found in the same archive as the log.
  std::vector<size_t> file_block_ends;   ///< The end of each file's RowBlocks. May be empty for one file.
  std::vector<FileDigest> file_digests;  ///< Set for files without times that are read with LearnedFiles.
  size_t learned_row_count = 0;          ///< Rows skipped because the model was already trained on them.
};

/// Stable-sorts one user's entries and their `times` by time.
template <class Entry>
void sort_by_time(std::span<Entry> row, std::span<double> times) {
  if (std::ranges::is_sorted(times)) return;
  std::vector<std::pair<double, Entry>> pairs(row.size());
  for (size_t index = 0; index < row.size(); ++index) pairs[index] = {times[index], row[index]};
  std::ranges::stable_sort(pairs, {}, &std::pair<double, Entry>::first);
  for (size_t index = 0; index < row.size(); ++index) std::tie(times[index], row[index]) = pairs[index];
}

/// Erases the entries that satisfy `predicate`, with their times and contexts, and returns their count.
size_t erase_rows_if(Log& log, const auto& predicate) {
  CsrMatrix& rows = log.rows;
  Array<std::uint32_t>& contexts = log.contexts.tuple_indices;
  std::uint64_t kept_count = 0;
  for (std::uint64_t user = 0, index = 0; user < rows.row_count(); rows.starts[++user] = kept_count) {
    for (const std::uint64_t end = rows.starts[user + 1]; index < end; ++index) {
      if (predicate(rows.entries[index])) continue;
      if (!log.times.empty()) log.times[kept_count] = log.times[index];
      if (!contexts.empty()) contexts[kept_count] = contexts[index];
      rows.entries[kept_count++] = rows.entries[index];
    }
  }
  const size_t erased_count = rows.entries.size() - kept_count;
  rows.entries.resize(kept_count);
  if (!log.times.empty()) log.times.resize(kept_count);
  if (!contexts.empty()) contexts.resize(kept_count);
  return erased_count;
}

}  // namespace tpgr
