#include "tree/tree_builder.h"

#include "base/parallel.h"
#include "embedding/factorization.h"
#include "embedding/vae.h"
#include "kernels/kernels.h"
#include "tree/hierarchy_tree.h"

namespace tpgr {
namespace {

struct SubtreeStatistics {
  DenseMatrix sums;  ///< The sum of the points in each node's subtree.
  std::vector<size_t> item_counts;
  std::vector<size_t> free_slots;

  SubtreeStatistics(const Tree& tree, const PointSource& points, size_t width)
      : sums(tree.node_count(), width), item_counts(tree.node_count()), free_slots(tree.node_count()) {
    parallel_blocks(tree.node_count() - tree.first_leaf_bucket(), 256, [&](size_t begin, size_t end) {
      std::vector<float> point(width);
      for (size_t node = tree.first_leaf_bucket() + begin; node < tree.first_leaf_bucket() + end; ++node) {
        for (const ItemId item : tree.children(node)) {
          ++(item == kNone ? free_slots : item_counts)[node];
          if (item == kNone) continue;
          points(item, point);
          kernels::add_scaled(point, 1, sums.row(node).data());
        }
      }
    });
    for (NodeId node = tree.node_count() - 1; node != kRoot; --node) {
      const NodeId parent = tree.get_parent_node(tree.node_slot(node));
      kernels::add_scaled(sums.row(node), 1, sums.row(parent).data());
      item_counts[parent] += item_counts[node];
      free_slots[parent] += free_slots[node];
    }
  }

  /// Returns the squared distance to the node's centroid, minus the point's squared norm.
  float compute_distance(NodeId node, std::span<const float> point) const {
    const float count = std::max<size_t>(item_counts[node], 1);
    const float* sum = sums.row(node).data();
    return (kernels::dot(sums.row(node), sum) / count - 2 * kernels::dot(point, sum)) / count;
  }
};

}  // namespace

TreeBuildOptions TreeBuildOptions::from(const TrainOptions& options, const CustomTree* custom_tree) {
  // Per tree. The default preset builds one for each fold and one for the final model.
  constexpr double kVaeTimeFraction = 0.05;
  return {options.tree_vectors, options.tree_split, custom_tree,
          options.time_limit > 0 ? kVaeTimeFraction * options.time_limit : HUGE_VAL};
}

Tree build_tree(const CsrMatrix& users, const TreeBuildOptions& options, const TreeBuildDefaults& defaults,
                const Callbacks& callbacks, Random random) {
  const auto build = [&](const Splitter& split) -> Tree {
    if (!options.has_hierarchy()) return {users.column_count, defaults.shape, split};
    const size_t min_fanout = defaults.points ? TreeShape::kBucketCapacity : 1;
    return build_hierarchy_tree(options.custom_tree->hierarchy, min_fanout, split);
  };
  const auto build_from_points = [&](const PointSource& points, size_t width) {
    if (options.split == "kmeans") return build(make_kmeans_splitter(points, width, random));
    if (options.split == "pca" || !defaults.points) return build(make_pca_splitter(points, width, random));
    return build(make_bisecting_splitter(points, width, random));
  };
  const auto build_from_vectors = [&](const DenseMatrix& vectors) {
    const auto points = [&](ItemId item, std::span<float> point) {
      std::ranges::copy(vectors.row(item), point.begin());
    };
    return build_from_points(points, vectors.cols());
  };

  const Random vector_random = random.fork({kNone});  // The splitters fork by node, never by kNone.
  if (options.split == "random")
    return build([&](std::span<ItemId> group, size_t, NodeId node) { random.fork({node}).shuffle(group); });
  if (options.has_custom_vectors()) return build_from_vectors(options.custom_tree->vectors);
  if (defaults.points && (options.vectors == "auto" || users.entries.empty()))
    return build_from_points(defaults.points, defaults.width);
  if (options.vectors == "mf")
    return build_from_vectors(compute_item_factors(users, kFactorRank, vector_random));

  const CsrMatrix by_item = users.transpose();
  if (options.vectors == "vae")
    return build_from_vectors(train_vae_embeddings(by_item, options.max_seconds, callbacks, vector_random));
  return build(options.split == "kmeans" ? make_kmeans_splitter(by_item, random)
                                         : make_pca_splitter(by_item, random));
}

void insert_new_items(Tree& tree, const PointSource& points, size_t width) {
  SubtreeStatistics subtrees(tree, points, width);
  std::vector<float> point(width);
  for (ItemId item = 0; item < tree.item_count(); ++item) {
    if (tree.item_slot(item) != kNone) continue;
    points(item, point);
    NodeId node = kRoot;
    while (!tree.is_leaf_bucket(node)) {
      std::pair<float, NodeId> nearest{HUGE_VALF, kNone};
      for (const NodeId child : tree.children(node)) {
        if (child != kNone && subtrees.free_slots[child] > 0)
          nearest = std::min(nearest, {subtrees.compute_distance(child, point), child});
      }
      --subtrees.free_slots[node = nearest.second];
    }
    tree.insert(item, node);
  }
}

}  // namespace tpgr
