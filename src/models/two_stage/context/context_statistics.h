#pragma once

#include "dataset/dataset.h"
#include "models/two_stage/context/context_model.h"

namespace tpgr {

/// Returns a model of the positives of `users`. It has the keys of `contexts.by_user`, then those of
/// `contexts.by_entry`. `weights` has an element per key, which is empty to ignore that key. `index` supplies
/// the item vectors.
ContextModel fit_context_statistics(const CsrMatrix& interactions, const DatasetContexts& contexts,
                                    std::span<const UserId> users, const ItemIndex& index,
                                    std::span<const Array<float>> weights);

}  // namespace tpgr
