#include "models/two_stage/content/content_index.h"

#include <cmath>
#include <numeric>

#include "base/archive.h"
#include "dataset/group_by_key.h"
#include "models/two_stage/content/similarity_search.h"

namespace tpgr {
namespace {

/// Dividing a row by the square root of its norm is between a cosine, which favors short texts, and a sum of
/// matches, which favors long ones.
CsrMatrix weigh_tokens(const ItemTokens& tokens, const TokenRates& rates) {
  constexpr float kMinWeight = 0.1F;
  const std::vector<float> weights = rates.compute_weights(tokens);
  CsrMatrix result;
  result.entries.reserve(tokens.rows.entries.size());
  std::vector<SparseEntry> row;
  double total_norm = 0;
  size_t row_count = 0;
  for (size_t item = 0; item < tokens.rows.row_count(); ++item) {
    row.clear();
    for (const SparseEntry entry : tokens.rows.row(item)) {
      if (weights[entry.index] >= kMinWeight) row.push_back({entry.index, weights[entry.index]});
    }
    if (row.size() > ContentIndex::kMaxTokensPerItem) {
      std::ranges::stable_sort(row, std::greater(), &SparseEntry::reward);
      row.resize(ContentIndex::kMaxTokensPerItem);
      std::ranges::sort(row, {}, &SparseEntry::index);
    }
    float square_norm = 0;
    for (const SparseEntry entry : row) square_norm += entry.reward * entry.reward;
    for (SparseEntry& entry : row) entry.reward /= std::sqrt(std::sqrt(square_norm));
    total_norm += std::sqrt(square_norm);
    row_count += static_cast<size_t>(!row.empty());
    result.add_row(row);
  }
  const auto scale = static_cast<float>(std::sqrt(row_count / (total_norm + 1e-9)));
  std::vector<std::uint32_t> columns(weights.size());  // Unused tokens get none.
  for (const SparseEntry entry : result.entries) columns[entry.index] = 1;
  for (std::uint32_t& column : columns) result.column_count += std::exchange(column, result.column_count);
  for (SparseEntry& entry : result.entries)
    entry = {columns[entry.index], std::min(scale * entry.reward, 1.0F)};
  return result;
}

}  // namespace

ContentIndex ContentIndex::fit(const Catalog& catalog, const DenseMatrix& centered_vectors,
                               std::span<const ItemPair> pairs, Random random) {
  constexpr size_t kMinPairCount = 300;
  if (pairs.size() < kMinPairCount) return make_untrained(catalog, centered_vectors, random);
  const ItemTokens item_tokens = tokenize_catalog(catalog, nullptr);
  ContentIndex index{.rates = TokenRates::fit(item_tokens, pairs)};
  index.tokens = weigh_tokens(item_tokens, index.rates);
  if (centered_vectors.rows() > 0) index.vectors = ContentVectors::fit(centered_vectors, random);
  if (!index.vectors.empty() && !index.vectors.predicts_pairs(pairs)) index.vectors = {};
  return index;
}

ContentIndex ContentIndex::make_untrained(const Catalog& catalog, const DenseMatrix& centered_vectors,
                                          Random random) {
  const ItemTokens item_tokens = tokenize_catalog(catalog, nullptr);
  ContentIndex index{.rates = TokenRates::make_uniform(item_tokens)};
  index.tokens = weigh_tokens(item_tokens, index.rates);
  if (centered_vectors.rows() > 0) index.vectors = ContentVectors::fit(centered_vectors, random);
  return index;
}

void ContentIndex::link_similar_items() {
  const SimilaritySearch search(*this, std::vector<bool>(item_count(), true));
  similar_items = NeighborGraph::from_rows(item_count(), kSimilarItemCount, [&](ItemId item, auto& edges) {
    edges.append_range(search.find_similar_items(item, kSimilarItemCount));
  });
}

ContentIndex ContentIndex::edit(const Catalog& old_catalog, const Catalog& catalog,
                                std::span<const ItemId> old_to_new_index,
                                const DenseMatrix& centered_vectors) const {
  ContentIndex index{.rates = rates,
                     .tokens = weigh_tokens(tokenize_catalog(catalog, &rates.fields), rates),
                     .vectors = {.projection = vectors.projection}};
  if (!vectors.empty()) index.vectors.project(centered_vectors);
  const std::vector<std::uint64_t> old_hashes = hash_item_fields(old_catalog, rates.fields);
  const std::vector<std::uint64_t> hashes = hash_item_fields(catalog, rates.fields);
  std::vector<bool> is_changed(catalog.size(), true);
  std::vector<ItemId> kept_indices(item_count(), kNone);
  for (ItemId old_item = 0; old_item < item_count(); ++old_item) {
    const ItemId item = old_to_new_index[old_item];
    if (item == kNone || hashes[item] != old_hashes[old_item]) continue;
    if (!vectors.empty() && !std::ranges::equal(vectors.view().row(old_item), index.vectors.view().row(item)))
      continue;
    is_changed[kept_indices[old_item] = item] = false;
  }
  const NeighborGraph kept = similar_items.remap_rows(kept_indices, catalog.size(), {});

  // Similarity is symmetric, so the search for a changed item also finds the items that should link to it.
  constexpr size_t kSearchedCount = 2 * kSimilarItemCount;
  const SimilaritySearch search(index, std::vector<bool>(catalog.size(), true));
  const NeighborGraph found =
      NeighborGraph::from_rows(catalog.size(), kSearchedCount, [&](ItemId item, auto& edges) {
        if (is_changed[item]) edges.append_range(search.find_similar_items(item, kSearchedCount));
      });
  const auto visit_reversed = [&](size_t, auto emit) {
    for (ItemId item = 0; item < catalog.size(); ++item) {
      for (const NeighborEdge edge : found.get_edges(item))
        emit(edge.target, NeighborEdge{item, edge.weights});
    }
  };
  const auto reversed = group_by_key<NeighborEdge>(catalog.size(), 1, visit_reversed, [](size_t) {});
  index.similar_items =
      NeighborGraph::from_rows(catalog.size(), kSimilarItemCount, [&](ItemId item, auto& edges) {
        const size_t first = edges.size();
        edges.append_range((is_changed[item] ? found : kept).get_edges(item));
        if (!is_changed[item])
          edges.append_range(reversed.values.slice(reversed.starts[item],
                                                   reversed.starts[item + 1] - reversed.starts[item]));
        std::ranges::sort(edges.begin() + first, edges.end(), is_more_similar);
        edges.resize(std::min(edges.size(), first + kSimilarItemCount));
      });
  return index;
}

std::vector<std::string> ContentIndex::list_fields() const {
  std::vector<std::string> names;
  names.reserve(rates.fields.size() + 1);
  for (size_t field = 0; field < rates.fields.size(); ++field) names.emplace_back(rates.fields[field]);
  if (!vectors.empty()) names.emplace_back("vectors");
  return names;
}

bool ContentIndex::is_valid() const {
  // Each request has a table with one element per token.
  return similar_items.rows() == item_count() && (vectors.empty() || vectors.view().rows == item_count()) &&
         tokens.column_count <= tokens.entries.size() &&
         are_valid_row_offsets(tokens.starts, tokens.entries.size(), kMaxTokensPerItem);
}

}  // namespace tpgr
