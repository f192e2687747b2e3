// Maps the columns of a decision table to their roles.
#pragma once

#include <array>
#include <map>

#include "io/tables/table.h"
#include "tpgr/read_options.h"

namespace tpgr {

/// Column indices. kNone means that the table has no such column.
struct DecisionColumns {
  size_t item = kNone;
  size_t propensity = kNone;
  size_t value = kNone;
  size_t session = kNone;
  size_t decision = kNone;
  size_t position = kNone;
  size_t time = kNone;
  size_t waiting = kNone;
  /// These four exist only in the output of `export_log`.
  size_t settled = kNone;
  size_t type = kNone;
  size_t request = kNone;
  size_t occurred = kNone;  ///< Exports of release 0.1 lack it.
  /// By context key. Empty for an export, whose `request` column has the contexts.
  std::map<std::string, size_t> context;

  bool is_export() const { return type != kNone; }
};

/// The `type` column of an export. `revised` is an impression whose ratings follow in `feedback` rows.
/// `request` rows hold the chunks of a request that is too long for one cell of the next row.
enum class RowType : std::uint8_t { kShown, kRevised, kFeedback, kEvent, kHide, kUnhide, kRequest };
inline constexpr std::array<std::string_view, 7> kRowTypeNames{"shown", "revised", "feedback", "event",
                                                               "hide",  "unhide",  "request"};

/// The result refers to `options`, which must outlive it.
TableOptions make_decision_table_options(const ReadOptions& options);

/// Uses `options.columns`, then the header. The context columns are those of `options.context_columns`, and
/// those named like one of the model's `context_keys`. Throws InputError if a column is ambiguous or missing.
DecisionColumns choose_decision_columns(const Table& table, const ReadOptions& options,
                                        std::span<const std::string> context_keys,
                                        std::vector<std::string>& notes);

}  // namespace tpgr
