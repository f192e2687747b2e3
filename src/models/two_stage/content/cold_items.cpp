#include "models/two_stage/content/cold_items.h"

#include <algorithm>
#include <cmath>
#include <ranges>

#include "base/parallel.h"
#include "embedding/normalize.h"
#include "kernels/kernels.h"
#include "models/two_stage/content/similarity_search.h"

namespace tpgr {
namespace {

constexpr size_t kMaxNeighborsPerItem = 8;
/// Relative to the most similar neighbor.
constexpr float kMinRelativeSimilarity = 0.5F;
constexpr float kImputationScale = 0.25F;

auto group_by_cold_item(std::span<const ContentNeighbor> neighbors) {
  return neighbors |
         std::views::chunk_by([](ContentNeighbor a, ContentNeighbor b) { return a.item == b.item; });
}

}  // namespace

std::vector<ContentNeighbor> find_content_neighbors(const ContentIndex& content,
                                                    std::span<const ItemId> cold_items,
                                                    const std::vector<bool>& is_warm) {
  constexpr size_t kItemsPerBlock = 256;
  if (cold_items.empty() || content.empty()) return {};
  const SimilaritySearch search(content, is_warm);
  std::vector<std::vector<ContentNeighbor>> blocks(ceil_div(cold_items.size(), kItemsPerBlock));
  parallel_blocks(cold_items.size(), kItemsPerBlock, [&](size_t begin, size_t end) {
    std::vector<ContentNeighbor>& block = blocks[begin / kItemsPerBlock];
    for (const ItemId item : cold_items.subspan(begin, end - begin)) {
      const std::span<const NeighborEdge> edges = search.find_similar_items(item, kMaxNeighborsPerItem);
      for (const NeighborEdge edge : edges) {
        if (edge.similarity() >= kMinRelativeSimilarity * edges.front().similarity())
          block.push_back({item, edge.target});
      }
    }
    std::ranges::sort(block);
  });
  return blocks | std::views::join | std::ranges::to<std::vector>();
}

std::vector<ContentNeighbor> find_content_neighbors(const ContentIndex* content, const CsrMatrix& users) {
  if (content == nullptr) return {};
  std::vector<bool> is_warm(content->item_count());
  for (const SparseEntry entry : users.entries) is_warm[entry.index] = true;
  std::vector<ItemId> cold_items;
  for (ItemId item = 0; item < is_warm.size(); ++item) {
    if (!is_warm[item]) cold_items.push_back(item);
  }
  return find_content_neighbors(*content, cold_items, is_warm);
}

std::vector<ItemId> hide_random_items(const CsrMatrix& interactions, Random random) {
  // Hiding a best seller would teach the rankers to expect one among the cold items.
  constexpr double kHeadShare = 0.15;
  constexpr float kHiddenFraction = 0.16F;
  std::vector<size_t> counts(interactions.column_count);
  for (const SparseEntry entry : interactions.entries) ++counts[entry.index];
  std::vector<size_t> sorted_counts = counts;
  std::ranges::sort(sorted_counts, std::greater());
  size_t head_size = 0;
  for (size_t total = 0; total < kHeadShare * interactions.entries.size();)
    total += sorted_counts[head_size++];
  const size_t max_count = sorted_counts[std::min(head_size, counts.size() - 1)];
  std::vector<ItemId> indices(counts.size());
  for (ItemId item = 0; item < indices.size(); ++item)
    indices[item] = random.uniform() < kHiddenFraction && counts[item] <= max_count ? kNone : item;
  return indices;
}

void impute_embeddings(SequenceIndex& sequence, std::span<const ContentNeighbor> neighbors) {
  constexpr size_t kWordCount = SequenceNetwork::kWidth / 2;
  if (!sequence.has_encoder()) return;
  for (const auto item_neighbors : group_by_cold_item(neighbors)) {
    SequenceNetwork::Vector mean{};
    SequenceNetwork::Vector embedding;
    for (const ContentNeighbor neighbor : item_neighbors) {
      kernels::add_scaled(unpack_vector(sequence.embeddings().row(neighbor.warm_item), embedding.data()),
                          1.0F / item_neighbors.size(), mean.data());
    }
    pack_vector(mean.data(),
                sequence.packed_embeddings.slice(item_neighbors.front().item * kWordCount, kWordCount));
  }
}

void impute_factors(ItemFactors& factors, std::span<const ContentNeighbor> neighbors) {
  for (const auto item_neighbors : group_by_cold_item(neighbors)) {
    const ItemId item = item_neighbors.front().item;
    const auto get_user_count = [&](ContentNeighbor neighbor) {
      return factors.statistics[neighbor.warm_item].user_count;
    };
    const ItemId least_popular = std::ranges::min(item_neighbors, {}, get_user_count).warm_item;
    for (size_t channel = 0; channel < factors.channel_count; ++channel) {
      std::vector<float> total(factors.dimensions());
      for (const ContentNeighbor neighbor : item_neighbors) {
        ChannelVectors vectors(factors, neighbor.warm_item);
        normalize(vectors[channel]);
        kernels::add_scaled(vectors[channel], 1, total.data());
      }
      const ChannelVectors reference(factors, least_popular);
      normalize(total,
                kImputationScale * std::sqrt(kernels::dot(reference[channel], reference[channel].data())));
      factors.set_vector(item, channel, total.data());
    }
    ItemStatistics& statistics = factors.statistics[item] = factors.statistics[least_popular];
    for (float* value : {&statistics.user_count, &statistics.mean_reward, &statistics.interaction_rate,
                         &statistics.reward_noise, &statistics.interaction_noise}) {
      *value *= kImputationScale;
    }
    statistics.log_popularity += std::log(kImputationScale);
    statistics.weighted_user_count = 0;
    factors.mean_rewards[item] = statistics.mean_reward;
  }
}

}  // namespace tpgr
