// Requests with a context, made from a held-out user's interactions.
#pragma once

#include "dataset/dataset.h"
#include "evaluation/metrics.h"
#include "policy/policy.h"

namespace tpgr {

/// All members are empty if the user has no positive after the history.
struct ContextQuery {
  std::vector<SparseEntry> history;
  Context context;                ///< Of the first positive after the history.
  std::vector<ItemId> positives;  ///< Those after the history that have this context, sorted.
};

/// The history is the user's first `history_length` interactions, or random ones if the log has no times.
ContextQuery make_context_query(const Dataset& data, const DatasetContexts& contexts, UserId user,
                                size_t history_length);

/// Compares the NDCG of the list for each user's context, before any feedback, with that of `fixed_list`.
/// Returns nothing if no user has a positive.
std::vector<Comparison> compare_first_lists(const Policy& policy, std::span<const ItemId> fixed_list,
                                            const Dataset& data, const DatasetContexts& contexts,
                                            std::span<const UserId> users);

}  // namespace tpgr
