#pragma once

#include <Eigen/Core>
#include <array>
#include <vector>

#include "base/random.h"
#include "dataset/csr_matrix.h"
#include "models/tpgr/paper_policy.h"

namespace tpgr::testing {

inline std::vector<float> make_random_values(size_t count, Random& random, float scale = 1) {
  std::vector<float> values(count);
  for (float& value : values) value = scale * random.uniform_signed();
  return values;
}

inline CsrMatrix make_random_interactions(size_t user_count, size_t item_count, float density,
                                          Random random) {
  CsrMatrix matrix{.column_count = item_count};
  for (size_t user = 0; user < user_count; ++user) {
    std::vector<SparseEntry> row;
    for (ItemId item = 0; item < item_count; ++item) {
      if (random.uniform() < density)
        row.push_back({item, static_cast<float>(random.uniform_index(5)) / 2 - 1});
    }
    matrix.add_row(row);
  }
  return matrix;
}

inline Eigen::MatrixXd to_eigen(const CsrMatrix& matrix) {
  Eigen::MatrixXd result = Eigen::MatrixXd::Zero(matrix.row_count(), matrix.column_count);
  for (size_t row = 0; row < matrix.row_count(); ++row) {
    for (const SparseEntry entry : matrix.row(row)) result(row, entry.index) = entry.reward;
  }
  return result;
}

inline Tree make_shuffled_tree(size_t item_count, size_t depth) {
  return {item_count, TreeShape::make_balanced(item_count, depth),
          [](std::span<ItemId> group, size_t, NodeId node) { Random(node).shuffle(group); }};
}

/// Returns a policy that is far from uniform, with no zero weight or bias.
inline PaperPolicy make_random_paper_policy(size_t item_count, size_t depth, Random random) {
  DenseMatrix embeddings(item_count, 8);
  for (float& value : embeddings.values()) value = random.uniform_signed();
  PaperPolicy policy(make_shuffled_tree(item_count, depth), embeddings, std::array<size_t, 2>{16, 8}, 1,
                     random);
  for (float& value : policy.nodes.parameters.values()) value = 0.5F * random.uniform_signed();
  for (float& value : policy.sru.parameters()) value = 0.5F * random.uniform_signed();
  return policy;
}

}  // namespace tpgr::testing
