#pragma once

#include "base/dense_matrix.h"
#include "dataset/catalog.h"
#include "io/items/hierarchy_file.h"
#include "tpgr/train_options.h"

namespace tpgr {

/// The content of the `vectors` or `tree` option's file, indexed by item. A model stores it, so that an
/// update can rebuild the tree without the file.
struct CustomTree {
  DenseMatrix vectors;  ///< Centered, so that a zero row is the mean. Empty without a file.
  Hierarchy hierarchy;
  /// A row of `vectors` is (the file's row - `vector_mean`) / `vector_scale`. Format 1 stored neither.
  Array<float> vector_mean;
  float vector_scale = 1;

  /// Throws InputError if the tree options conflict, or if a file has no item of the catalog.
  static CustomTree read(const TrainOptions& options, const Catalog& catalog, const std::string& encoding,
                         std::vector<std::string>& notes);

  /// Returns only the vectors of a file.
  static CustomTree read_vectors(const Source& source, const IdTable& items, bool is_centered,
                                 std::vector<std::string>& notes);
  /// Replaces the vectors of the items that a file has. Throws InputError if its vectors have another size.
  void update_vectors(const Source& source, const IdTable& items, std::vector<std::string>& notes);

  /// Returns the name of the option that supplied the file, or an empty string.
  std::string_view get_option_name() const {
    if (!hierarchy.groups.empty()) return "tree";
    return vectors.rows() > 0 ? "vectors" : "";
  }

  /// Moves item i to old_to_new_index[i], or removes it if that is kNone. New items have no vector or group.
  CustomTree remap_items(std::span<const ItemId> old_to_new_index, size_t item_count) const;

  static void serialize(auto& self, auto& archive) {
    archive("vectors", self.vectors);
    archive("hierarchy", self.hierarchy);
    if (!archive.has_optional_section("vector_mean", !self.vector_mean.empty())) return;
    archive("vector_mean", self.vector_mean);
    archive("vector_scale", self.vector_scale);
  }
  bool is_valid() const;
};

}  // namespace tpgr
