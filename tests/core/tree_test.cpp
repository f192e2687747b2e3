#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>

#include <Eigen/Eigenvalues>
#include <numeric>
#include <set>

#include "embedding/count_sketch.h"
#include "embedding/factorization.h"
#include "embedding/kmeans.h"
#include "support/samples.h"
#include "support/temporary_directory.h"
#include "tree/hierarchy_tree.h"
#include "tree/splitters.h"

namespace tpgr::testing {
namespace {

std::vector<ItemId> get_subtree_items(const Tree& tree, NodeId node) {
  std::vector<ItemId> items;
  for (const std::uint32_t child : tree.children(node)) {
    if (child == kNone) continue;
    for (const ItemId item : tree.is_leaf_bucket(node) ? std::vector{child} : get_subtree_items(tree, child))
      items.push_back(item);
  }
  return items;
}

Eigen::SelfAdjointEigenSolver<Eigen::MatrixXd> compute_spectrum(const Eigen::MatrixXd& columns) {
  return Eigen::SelfAdjointEigenSolver<Eigen::MatrixXd>(
      Eigen::MatrixXd(columns.transpose().lazyProduct(columns)));
}

TEST(Tree, FanoutIsMinimalForTheCatalog) {
  EXPECT_EQ(compute_min_fanout(125, 3), 5U);
  EXPECT_EQ(compute_min_fanout(126, 3), 6U);
  EXPECT_EQ(compute_min_fanout(10'677, 2), 104U);
  EXPECT_EQ(compute_min_fanout(1, 4), 1U);
  EXPECT_EQ(compute_min_fanout(10'000'000, 32), 2U);
  EXPECT_THAT([] { make_shuffled_tree(70'000, 1); }, ThrowsInputError("raise `depth`"));
}

RC_GTEST_PROP(Tree, IsBalancedAndHoldsEachItemOnce, ()) {
  const auto items = *rc::gen::inRange<size_t>(1, 1500);
  const auto depth = *rc::gen::inRange<size_t>(1, 14);
  const auto shape =
      *rc::gen::arbitrary<bool>() ? TreeShape::make_balanced : TreeShape::make_with_spare_capacity;
  const Tree tree(items, shape(items, depth),
                  [](std::span<ItemId> group, size_t, NodeId node) { Random(node).shuffle(group); });
  RC_ASSERT(tree.is_valid() && tree.depth() <= depth);

  std::vector<ItemId> leaves = get_subtree_items(tree, kRoot);
  std::ranges::sort(leaves);
  std::vector<ItemId> all_items(items);
  std::ranges::iota(all_items, 0);
  RC_ASSERT(leaves == all_items);

  for (NodeId node = 0; !tree.is_leaf_bucket(node); ++node) {
    std::vector<size_t> sizes;
    for (const NodeId child : tree.children(node)) {
      if (child != kNone) sizes.push_back(get_subtree_items(tree, child).size());
    }
    RC_ASSERT(sizes.size() <= tree.fanout() && sizes.front() - sizes.back() <= 1U);
    RC_ASSERT(std::ranges::is_sorted(sizes, std::greater()));
  }
  for (const ItemId item : all_items) {
    size_t levels = 0;
    std::uint32_t child = item;
    for (SlotId slot = tree.item_slot(item); slot != kNone; slot = tree.node_slot(child), ++levels) {
      RC_ASSERT(tree.children(tree.get_parent_node(slot))[tree.get_child_index(slot)] == child);
      child = tree.get_parent_node(slot);
    }
    RC_ASSERT(levels == tree.depth());
  }
}

RC_GTEST_PROP(Eligibility, SlotIsEligibleIffItsSubtreeHasAnEligibleItem, ()) {
  const auto items = *rc::gen::inRange<ItemId>(1, 100);
  const Tree tree = make_shuffled_tree(items, *rc::gen::inRange<size_t>(1, 5));
  Eligibility eligible(tree);
  std::set<ItemId> excluded;
  for (const ItemId item : *rc::gen::container<std::vector<ItemId>>(rc::gen::inRange<ItemId>(0, items))) {
    eligible.exclude(item);
    excluded.insert(item);
  }
  RC_ASSERT(eligible.is_empty() == (excluded.size() == items));
  const auto is_remaining = [&](ItemId item) { return !excluded.contains(item); };
  for (NodeId node = 0; node < tree.node_count(); ++node) {
    for (size_t position = 0; const std::uint32_t child : tree.children(node)) {
      const bool expected =
          child != kNone &&
          (tree.is_leaf_bucket(node) ? is_remaining(child)
                                     : std::ranges::any_of(get_subtree_items(tree, child), is_remaining));
      RC_ASSERT(is_set(eligible.get_mask(node), position++) == expected);
    }
  }
}

TEST(PcaSplit, OrdersItemsAlongTheDensePrincipalComponent) {
  const CsrMatrix users = make_random_interactions(40, 12, 0.5F, Random(3));
  Eigen::MatrixXd centered = to_eigen(users);
  centered.colwise() -= centered.rowwise().mean().eval();
  const Eigen::VectorXd positions = compute_spectrum(centered).eigenvectors().col(11);

  const CsrMatrix by_item = users.transpose();
  std::vector<ItemId> order(12);
  std::ranges::iota(order, 0);
  make_pca_splitter(by_item, Random(1))(order, 3, kRoot);
  const double direction = positions[order.back()] - positions[order.front()];
  EXPECT_TRUE(std::ranges::is_sorted(order, {}, [&](ItemId item) { return direction * positions[item]; }));
}

TEST(BisectingSplit, RecoversEqualClusters) {
  const auto write_point = [](ItemId item, std::span<float> point) {
    Random random(item);
    for (float& value : point) value = 0.1F * random.uniform_signed();
    point[0] += item % 2 * 4;
    point[1 + item % 2] += item / 2 % 2 * 2;
  };
  const Tree tree(2000, {500, {4}}, make_bisecting_splitter(write_point, 8, Random(1)));
  for (NodeId node = 1; node < tree.node_count(); ++node) {
    const std::vector<ItemId> items = get_subtree_items(tree, node);
    EXPECT_TRUE(std::ranges::all_of(items, [&](ItemId item) { return item % 4 == items[0] % 4; }));
  }
}

TEST(Factorization, ResidualMatchesExactTruncatedSvd) {
  for (const size_t users : {1, 5, 80}) {
    const CsrMatrix matrix = make_random_interactions(users, 40, 0.4F, Random(users));
    const Factors factors = factorize(matrix, matrix.transpose(), 8, Random(1));
    DenseMatrix columns(40, 8);
    multiply(matrix.transpose(), factors.left_vectors, columns);
    Eigen::MatrixXd residual = to_eigen(matrix);
    const Eigen::VectorXd squares = compute_spectrum(residual).eigenvalues();
    for (size_t user = 0; user < users; ++user) {
      for (size_t item = 0; item < 40; ++item) {
        const auto row = factors.left_vectors.row(user);
        residual(user, item) -= std::inner_product(row.begin(), row.end(), columns.row(item).begin(), 0.0);
      }
    }
    EXPECT_NEAR(residual.squaredNorm(), squares.head(32).sum(), 1e-3 * squares.sum());
    EXPECT_NEAR(factors.singular_values[0], std::sqrt(squares[39]), 1e-3 * factors.singular_values[0]);
  }
}

DenseMatrix to_dense(const CsrMatrix& sparse) {
  DenseMatrix rows(sparse.row_count(), sparse.column_count);
  for (size_t row = 0; row < sparse.row_count(); ++row) SparsePoints{sparse}.add(row, rows.row(row).data());
  return rows;
}

RC_GTEST_PROP(KmeansSplit, RoundRobinAssignmentMatchesBruteForce, ()) {
  const auto size = *rc::gen::inRange<size_t>(1, 40);
  const auto parts = *rc::gen::inRange<size_t>(1, size + 1);
  const auto max_cached_distances = *rc::gen::inRange<size_t>(1, 200);
  // The values are multiples of 0.5, so distances are exact and ties are common.
  const CsrMatrix points = make_random_interactions(size, 8, 0.5F, Random(max_cached_distances));
  const DenseMatrix rows = to_dense(points);
  const DenseMatrix centroids = to_dense(make_random_interactions(parts, 8, 0.5F, Random(size)));

  std::vector<std::vector<std::uint32_t>> assignments(parts);
  std::vector<std::uint32_t> unassigned(size);
  std::ranges::iota(unassigned, 0);
  for (size_t part = 0; !unassigned.empty(); part = (part + 1) % parts) {
    const auto nearest = std::ranges::min_element(unassigned, {}, [&](size_t point) {
      double squares = 0;
      for (size_t axis = 0; axis < 8; ++axis)
        squares += std::pow(rows.row(point)[axis] - centroids.row(part)[axis], 2);
      return squares;
    });
    assignments[part].push_back(*nearest);
    unassigned.erase(nearest);
  }
  std::vector<std::uint32_t> expected;
  for (const auto& assigned : assignments) expected.insert(expected.end(), assigned.begin(), assigned.end());
  RC_ASSERT(assign_round_robin(DensePoints{rows.view()}, centroids, max_cached_distances) == expected);
  RC_ASSERT(assign_round_robin(SparsePoints{points}, centroids, max_cached_distances) == expected);
}

TEST(Splits, AgreeOnSparseAndDensePoints) {
  const CsrMatrix points = make_random_interactions(60, 16, 0.6F, Random(4));
  const DenseMatrix rows = to_dense(points);
  EXPECT_TRUE(fit_kmeans(points, 5, Random(1)).clusters == fit_kmeans(rows.view(), 5, Random(1)).clusters);
  const auto source = [&](ItemId item, std::span<float> point) {
    std::ranges::copy(rows.row(item), point.begin());
  };
  const TreeShape shape = TreeShape::make_balanced(60, 2);
  EXPECT_EQ(get_subtree_items(Tree(60, shape, make_pca_splitter(points, Random(1))), kRoot),
            get_subtree_items(Tree(60, shape, make_pca_splitter(source, 16, Random(1))), kRoot));
}

TEST(CountSketch, PreservesDotProducts) {
  CsrMatrix matrix = make_random_interactions(2, 4000, 0.5F, Random(2));
  for (SparseEntry& entry : matrix.entries) entry.reward = 1;
  const auto product = [](const CsrMatrix& rows) { return to_eigen(rows).row(0).dot(to_eigen(rows).row(1)); };
  const std::vector<std::uint32_t> both{0, 1};
  EXPECT_EQ(product(compute_count_sketch(matrix, both)), product(matrix));
  EXPECT_EQ(compute_count_sketch(matrix, both, 512).column_count, 512U);
  EXPECT_NEAR(product(compute_count_sketch(matrix, both, 512)), product(matrix), 0.3 * product(matrix));
}

RC_GTEST_PROP(HierarchyTree, HasEveryGroupAsASubtree, ()) {
  const auto items = *rc::gen::inRange<size_t>(1, 400);
  const auto groups = *rc::gen::inRange<size_t>(1, 80);
  const auto max_parent_count = *rc::gen::inRange<size_t>(1, 5);
  Random random(items * groups);
  Hierarchy hierarchy{Array<std::uint32_t>(1, kNone), {}};
  for (size_t group = 1; group < groups; ++group)
    hierarchy.parents.push_back(random.uniform_index(std::min(group, max_parent_count)));
  std::vector<std::set<ItemId>> members(groups);
  for (ItemId item = 0; item < items; ++item) {
    hierarchy.groups.push_back(
        random.uniform_index(5) == 0 ? kNone : random.uniform_index(1 + random.uniform_index(groups)));
    for (size_t group = hierarchy.groups[item]; group != kNone; group = hierarchy.parents[group])
      members[group].insert(item);
    members[0].insert(item);
  }

  const Tree tree = build_hierarchy_tree(
      hierarchy, 1, [](std::span<ItemId> group, size_t, NodeId node) { Random(node).shuffle(group); });
  RC_ASSERT(tree.is_valid() && get_subtree_items(tree, kRoot).size() == items);
  RC_ASSERT(tree.fanout() <= std::max<size_t>(32, 2 * compute_min_fanout(items, tree.depth())));
  std::set<std::set<ItemId>> subtrees;
  for (NodeId node = 0; node < tree.node_count(); ++node) {
    const std::vector<ItemId> below = get_subtree_items(tree, node);
    RC_ASSERT(!below.empty());
    subtrees.emplace(below.begin(), below.end());
  }
  for (const std::set<ItemId>& group : members) RC_ASSERT(group.empty() || subtrees.contains(group));
}

}  // namespace
}  // namespace tpgr::testing
