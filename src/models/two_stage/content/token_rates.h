// How much each token says about a user's taste. A token's carry-over rate is the probability, beyond chance,
// that a user who likes an item with the token next likes another with it. A brand has a high rate, and the
// word "new" almost none.
#pragma once

#include "base/random.h"
#include "models/two_stage/content/item_tokens.h"

namespace tpgr {

/// Two different items that one user liked, adjacent in time if the log has an order.
struct ItemPair {
  ItemId first;
  ItemId second;
};

/// Returns a bounded sample of the pairs of `users`.
std::vector<ItemPair> sample_item_pairs(const CsrMatrix& interactions, std::span<const UserId> users,
                                        bool is_ordered, Random random);

struct TokenRates {
  /// Tokens are grouped by their item count: up to 3, 15, 63, 255, and more.
  static constexpr size_t kGroupCount = 5;

  IdTable fields;            ///< Those in use.
  Array<float> group_rates;  ///< fields x kGroupCount, for the tokens that `hashes` lacks.
  Array<std::uint32_t> hashes;
  Array<float> rates;  ///< Per element of `hashes`.

  /// Keeps only the fields whose tokens carry over significantly.
  static TokenRates fit(const ItemTokens& tokens, std::span<const ItemPair> pairs);
  /// Keeps every field that has tokens, with one rate for all tokens.
  static TokenRates make_uniform(const ItemTokens& tokens);

  /// Returns each token's weight, log(1 + rate / frequency): the log-likelihood ratio of a match. It is 0 for
  /// a field that is not in use.
  std::vector<float> compute_weights(const ItemTokens& tokens) const;

  static void serialize(auto& self, auto& archive) {
    archive("fields", self.fields);
    archive("group_rates", self.group_rates);
    archive("hashes", self.hashes);
    archive("rates", self.rates);
  }
  bool is_valid() const;
};

}  // namespace tpgr
