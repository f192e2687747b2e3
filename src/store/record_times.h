// Time queries on a live store, for readers that consume its log in windows. Times are in Unix seconds.
#pragma once

#include <cstdint>

#include "store/model_registry.h"

namespace tpgr {

/// Returns the time up to which the log is complete. It lags the store's clock by up to a second, and differs
/// from the wall clock after that has jumped.
double read_store_time(const StoreAddress& store);

/// Estimates when `record_count` records had been logged after `since`. Returns infinity if there are fewer.
double find_window_end(const StoreAddress& store, double since, std::int64_t record_count);

}  // namespace tpgr
