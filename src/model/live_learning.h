// Compares a new model file with a model that has learned online, so that the server can reload without
// discarding online updates.
#pragma once

#include "tpgr/model.h"

namespace tpgr {

enum class Replacement : std::uint8_t {
  kAccepted,     ///< Trained on the same decisions, or made with `force`.
  kCatalogEdit,  ///< From the same training run, so `copy_catalog` can keep the online updates.
  kDiscardsLearning,
};

Replacement classify_replacement(const Model& learned, const Model& replacement);

/// Returns `learned` with the items, titles and attributes of `edited`, which must be a kCatalogEdit of it.
Model copy_catalog(const Model& learned, const Model& edited);

/// Returns the Unix time at which the last server decision that `model` was trained on became final, or 0.
double get_learned_until(const Model& model);

}  // namespace tpgr
