#include "models/two_stage/content/token_rates.h"

#include <bit>
#include <cmath>

#include "base/array_checks.h"
#include "base/index_map.h"

namespace tpgr {
namespace {

constexpr size_t kMaxItemPairCount = 2'000'000;
constexpr float kUniformRate = 0.2F;

size_t get_token_group(ItemTokens::Token token) {
  return std::min<size_t>((std::bit_width(token.item_count) - 1) / 2, TokenRates::kGroupCount - 1);
}

/// Over the pairs whose first item has a token.
struct MatchCounts {
  double trial_count = 0;
  double match_count = 0;
  double expected_count = 0;  ///< Of matches, if the second item were independent of the first.

  void operator+=(const MatchCounts& other) {
    trial_count += other.trial_count;
    match_count += other.match_count;
    expected_count += other.expected_count;
  }
  double get_excess() const { return match_count - expected_count; }
  float estimate_rate(double prior_rate) const {
    constexpr double kPriorCount = 30;
    return std::max((get_excess() + kPriorCount * prior_rate) / (trial_count + kPriorCount), 0.0);
  }
  /// Pairs of one user or one popular item are correlated, so the excess must also be large.
  bool is_significant() const {
    return get_excess() > std::max(5 * std::sqrt(expected_count + 1), 0.03 * expected_count);
  }
};

std::vector<MatchCounts> count_matches(const CsrMatrix& rows, std::span<const ItemPair> pairs) {
  std::vector<MatchCounts> counts(rows.column_count);
  std::vector<size_t> latest_pairs(rows.column_count, SIZE_MAX);
  for (size_t pair = 0; pair < pairs.size(); ++pair) {
    for (const SparseEntry entry : rows.row(pairs[pair].first)) {
      ++counts[entry.index].trial_count;
      latest_pairs[entry.index] = pair;
    }
    for (const SparseEntry entry : rows.row(pairs[pair].second)) {
      ++counts[entry.index].expected_count;
      counts[entry.index].match_count += static_cast<double>(latest_pairs[entry.index] == pair);
    }
  }
  for (MatchCounts& token : counts)
    token.expected_count *= token.trial_count / std::max<size_t>(pairs.size(), 1);
  return counts;
}

}  // namespace

std::vector<ItemPair> sample_item_pairs(const CsrMatrix& interactions, std::span<const UserId> users,
                                        bool is_ordered, Random random) {
  constexpr size_t kMaxPairsPerUser = 200;
  std::vector<ItemPair> pairs;
  std::vector<ItemId> items;
  // The users are in random order, so the first ones are a sample.
  for (const UserId user : users) {
    if (pairs.size() >= kMaxItemPairCount) break;
    items.clear();
    for (const auto [item, reward] : interactions.row(user)) {
      if (reward > 0) items.push_back(item);
    }
    if (!is_ordered) random.shuffle(items);
    for (size_t index = items.size() - std::min(items.size(), kMaxPairsPerUser); index + 1 < items.size();
         ++index)
      pairs.push_back({items[index], items[index + 1]});
  }
  return pairs;
}

TokenRates TokenRates::fit(const ItemTokens& tokens, std::span<const ItemPair> pairs) {
  const std::vector<MatchCounts> counts = count_matches(tokens.rows, pairs);
  std::vector<std::array<MatchCounts, kGroupCount>> groups(tokens.fields.size());
  for (size_t index = 0; const ItemTokens::Token token : tokens.tokens)
    groups[token.field][get_token_group(token)] += counts[index++];

  TokenRates result;
  std::vector<std::uint32_t> new_fields(groups.size(), kNone);
  for (size_t field = 0; field < groups.size(); ++field) {
    if (std::ranges::none_of(groups[field], &MatchCounts::is_significant)) continue;
    new_fields[field] = result.fields.intern(tokens.fields[field]);
    MatchCounts total;
    for (const MatchCounts& group : groups[field]) total += group;
    for (const MatchCounts& group : groups[field])
      result.group_rates.push_back(group.estimate_rate(total.estimate_rate(0)));
  }
  for (size_t index = 0; index < counts.size(); ++index) {
    const ItemTokens::Token token = tokens.tokens[index];
    if (new_fields[token.field] == kNone || counts[index].trial_count == 0) continue;
    const float group_rate =
        result.group_rates[new_fields[token.field] * kGroupCount + get_token_group(token)];
    result.hashes.push_back(token.hash);
    // A rare token without a match so far still says something about a new item.
    result.rates.push_back(std::max(counts[index].estimate_rate(group_rate), group_rate / 20));
  }
  return result;
}

TokenRates TokenRates::make_uniform(const ItemTokens& tokens) {
  std::vector<bool> has_tokens(tokens.fields.size());
  for (const ItemTokens::Token token : tokens.tokens) has_tokens[token.field] = true;
  TokenRates result;
  for (size_t field = 0; field < has_tokens.size(); ++field) {
    if (has_tokens[field]) result.fields.intern(tokens.fields[field]);
  }
  result.group_rates = Array<float>(result.fields.size() * kGroupCount, kUniformRate);
  return result;
}

std::vector<float> TokenRates::compute_weights(const ItemTokens& tokens) const {
  IndexMap indices;
  for (const std::uint32_t hash : hashes) indices.insert(hash);
  std::vector<std::uint32_t> own_fields(tokens.fields.size());
  for (size_t field = 0; field < own_fields.size(); ++field)
    own_fields[field] = fields.find(tokens.fields[field]);
  std::vector<float> weights(tokens.tokens.size());
  for (size_t index = 0; index < weights.size(); ++index) {
    const ItemTokens::Token token = tokens.tokens[index];
    if (own_fields[token.field] == kNone) continue;
    const std::uint32_t own_index = indices.find(token.hash);
    const float rate = own_index != kNone
                           ? rates[own_index]
                           : group_rates[own_fields[token.field] * kGroupCount + get_token_group(token)];
    weights[index] = std::log1p(rate * (tokens.rows.row_count() - token.item_count) / token.item_count);
  }
  return weights;
}

bool TokenRates::is_valid() const {
  const auto is_rate = [](float rate) { return rate >= 0 && rate <= 1; };
  return group_rates.size() == fields.size() * kGroupCount && rates.size() == hashes.size() &&
         all_satisfy(group_rates, is_rate) && all_satisfy(rates, is_rate) &&
         all_satisfy(hashes, [](std::uint32_t hash) { return hash != kNone; });
}

}  // namespace tpgr
