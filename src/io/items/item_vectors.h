#pragma once

#include "base/dense_matrix.h"
#include "dataset/id_table.h"
#include "tpgr/source.h"

namespace tpgr {

struct ItemVectors {
  IdTable ids;
  DenseMatrix values;  ///< One row per id, zero-padded to the SIMD width.
  size_t width = 0;    ///< The number of coordinates.
  std::vector<std::string> notes;
};

/// Reads rows of an item id and its coordinates, and skips a word2vec header line. The last row of an id
/// takes precedence. Throws InputError if most rows repeat an id, which suggests an interaction log.
ItemVectors read_item_vectors(const Source& source);

}  // namespace tpgr
