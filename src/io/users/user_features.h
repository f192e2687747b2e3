// Reads the file of `user_features`: a row per user, with an id column and a column per attribute.
#pragma once

#include "dataset/context_table.h"
#include "tpgr/read_options.h"

namespace tpgr {

/// Returns one row per element of `users`. Of `options`, it uses `encoding` and `skip_bad_rows`. Throws
/// InputError if the file has none of `users`.
ContextTable read_user_features(const Source& source, const ReadOptions& options, const IdTable& users,
                                std::vector<std::string>& notes);

/// Returns one row per user of the file, and sets `users` to their ids.
ContextTable read_all_user_features(const Source& source, const ReadOptions& options, IdTable& users,
                                    std::vector<std::string>& notes);

}  // namespace tpgr
