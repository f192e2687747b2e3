// Reads an interaction log from files or from columns in memory.
#pragma once

#include "dataset/log.h"

namespace tpgr {

/// If a file starts with all rows of another file in `source` or `learned`, those rows are skipped.
Log read_log(const Source& source, const ReadOptions& options, const LogContext& context,
             const LearnedFiles* learned = nullptr);

/// Returns whether `source` is an in-memory table with a text user column.
bool has_text_users(const Source& source, const ReadOptions& options);

}  // namespace tpgr
