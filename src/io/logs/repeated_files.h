// Without timestamps, a duplicated row looks like a real repeat, so duplicates are detected per file.
#pragma once

#include <vector>

#include "io/logs/log_reader.h"

namespace tpgr {

/// If a file starts with all rows of another file of `log` or `learned`, removes those rows from `blocks`, so
/// that a copied or appended file counts no row twice. `learned` may be null.
void drop_repeated_files(std::vector<RowBlock>& blocks, const LearnedFiles* learned, Log& log);

}  // namespace tpgr
