// Builds the tree from the tree options, for both presets and for updates.
#pragma once

#include <cmath>
#include <string>

#include "tpgr/progress.h"
#include "tree/custom_tree.h"
#include "tree/splitters.h"

namespace tpgr {

/// The user's choices.
struct TreeBuildOptions {
  std::string vectors = "auto";
  std::string split = "auto";
  const CustomTree* custom_tree = nullptr;
  double max_seconds = HUGE_VAL;  ///< The time limit of VAE training.

  static TreeBuildOptions from(const TrainOptions& options, const CustomTree* custom_tree);

  bool has_hierarchy() const { return custom_tree != nullptr && !custom_tree->hierarchy.groups.empty(); }
  bool has_custom_vectors() const { return custom_tree != nullptr && custom_tree->vectors.rows() > 0; }
};

/// The preset's meaning of `auto`: recursive bisection of `points` if set, or else PCA of rating columns.
struct TreeBuildDefaults {
  TreeShape shape;
  PointSource points;
  size_t width = 0;
};

/// Builds a tree over the columns (items) of `users`. If `users` is empty, it clusters `defaults.points`.
/// Throws Cancelled if `callbacks` request a stop.
Tree build_tree(const CsrMatrix& users, const TreeBuildOptions& options, const TreeBuildDefaults& defaults,
                const Callbacks& callbacks, Random random);

}  // namespace tpgr
