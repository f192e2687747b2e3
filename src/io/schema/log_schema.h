#pragma once

#include <string>
#include <vector>

#include "dataset/event_types.h"
#include "dataset/log.h"
#include "io/schema/column_mapping.h"

namespace tpgr {

/// Event types that have no values, and so are all treated alike. Each file of a log may add types.
struct UnusedEvents {
  std::string column;
  std::vector<std::string> types;
  /// The formatted option that accepts this. Empty if a rating column or an option provides the rewards.
  std::string override_option;

  /// Throws InputError if several types, such as a purchase and a refund, would all count as likes.
  void check_distinct(std::string_view file_name) const;
  std::string format_note() const;
};

/// The column index of each role, or kNone, and the format of the cells.
struct LogSchema {
  size_t user = kNone;  ///< kNone in a single-user history.
  size_t item = kNone;
  size_t value = kNone;
  size_t time = kNone;
  size_t session = kNone;       ///< Replaces a missing user.
  std::vector<size_t> context;  ///< In the order of `context_columns`.
  std::string value_name;       ///< Empty without a header.
  DecimalSeparator decimal = DecimalSeparator::kUnknown;
  std::string time_format;
  EventValues events;  ///< If not empty, the value column holds these types.
  UnusedEvents unused_events;
  ColumnProvenance provenance;
};

/// The result refers to `options` and to `catalog`, which is null except for a history.
TableOptions make_log_table_options(const ReadOptions& options, const IdTable* catalog);

/// Assigns roles by the `columns` option, then by name, then by position and content, and updates `summary`.
/// If they are ambiguous, throws one InputError with all causes and the options that resolve them.
LogSchema infer_log_schema(const Table& table, const ReadOptions& options, const LogContext& context,
                           DataSummary& summary);

/// Returns the user column of a history that has already been read successfully, or kNone.
size_t find_user_column(const Table& table, const ReadOptions& options);

// The steps of `infer_log_schema`.

/// Matches the user and the item by common names and, in a history, by the ids of the catalog.
void assign_named_ids(ColumnMapping& mapping, const LogContext& context);

/// Matches by position, then by weaker names, then by content. Throws InputError if no column can hold ids.
/// The user is kNone in a single-user history.
void assign_remaining_ids(ColumnMapping& mapping, const LogContext& context);

/// Matches the value column by common names.
void assign_named_value(ColumnMapping& mapping);

/// Matches by weaker names and by content, after the ids and the time are assigned. `expects_values` means
/// that a model or an option implies ratings or counts, so less evidence is needed.
void assign_remaining_value(ColumnMapping& mapping, bool expects_values);

/// Without a value column, every row is a like. Warns about unused columns that may hold unrecognized values.
void check_unused_columns(ColumnMapping& mapping);

/// Assigns the column that holds the types of `events`, and returns whether there is one. With a model's
/// types it is optional, since the file may hold their numeric values instead.
bool assign_event_column(ColumnMapping& mapping, const EventValues& events, const ReadOptions& options);

/// For a log without the `events` option. Records an ambiguity if event types replace the value column.
UnusedEvents find_unused_events(ColumnMapping& mapping, const ReadOptions& options,
                                const LogContext& context);

}  // namespace tpgr
