#pragma once

#include "dataset/hierarchy.h"
#include "dataset/id_table.h"
#include "tpgr/source.h"

namespace tpgr {

/// Reads rows of an item id and a path such as Drama/Crime. Skips unknown items and reports them in `notes`.
Hierarchy read_hierarchy(const Source& source, const IdTable& items, std::vector<std::string>& notes);

}  // namespace tpgr
