#pragma once

#include <span>

#include "dataset/csr_matrix.h"
#include "policy/agent.h"

namespace tpgr {

/// Returns all items by descending total reward, which is the best non-personalized ranking.
Array<ItemId> compute_fixed_list(const CsrMatrix& users);

/// Returns the list after a catalog edit, with added items last. A removed item maps to kNone.
Array<ItemId> remap_fixed_list(std::span<const ItemId> list, std::span<const ItemId> old_to_new_index,
                               size_t item_count);

/// The agents return the first unseen items of `list`. It must outlive them, unless `owner` keeps it alive.
AgentFactory make_fixed_list_factory(std::span<const ItemId> list,
                                     const std::shared_ptr<const void>& owner = {});

}  // namespace tpgr
