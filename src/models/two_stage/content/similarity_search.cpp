#include "models/two_stage/content/similarity_search.h"

#include <bit>

#include "base/index_map.h"
#include "dataset/group_by_key.h"
#include "kernels/kernels.h"
#include "tree/search.h"

namespace tpgr {
namespace {

constexpr size_t kHashTableCount = 16;
constexpr size_t kItemsPerHashCode = 32;
constexpr float kHashCodeWeight = 0.25F;
/// Unrelated items often have a cosine of 0.2, whereas their tokens rarely match.
constexpr float kMinCosine = 0.2F;

/// The number of postings that one search reads.
size_t get_posting_budget(size_t item_count) {
  return std::clamp<size_t>(20'000'000 / item_count, 400, 2000);
}

/// Hash codes order candidates less accurately than tokens. In a large catalog, each one costs cache misses.
size_t get_extra_candidate_count(const ContentIndex& index) {
  constexpr size_t kLargeItemCount = 200'000;
  return (index.vectors.empty() ? 32 : 200) / (index.item_count() >= kLargeItemCount ? 8 : 1);
}

}  // namespace

SimilaritySearch::SimilaritySearch(const ContentIndex& index, const std::vector<bool>& is_searchable)
    : index_(index) {
  size_t key_count = index.tokens.column_count;
  if (!index.vectors.empty()) {
    code_bit_count_ = std::max<size_t>(std::bit_width(index.item_count() / kItemsPerHashCode), 1);
    key_count += kHashTableCount << code_bit_count_;
    hyperplanes_ = DenseMatrix(ContentVectors::kWidth, kHashTableCount * code_bit_count_);
    for (Random random(0); float& value : hyperplanes_.values()) value = random.uniform_signed();
  }
  constexpr size_t kItemsPerBlock = 1 << 14;
  const auto visit_block = [&](size_t block, auto emit) {
    const size_t end = std::min(index.item_count(), (block + 1) * kItemsPerBlock);
    for (ItemId item = block * kItemsPerBlock; item < end; ++item) {
      if (!is_searchable[item]) continue;
      for (const auto [key, weight] : get_keys(item)) emit(key, SparseEntry{item, weight});
    }
  };
  auto [starts, entries] = group_by_key<SparseEntry>(key_count, ceil_div(index.item_count(), kItemsPerBlock),
                                                     visit_block, [](size_t) {});
  postings_ = {std::move(starts), std::move(entries), index.item_count()};
}

std::span<SparseEntry> SimilaritySearch::get_keys(ItemId item) const {
  thread_local std::vector<SparseEntry> keys;
  keys.assign_range(index_.tokens.row(item));
  if (!index_.vectors.has_vector(item)) return keys;
  std::array<float, ContentVectors::kWidth> vector;
  std::array<float, kHashTableCount * 32> sides;
  unpack_vector(index_.vectors.view().row(item), vector.data());
  kernels::affine({vector.data(), 1, vector.size()}, hyperplanes_.values().data(), nullptr, false,
                  {sides.data(), 1, hyperplanes_.cols()});
  for (std::uint32_t table = 0; table < kHashTableCount; ++table) {
    std::uint32_t code = table;
    for (size_t bit = 0; bit < code_bit_count_; ++bit)
      code = 2 * code + static_cast<std::uint32_t>(sides[table * code_bit_count_ + bit] > 0);
    keys.push_back({static_cast<std::uint32_t>(index_.tokens.column_count + code), kHashCodeWeight});
  }
  return keys;
}

std::span<const ItemId> SimilaritySearch::find_candidates(ItemId item, size_t count) const {
  thread_local IndexMap items;
  thread_local std::vector<float> scores;
  thread_local std::vector<ItemId> candidates;
  const std::span<SparseEntry> keys = get_keys(item);
  std::ranges::sort(keys, {},
                    [&](SparseEntry key) { return std::pair(postings_.row(key.index).size(), key.index); });
  for (const SparseEntry key : keys) __builtin_prefetch(postings_.row(key.index).data());
  size_t budget = get_posting_budget(index_.item_count());
  items.clear();
  scores.assign(budget + 2 * kPad, 0);
  for (const auto [key, weight] : keys) {
    std::span<const SparseEntry> postings = postings_.row(key);
    if (postings.size() > budget) {
      // A part of a long list says little, so it is read only if there are too few candidates.
      if (items.size() > count) break;
      postings = postings.subspan(Random(item).uniform_index(postings.size() - budget + 1), budget);
    }
    budget -= postings.size();
    for (const SparseEntry posting : postings) scores[items.insert(posting.index)] += weight * posting.reward;
  }
  std::fill_n(&scores[items.size()], kPad, kernels::kMaskedLogit);
  candidates.clear();
  for (const std::uint32_t index : select_top_k({scores.data(), pad_size(items.size())}, count)) {
    if (items.keys()[index] != item) candidates.push_back(items.keys()[index]);
  }
  return candidates;
}

std::span<const NeighborEdge> SimilaritySearch::find_similar_items(ItemId item, size_t count) const {
  thread_local std::vector<float> weights;  // Per token; all zero between calls.
  thread_local std::vector<float> cosines;
  thread_local std::vector<NeighborEdge> edges;
  const CsrMatrix& tokens = index_.tokens;
  const std::span<const ItemId> candidates = find_candidates(item, count + get_extra_candidate_count(index_));
  for (const ItemId candidate : candidates) __builtin_prefetch(&tokens.starts[candidate]);
  for (const ItemId candidate : candidates) {
    const std::span<const SparseEntry> row = tokens.row(candidate);
    for (size_t entry = 0; entry < row.size() + 7; entry += 8)
      __builtin_prefetch(row.data() + std::min(entry, row.size()));
  }
  cosines.assign(candidates.size(), 0);
  if (!index_.vectors.empty()) {
    std::array<float, ContentVectors::kWidth> vector;
    unpack_vector(index_.vectors.view().row(item), vector.data());
    kernels::dot_packed(index_.vectors.view(), candidates, vector.data(), cosines.data(), 1);
  }
  weights.resize(std::max(weights.size(), tokens.column_count));
  for (const auto [token, weight] : tokens.row(item)) weights[token] = weight;
  edges.clear();
  for (size_t index = 0; index < candidates.size(); ++index) {
    float similarity = std::max(cosines[index] - kMinCosine, 0.0F);
    for (const auto [token, weight] : tokens.row(candidates[index])) similarity += weights[token] * weight;
    if (similarity > 0) edges.push_back({candidates[index], pack_pair(similarity, 0)});
  }
  for (const SparseEntry entry : tokens.row(item)) weights[entry.index] = 0;
  std::ranges::sort(edges, is_more_similar);
  return std::span(edges).first(std::min(edges.size(), count));
}

}  // namespace tpgr
