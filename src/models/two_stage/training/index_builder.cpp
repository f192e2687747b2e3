#include "models/two_stage/training/index_builder.h"

#include <fmt/format.h>

#include <cmath>
#include <numeric>

#include "base/parallel.h"
#include "kernels/kernels.h"
#include "models/two_stage/sequence_training/sequence_nodes.h"
#include "models/two_stage/training/node_distillation.h"
#include "nn/training_loop.h"
#include "policy/policy.h"
#include "tpgr/error.h"

namespace tpgr {
namespace {

constexpr float kPopularityWeight = 0.5F;
constexpr float kEmbeddingWeight = 1.5F;
constexpr size_t kMaxHeadSize = 128;

/// Returns the points to cluster: an item's unit vector, then the log of its norm, which measures popularity.
/// A linear node policy separates its children only if each is compact in both. After online learning the
/// norm says less about the mean reward, which becomes one more coordinate. Last comes the sequence encoder's
/// unit vector, if there is one, because both kinds of node policy search the same tree. Rows must be items.
PointSource make_point_source(const ItemIndex& index, const SequenceIndex& sequence) {
  const float mean_weight = index.online_statistics.has_learned() ? 1 / index.mean_reward_scale : 0;
  return [&factors = index.factors, &sequence, mean_weight](ItemId item, std::span<float> point) {
    const size_t dimensions = factors.dimensions();
    std::ranges::fill(point.subspan(dimensions), 0.0F);
    unpack_vector(factors.reward_vectors().row(item), point.data());
    point[dimensions + 1] += mean_weight * factors.mean_rewards[item];
    const float norm = std::sqrt(kernels::dot(point, point.data())) + 1e-4F;
    require_finite_scores(std::isfinite(norm));
    for (float& value : point) value *= 1 / norm;
    point[dimensions] = kPopularityWeight * std::log(norm);
    if (!sequence.has_encoder()) return;
    const std::span<float> embedding =
        unpack_vector(sequence.embeddings().row(item), point.last(SequenceNetwork::kWidth).data());
    const float scale = kEmbeddingWeight / (std::sqrt(kernels::dot(embedding, embedding.data())) + 1e-4F);
    for (float& value : embedding) value *= scale;
  };
}

size_t get_point_size(const ItemIndex& index, const SequenceIndex& sequence) {
  return index.query_size() + (sequence.has_encoder() ? SequenceNetwork::kWidth : 0);
}

Tree cluster_items(const ItemIndex& index, const SequenceIndex& sequence, const CsrMatrix& users,
                   const IndexSettings& settings, const Callbacks& callbacks, Random random) {
  const TreeBuildDefaults defaults{TreeShape::make_with_spare_capacity(index.factors.rows(), settings.depth),
                                   make_point_source(index, sequence), get_point_size(index, sequence)};
  return build_tree(users, settings.tree, defaults, callbacks, random);
}

CsrMatrix map_items_to_rows(CsrMatrix users, const ItemIndex& index) {
  parallel_blocks(users.entries.size(), 1 << 16, [&](size_t begin, size_t end) {
    for (SparseEntry& entry : users.entries.slice(begin, end - begin))
      entry.index = index.get_item_row(entry.index);
  });
  users.column_count = index.factors.rows();
  return users;
}

std::vector<NeighborGraph::Link> make_links(std::span<const ContentNeighbor> content_neighbors,
                                            const ItemIndex& index) {
  std::vector<NeighborGraph::Link> links;
  for (const ContentNeighbor neighbor : content_neighbors)
    links.push_back({index.get_item_row(neighbor.item), index.get_item_row(neighbor.warm_item)});
  return links;
}

float compute_head_threshold(Array<float> mean_rewards) {
  float* const last = mean_rewards.begin() + std::min(mean_rewards.size() / 20, kMaxHeadSize);
  std::ranges::nth_element(mean_rewards, last, std::greater());
  return *last;
}

void fit_node_policies(ItemIndex& index, const CsrMatrix& users, const IndexSettings& settings,
                       const Callbacks& callbacks, Random random) {
  report_stage(settings.label + ": node policies", callbacks);
  initialize_node_policies(index);
  if (index.sequence.has_encoder()) initialize_sequence_nodes(index);
  if (!settings.with_distillation || index.tree.depth() == 1 || users.entries.empty()) return;
  // Online learning rebuilds the tree for every log, and a small tree converges in few iterations.
  const size_t node_count = index.tree.node_count();
  const size_t max_iterations =
      index.online_statistics.has_learned() ? std::min(2 * node_count, 32 + node_count / 16) : 2 * node_count;
  distill_node_policies(index, users, max_iterations, callbacks, random);
  if (!index.sequence.has_encoder()) return;
  distill_sequence_nodes(index, users, callbacks, random.fork({kNone, 0}));
  if (settings.with_policy_gradient)
    reinforce_sequence_nodes(index, simulate_node_rewards(index, users, random.fork({kNone, 1})), callbacks,
                             random.fork({kNone, 2}));
}

/// Builds the other members of an index that has only its factors, with one row per item.
ItemIndex complete_index(ItemIndex index, const SequenceIndex& sequence, const CsrMatrix& users,
                         std::span<const ContentNeighbor> content_neighbors, const IndexSettings& settings,
                         const Callbacks& callbacks, Random random) {
  // Proportional to the users' standard deviation, which balances the two parts of a TreeQuery.
  index.mean_reward_scale = std::sqrt(index.factors.compute_total_variance()) / 4;
  index.head_threshold = compute_head_threshold(index.factors.mean_rewards);
  impute_factors(index.factors, content_neighbors);
  index.content = settings.content;

  report_stage(settings.label + ": tree", callbacks);
  index.tree = cluster_items(index, sequence, users, settings, callbacks, random.fork({1}));
  index.factors = index.factors.select_rows(index.tree.leaves());
  index.sequence = sequence.select_rows(index.tree.leaves());
  index.exploration_logits = compute_exploration_logits(index);

  report_stage(settings.label + ": neighbors", callbacks);
  index.neighbors = NeighborGraph::fit(
      map_items_to_rows(settings.with_neighbors ? users : CsrMatrix(), index), index.factors);
  if (!content_neighbors.empty()) {
    std::vector<std::uint32_t> identity(index.factors.rows());
    std::ranges::iota(identity, 0);
    index.neighbors =
        index.neighbors.remap_rows(identity, identity.size(), make_links(content_neighbors, index));
  }

  fit_node_policies(index, users, settings, callbacks, random.fork({2}));
  return index;
}

/// Reorders the factors and `sequence` from item order, and the neighbor graph from `old_rows`, to the tree's
/// leaf order.
void reorder_by_leaf(ItemIndex& index, const SequenceIndex& sequence, const NeighborGraph& old,
                     std::span<const std::uint32_t> old_rows,
                     std::span<const ContentNeighbor> content_neighbors) {
  index.factors = index.factors.select_rows(index.tree.leaves());
  index.sequence = sequence.select_rows(index.tree.leaves());
  index.exploration_logits = compute_exploration_logits(index);
  std::vector<std::uint32_t> new_rows(old.rows(), kNone);
  for (ItemId item = 0; item < old_rows.size(); ++item) {
    if (old_rows[item] != kNone) new_rows[old_rows[item]] = index.get_item_row(item);
  }
  index.neighbors = old.remap_rows(new_rows, index.factors.rows(), make_links(content_neighbors, index));
}

/// A new item has the lowest popularity, and otherwise mean statistics. A log-popularity of 0 would mean that
/// every user has it.
ItemStatistics make_new_item_statistics(const ItemIndex& index) {
  ItemStatistics result;
  double total_rating = 0;
  double total_log_user_weight = 0;
  for (ItemId item = 0; item < index.tree.item_count(); ++item) {
    const ItemStatistics& statistics = index.get_item_statistics(item);
    result.log_popularity = std::min(result.log_popularity, statistics.log_popularity);
    result.idf_weight = std::max(result.idf_weight, statistics.idf_weight);
    total_rating += statistics.mean_rating;
    total_log_user_weight += statistics.log_user_weight;
  }
  result.mean_rating = total_rating / index.tree.item_count();
  result.log_user_weight = total_log_user_weight / index.tree.item_count();
  return result;
}

OnlineStatistics remap_online_statistics(OnlineStatistics statistics, const CatalogEdit& edit) {
  if (!statistics.has_learned()) return statistics;
  const Array<float> old = std::exchange(statistics.effective_counts,
                                         {edit.users.column_count, OnlineStatistics::kColdItemPriorCount});
  for (ItemId item = 0; item < old.size(); ++item) {
    if (edit.old_to_new_index[item] != kNone)
      statistics.effective_counts[edit.old_to_new_index[item]] = old[item];
  }
  return statistics;
}

/// Counts the factors, plus the larger of their reordered copy and the edges.
double estimate_reorder_bytes(const CsrMatrix& users, size_t dimensions, double edges) {
  const bool is_implicit =
      std::ranges::all_of(users.entries, [](SparseEntry entry) { return entry.reward == 1; });
  const double factor_bytes =
      users.column_count * (sizeof(ItemStatistics) + 32 + 2 * dimensions * (is_implicit ? 1 : 2)) * 1.2;
  return factor_bytes + std::max(factor_bytes, edges * sizeof(NeighborEdge));
}

}  // namespace

IndexSettings IndexSettings::from_options(const TrainOptions& options, const CustomTree* custom_tree,
                                          std::string label, ContentIndexPtr content) {
  if (options.dimensions % kDimensionMultiple != 0) {
    throw InputError(fmt::format("{} is {}; give a multiple of {}", format_option("dimensions"),
                                 options.dimensions, kDimensionMultiple));
  }
  return {.depth = static_cast<size_t>(options.depth),
          .label = std::move(label),
          .with_neighbors = options.without != "votes",
          .with_distillation = options.without != "node-learning",
          .tree = TreeBuildOptions::from(options, custom_tree),
          .dimensions = static_cast<size_t>(options.dimensions),
          .with_policy_gradient = options.without != "policy-gradient",
          .content = std::move(content)};
}

double estimate_edit_bytes(const ItemIndex& old, const CsrMatrix& users) {
  return estimate_reorder_bytes(users, old.factors.dimensions(), old.neighbors.edge_count()) +
         2.0 * old.sequence.get_memory_bytes();
}

double estimate_index_bytes(const CsrMatrix& users, size_t dimensions) {
  double pairs = 0;
  for (size_t user = 0; user < users.row_count(); ++user) pairs += std::pow(users.row(user).size(), 2);
  const double edges = std::min<double>(pairs, users.column_count * NeighborGraph::kMaxLearnedDegree);
  // The peak is in the SVD or in the neighbor search. Both hold two more copies of the interactions.
  const double svd_bytes = (users.column_count + 3.0 * users.row_count()) * (dimensions + 16) * sizeof(float);
  return std::max(svd_bytes, estimate_reorder_bytes(users, dimensions, edges)) +
         2.5 * users.entries.size() * sizeof(SparseEntry);
}

ItemIndex build_index(const CsrMatrix& users, SequenceIndex sequence,
                      std::span<const ContentNeighbor> content_neighbors, const IndexSettings& settings,
                      const Callbacks& callbacks, Random random) {
  report_stage(settings.label + ": item vectors", callbacks);
  // A ranker without content features has seen no cold item with an embedding.
  if (settings.content) impute_embeddings(sequence, content_neighbors);
  return complete_index({.factors = ItemFactors::fit(users, settings.dimensions, random.fork({0}))}, sequence,
                        users, content_neighbors, settings, callbacks, random);
}

ItemIndex build_untrained_index(size_t item_count, bool is_implicit, const IndexSettings& settings,
                                const Callbacks& callbacks, Random random) {
  return complete_index({.factors = ItemFactors::make_untrained(item_count, settings.dimensions, is_implicit),
                         .online_statistics = {.is_untrained = true}},
                        {}, {.column_count = item_count}, {}, settings, callbacks, random);
}

SequenceIndex get_sequence_by_item(const ItemIndex& index, std::span<const ItemId> old_to_new_index,
                                   size_t item_count) {
  if (index.sequence.empty()) return {};
  std::vector<std::uint32_t> rows(item_count, kNone);
  for (ItemId item = 0; item < index.tree.item_count(); ++item) {
    const ItemId new_item = old_to_new_index.empty() ? item : old_to_new_index[item];
    if (new_item != kNone) rows[new_item] = index.get_item_row(item);
  }
  return index.sequence.select_rows(rows);
}

void rebuild_index(ItemIndex& index, const SequenceIndex& sequence, const CsrMatrix& users,
                   const IndexSettings& settings, const Callbacks& callbacks, Random random) {
  std::vector<std::uint32_t> old_rows(index.tree.item_count());
  for (ItemId item = 0; item < old_rows.size(); ++item) old_rows[item] = index.get_item_row(item);
  index.factors = index.factors.select_rows(old_rows);
  index.head_threshold = compute_head_threshold(index.factors.mean_rewards);
  if (settings.tree.vectors == "auto" && !settings.tree.has_custom_vectors() &&
      settings.tree.split != "random")
    index.tree = cluster_items(index, sequence, users, settings, callbacks, random.fork({1}));
  reorder_by_leaf(index, sequence, index.neighbors, old_rows, {});
  fit_node_policies(index, users, settings, callbacks, random.fork({2}));
}

ItemIndex edit_index(const ItemIndex& old, const CatalogEdit& edit, const IndexSettings& settings,
                     const Callbacks& callbacks, Random random) {
  const size_t item_count = edit.users.column_count;
  ItemIndex index{.mean_reward_scale = old.mean_reward_scale,
                  .head_threshold = old.head_threshold,
                  .online_statistics = remap_online_statistics(old.online_statistics, edit),
                  .content = settings.content};
  report_stage(settings.label + ": tree", callbacks);
  std::vector<std::uint32_t> old_rows(item_count, kNone);
  for (ItemId item = 0; item < edit.old_to_new_index.size(); ++item) {
    if (edit.old_to_new_index[item] != kNone) old_rows[edit.old_to_new_index[item]] = old.get_item_row(item);
  }
  index.factors = old.factors.select_rows(old_rows);
  const ItemStatistics new_item_statistics = make_new_item_statistics(old);
  for (ItemId item = 0; item < item_count; ++item) {
    if (old_rows[item] == kNone) index.factors.statistics[item] = new_item_statistics;
  }
  impute_factors(index.factors, edit.content_neighbors);
  SequenceIndex sequence = old.sequence.select_rows(old_rows);
  if (settings.content) impute_embeddings(sequence, edit.content_neighbors);

  const size_t capacity = old.tree.leaves().size();
  const bool in_place = item_count <= capacity && (2 * item_count >= capacity || old.tree.depth() == 1 ||
                                                   settings.tree.has_hierarchy());
  if (in_place) {
    index.tree = old.tree.remap_items(edit.old_to_new_index, item_count);
    insert_new_items(index.tree, make_point_source(index, sequence), get_point_size(index, sequence));
    index.node_policies = old.node_policies;
  } else {
    index.tree = cluster_items(index, sequence, edit.users, settings, callbacks, random.fork({1}));
  }
  report_stage(settings.label + ": neighbors", callbacks);
  reorder_by_leaf(index, sequence, old.neighbors, old_rows, edit.content_neighbors);
  if (!in_place) fit_node_policies(index, edit.users, settings, callbacks, random.fork({2}));
  return index;
}

}  // namespace tpgr
