// How a request's context shifts the ranker's scores. For a value v and an item i, the lift is
//
//   log((share(v, i) + smoothing(v) * prior(v, i)) / (share(i) + smoothing(v)))
//
// where a share is the item's fraction of the positives, of that value or of all. This is the posterior mean
// of a gamma-Poisson model of the ratio of the two shares. Its prior comes from the dot product of a value
// vector and an item vector, so an item with few positives follows similar items.
//
// The lifts are added to the ranker's output instead of being its features, so the rankers serve requests
// without a context unchanged. The model has its own item vectors, so it survives a rebuild of the index.
#pragma once

#include <array>
#include <cmath>

#include "base/dense_matrix.h"
#include "dataset/limits.h"
#include "models/two_stage/context/value_encoder.h"
#include "models/two_stage/retrieval/item_index.h"

namespace tpgr {

inline constexpr size_t kContextDimensions = 16;
/// Each key has a weight per history bucket. Bucket 0 is for a session without events, and each other one
/// starts at this number of interactions.
inline constexpr std::array<size_t, 5> kHistoryBucketStarts{0, 0, 3, 10, 30};

/// Returns the prior mean of the ratio of shares, given the dot product of the two vectors.
inline float compute_prior_ratio(float dot_product) {
  return dot_product > 0 ? 1 + dot_product : std::exp(std::max(dot_product, -10.0F));
}

/// Returns the logarithm of the item's non-personalized score. It follows updates and online learning.
float compute_popularity_score(const ItemStatistics& statistics);

/// A key that the model ignores has only its name.
struct ContextKey {
  std::string name;
  ValueEncoder values;
  DenseMatrix vectors{0, kContextDimensions};  ///< One row per value.
  Array<float> smoothing;                      ///< Per value.
  CsrMatrix shares;                            ///< Values x context rows, each row sorted by index.
  CsrMatrix candidates;                        ///< Values x items, best first.
  Array<float> weights;                        ///< Per history bucket.

  bool is_used() const { return values.size() > 0; }

  static void serialize(auto& self, auto& archive) {
    archive("name", self.name);
    if (!archive.has_optional_section("weights", self.is_used())) return;
    archive("values", self.values);
    archive("vectors", self.vectors);
    archive("smoothing", self.smoothing);
    archive("shares", self.shares);
    archive("candidates", self.candidates);
    archive("weights", self.weights);
  }
  bool is_valid() const;
};

struct ContextModel {
  std::vector<ContextKey> keys;
  /// Per item, its context row, or kNone for a lift of 0. Empty if no key is used.
  Array<std::uint32_t> item_rows;
  Array<float> item_shares;                         ///< Per context row.
  DenseMatrix item_vectors{0, kContextDimensions};  ///< Per context row. Whitened under `item_shares`.
  /// In history bucket 0, the lifts are added to this blend of the ranker's score and the popularity score.
  float first_ranker_weight = 1;
  float first_popularity_weight = 0;

  /// Skips unknown keys. An element is key index * kMaxValueCount + value index.
  EncodedContext encode_context(const Context& context) const;
  float compute_lift(const ContextKey& key, size_t value, std::uint32_t context_row) const;
  /// Returns the lift for one element of an EncodedContext.
  float compute_item_lift(std::uint32_t element, ItemId item) const;
  /// Appends the best eligible items of each value that `candidates` lacks, for a list of k items.
  void add_candidates(const EncodedContext& context, const Eligibility& eligible, size_t k,
                      std::vector<ScoredSlot>& candidates) const;
  /// `scores` holds the ranker's output for each of `candidates`. Returns its weight in the result.
  float adjust_scores(const EncodedContext& context, size_t history_bucket, const ItemIndex& index,
                      std::span<const ScoredSlot> candidates, std::span<float> scores) const;
  /// Item i becomes old_to_new_index[i], or is removed if that is kNone.
  ContextModel remap_items(std::span<const ItemId> old_to_new_index, size_t item_count) const;

  template <class Archive>
  static void serialize(auto& self, Archive& archive) {
    size_t key_count = self.keys.size();
    archive("key_count", key_count);
    if constexpr (std::is_same_v<Archive, ArchiveReader>) {
      archive.require(key_count <= 2 * kMaxContextKeys, "context.key_count");
      self.keys.resize(key_count);
    }
    for (size_t key = 0; key < key_count; ++key) archive("key" + std::to_string(key), self.keys[key]);
    archive("item_rows", self.item_rows);
    archive("item_shares", self.item_shares);
    archive("item_vectors", self.item_vectors);
    archive("first_ranker_weight", self.first_ranker_weight);
    archive("first_popularity_weight", self.first_popularity_weight);
  }
  bool is_valid() const;
  bool matches_catalog(size_t item_count) const;
};

}  // namespace tpgr
