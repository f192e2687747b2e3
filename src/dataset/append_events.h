// Appends a log to UserData. The log's items must be catalog indices. `item_indices` maps each stored item to
// its catalog index, or to kNone to drop its events.
#pragma once

#include "dataset/user_data.h"

namespace tpgr {

/// Removes from `log` the rows whose item is kNone, and returns their count.
size_t drop_rows_without_item(Log& log);

/// Removes each row that equals a stored event in user, item, value and time, and returns their count. Each
/// stored event removes at most one row. Does nothing unless both have times.
size_t drop_stored_events(Log& log, const UserData& stored, std::span<const ItemId> item_indices);

/// Returns `stored` plus the rows of `log_users`. `item_ids` are the catalog's ids.
UserData append_events(const UserData& stored, std::span<const ItemId> item_indices, const Log& log,
                       std::span<const UserId> log_users, const IdTable& item_ids);

}  // namespace tpgr
