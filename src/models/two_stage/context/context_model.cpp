#include "models/two_stage/context/context_model.h"

#include <algorithm>

#include "base/scratch.h"
#include "kernels/kernels.h"

namespace tpgr {
namespace {

struct ContextScratch {
  IndexMap retrieved_slots;
};

}  // namespace

float compute_popularity_score(const ItemStatistics& statistics) {
  // The interaction rate orders the items that most users dislike, which a minority may still like.
  return std::log(std::max(statistics.mean_reward, 0.0F) +
                  0.1F * std::max(statistics.interaction_rate, 0.0F) + 1e-7F);
}

bool ContextKey::is_valid() const {
  const size_t value_count = values.size();
  const auto has_sorted_shares = [&](size_t value) {
    return std::ranges::is_sorted(shares.row(value), {}, &SparseEntry::index);
  };
  return vectors.cols() == kContextDimensions && vectors.rows() == value_count &&
         smoothing.size() == value_count && shares.row_count() == value_count &&
         candidates.row_count() == value_count &&
         weights.size() == (is_used() ? kHistoryBucketStarts.size() : 0) &&
         all_satisfy(smoothing, [](float value) { return value > 0; }) &&
         all_satisfy(shares.entries, [](SparseEntry entry) { return entry.reward >= 0; }) &&
         all_indices_satisfy(value_count, has_sorted_shares);
}

EncodedContext ContextModel::encode_context(const Context& context) const {
  EncodedContext encoded;
  for (size_t key = 0; key < keys.size(); ++key) {
    const auto entry = keys[key].is_used() ? context.find(keys[key].name) : context.end();
    if (entry == context.end()) continue;
    if (const std::uint32_t value = keys[key].values.find_value(entry->second); value != kNone)
      encoded.push_back(key * ValueEncoder::kMaxValueCount + value);
  }
  return encoded;
}

float ContextModel::compute_lift(const ContextKey& key, size_t value, std::uint32_t context_row) const {
  const std::span<const SparseEntry> shares = key.shares.row(value);
  const auto found = std::ranges::lower_bound(shares, context_row, {}, &SparseEntry::index);
  const float share = found != shares.end() && found->index == context_row ? found->reward : 0;
  const float prior =
      compute_prior_ratio(kernels::dot(key.vectors.row(value), item_vectors.row(context_row).data()));
  const float smoothing = key.smoothing[value];
  return std::log((share + smoothing * prior) / (item_shares[context_row] + smoothing));
}

float ContextModel::compute_item_lift(std::uint32_t element, ItemId item) const {
  if (item_rows[item] == kNone) return 0;
  return compute_lift(keys[element / ValueEncoder::kMaxValueCount], element % ValueEncoder::kMaxValueCount,
                      item_rows[item]);
}

void ContextModel::add_candidates(const EncodedContext& context, const Eligibility& eligible, size_t k,
                                  std::vector<ScoredSlot>& candidates) const {
  constexpr size_t kMinCount = 16;
  constexpr size_t kMaxValuesWithFullCount = 4;
  const size_t count_per_value =
      ceil_div(std::max(k, kMinCount) * std::min(context.size(), kMaxValuesWithFullCount), context.size());
  IndexMap& retrieved = get_thread_scratch<ContextScratch>().retrieved_slots;
  retrieved.clear();
  for (const ScoredSlot leaf : candidates) retrieved.insert(leaf.slot);
  for (const std::uint32_t element : context) {
    size_t eligible_count = 0;
    for (const SparseEntry entry : keys[element / ValueEncoder::kMaxValueCount].candidates.row(
             element % ValueEncoder::kMaxValueCount)) {
      const SlotId slot = eligible.tree().item_slot(entry.index);
      if (!eligible.is_slot_eligible(slot)) continue;
      if (retrieved.insert(slot) == candidates.size()) candidates.push_back({slot, 0});
      if (++eligible_count == count_per_value) break;
    }
  }
}

float ContextModel::adjust_scores(const EncodedContext& context, size_t history_bucket,
                                  const ItemIndex& index, std::span<const ScoredSlot> candidates,
                                  std::span<float> scores) const {
  for (size_t candidate = 0; candidate < candidates.size(); ++candidate) {
    const SlotId slot = candidates[candidate].slot;
    float& score = scores[candidate];
    if (history_bucket == 0) {
      score = first_ranker_weight * score +
              first_popularity_weight *
                  compute_popularity_score(index.factors.statistics[index.get_leaf_row(slot)]);
    }
    for (const std::uint32_t element : context) {
      if (const float weight = keys[element / ValueEncoder::kMaxValueCount].weights[history_bucket];
          weight != 0)
        score += weight * compute_item_lift(element, index.tree.child(slot));
    }
  }
  return history_bucket == 0 ? first_ranker_weight : 1;
}

ContextModel ContextModel::remap_items(std::span<const ItemId> old_to_new_index, size_t item_count) const {
  ContextModel result = *this;
  if (item_rows.empty()) return result;
  result.item_rows = Array<std::uint32_t>(item_count, kNone);
  for (ItemId item = 0; item < item_rows.size(); ++item) {
    if (old_to_new_index[item] != kNone) result.item_rows[old_to_new_index[item]] = item_rows[item];
  }
  for (ContextKey& key : result.keys) {
    if (key.is_used()) key.candidates = key.candidates.remap_columns(old_to_new_index, item_count);
  }
  return result;
}

bool ContextModel::is_valid() const {
  const size_t row_count = item_shares.size();
  return item_vectors.cols() == kContextDimensions && item_vectors.rows() == row_count &&
         all_satisfy(item_shares, [](float share) { return share > 0; }) &&
         all_satisfy(item_rows, [&](std::uint32_t row) { return row == kNone || row < row_count; });
}

bool ContextModel::matches_catalog(size_t item_count) const {
  return (item_rows.empty() || item_rows.size() == item_count) &&
         std::ranges::all_of(keys, [&](const ContextKey& key) {
           return !key.is_used() ||
                  (item_rows.size() == item_count && key.candidates.column_count == item_count);
         });
}

}  // namespace tpgr
