// Turns titles and attributes into tokens: words, whole values and ranges of numbers.
#pragma once

#include <vector>

#include "dataset/catalog.h"
#include "dataset/csr_matrix.h"

namespace tpgr {

/// The field of the titles. An attribute's field is its key.
inline constexpr std::string_view kTitleField = "title";
/// A longer text is cut.
inline constexpr size_t kMaxWordsPerText = 100;

/// Only tokens that at least two items have, because no other token can relate two items.
struct ItemTokens {
  struct Token {
    std::uint32_t hash;   ///< Of the field and the text, so it identifies the token in any catalog.
    std::uint32_t field;  ///< An index into `fields`.
    std::uint32_t item_count = 0;
  };

  IdTable fields;
  std::vector<Token> tokens;  ///< Most frequent first.
  CsrMatrix rows;             ///< Items x tokens, with each row sorted and no weights.
};

/// Reads only `fields`, unless that is null.
ItemTokens tokenize_catalog(const Catalog& catalog, const IdTable* fields);
/// Returns a hash per item of its values of `fields`.
std::vector<std::uint64_t> hash_item_fields(const Catalog& catalog, const IdTable& fields);

}  // namespace tpgr
