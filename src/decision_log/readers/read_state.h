#pragma once

#include "decision_log/reward_attribution.h"

namespace tpgr {

/// Returns whether `source` names a service's state instead of a table. It opens no file, since closing the
/// database would release the POSIX locks of a server in this process.
bool is_service_state(const Source& source);

/// Reads at least the streams that have a decision finalized within the window. Throws InputError.
StoredRecords read_state(const std::string& state, const LogOptions& options,
                         LowResponseInterval* low_response = nullptr);

}  // namespace tpgr
