#include "models/two_stage/content/item_tokens.h"

#include "base/archive.h"
#include "base/index_map.h"
#include "dataset/cells.h"
#include "dataset/group_by_key.h"
#include "dataset/unicode.h"
#include "io/tables/times.h"

namespace tpgr {
namespace {

/// A number gets a token for its quantile at each of these resolutions, so closer numbers share more tokens.
constexpr std::array<size_t, 2> kQuantileCounts{4, 15};

/// The distinct values of a field, or one title per item.
struct FieldValues {
  std::string_view name;
  const TextList& texts;
  const Attribute* attribute = nullptr;

  /// The result may refer to `value`.
  std::span<const ItemId> get_items(const ItemId& value) const {
    return attribute == nullptr ? std::span(&value, 1) : attribute->get_items(value);
  }
  size_t count_items(ItemId value) const { return get_items(value).size(); }
  std::vector<std::string_view> sample_texts() const {
    std::vector<std::string_view> sample;
    for (size_t value = 0; value < texts.size(); value += texts.size() / 200 + 1)
      sample.push_back(texts[value]);
    return sample;
  }
};

/// Returns the number in "$5", "EUR 5" or "5 kg", and any other text unchanged. `text` must have a digit.
std::string_view strip_unit(std::string_view text) {
  constexpr size_t kMaxUnitBytes = 10;
  const size_t begin = text.find_first_of("-.0123456789");
  const size_t end = text.find_last_of("0123456789") + 1;
  // A letter directly before the digits makes a code, such as "SKU5".
  const bool is_code = begin > 0 && std::isalpha(static_cast<unsigned char>(text[begin - 1])) != 0;
  return is_code || text.size() - (end - begin) > kMaxUnitBytes ? text : text.substr(begin, end - begin);
}

/// Returns each value's rank among the items as a fraction, or -1 if it is not a number or a date. The result
/// is empty unless most values are.
std::vector<float> compute_value_quantiles(const FieldValues& field) {
  if (field.attribute == nullptr) return {};
  const std::vector<std::string_view> sample = field.sample_texts();
  const DecimalSeparator decimal = detect_decimal_separator(sample) == DecimalSeparator::kComma
                                       ? DecimalSeparator::kComma
                                       : DecimalSeparator::kPoint;
  const auto parse = [&](std::string_view text) -> std::optional<double> {
    if (!has_digit(text)) return {};
    const std::optional<double> number = parse_localized_number(strip_unit(text), decimal);
    return number ? number : try_parse_time(text, "");
  };
  const size_t number_count =
      std::ranges::count_if(sample, [&](auto text) { return parse(text).has_value(); });
  if (sample.size() <= kQuantileCounts.front() || 2 * number_count <= sample.size()) return {};
  std::vector<std::pair<double, size_t>> numbers;
  size_t total = 0;
  for (size_t value = 0; value < field.texts.size(); ++value) {
    if (const std::optional<double> number = parse(field.texts[value])) {
      numbers.emplace_back(*number, value);
      total += field.count_items(value);
    }
  }
  std::ranges::sort(numbers);
  std::vector<float> quantiles(field.texts.size(), -1);
  for (size_t rank = 0; const auto& [number, value] : numbers) {
    quantiles[value] = (rank + field.count_items(value) / 2.0F) / (total + 1);
    rank += field.count_items(value);
  }
  return quantiles;
}

/// Whether the values are prose rather than categories or codes such as URLs. It ignores how many items share
/// a value, because adding items must not change a field's kind.
bool is_text_field(const FieldValues& field) {
  return field.attribute == nullptr || is_majority(field.sample_texts(), [](std::string_view text) {
           return std::ranges::count(text, ' ') >= 2 || has_unspaced_script(text);
         });
}

class Tokenizer {
 public:
  void add_field(const FieldValues& field) {
    constexpr size_t kValuesPerBlock = 4096;
    const std::uint32_t field_index = result_.fields.intern(field.name);
    const std::vector<float> quantiles = compute_value_quantiles(field);
    const bool is_text = quantiles.empty() && is_text_field(field);
    const std::uint64_t seed = hash_bytes(field.name);
    std::vector<std::vector<Occurrence>> blocks(ceil_div(field.texts.size(), kValuesPerBlock));
    parallel_blocks(field.texts.size(), kValuesPerBlock, [&](size_t begin, size_t end) {
      for (ItemId value = begin; value < end; ++value) {
        const auto add_token = [&](std::uint64_t hash) {
          // IndexMap reserves the key kNone.
          const auto key = static_cast<std::uint32_t>(hash >> 33);
          for (const ItemId item : field.get_items(value))
            blocks[begin / kValuesPerBlock].push_back({item, key});
        };
        const std::string_view text = field.texts[value];
        if (is_null_literal(text)) continue;
        if (is_text) {
          visit_words(text, kMaxWordsPerText,
                      [&](std::string_view word) { add_token(hash_bytes(word, seed)); });
          // The first word often names the brand or the series, so it has a second token.
          visit_words(text, 1, [&](std::string_view word) { add_token(hash_bytes(word, seed + 1)); });
        }
        if (field.count_items(value) > 1) add_token(hash_bytes(fold_case(text), seed + 2));
        if (quantiles.empty() || quantiles[value] < 0) continue;
        for (const size_t count : kQuantileCounts)
          add_token(Random(seed).fork({count, static_cast<size_t>(quantiles[value] * count)}).next());
      }
    });
    for (std::vector<Occurrence>& block : blocks) {
      for (Occurrence& occurrence : block) {
        const std::uint32_t hash = std::exchange(occurrence.token, hashes_.insert(occurrence.token));
        if (occurrence.token == result_.tokens.size()) result_.tokens.push_back({hash, field_index});
      }
      blocks_.push_back(std::move(block));
    }
  }

  ItemTokens finish(size_t item_count) && {
    auto [starts, entries] = group_by_key<SparseEntry>(
        item_count, blocks_.size(),
        [&](size_t block, auto emit) {
          for (const auto [item, token] : blocks_[block]) emit(item, SparseEntry{token, 1});
        },
        [&](size_t block) { blocks_[block] = {}; });
    CsrMatrix rows{std::move(starts), std::move(entries), result_.tokens.size()};
    std::vector<ItemId> latest_items(rows.column_count, kNone);
    for (ItemId item = 0; item < item_count; ++item) {
      for (const SparseEntry entry : rows.row(item))
        result_.tokens[entry.index].item_count += std::exchange(latest_items[entry.index], item) != item;
    }
    const std::vector<std::uint32_t> new_indices = sort_tokens();
    result_.rows.column_count = result_.tokens.size();
    result_.rows.entries.reserve(rows.entries.size());
    for (ItemId item = 0; item < item_count; ++item) {
      const std::span<SparseEntry> row = rows.row(item);
      for (SparseEntry& entry : row) entry.index = new_indices[entry.index];
      std::ranges::sort(row, {}, &SparseEntry::index);
      const auto end = std::ranges::unique(row, {}, &SparseEntry::index).begin();
      result_.rows.add_row({row.begin(), std::ranges::find(row.begin(), end, kNone, &SparseEntry::index)});
    }
    return std::move(result_);
  }

 private:
  struct Occurrence {
    ItemId item;
    std::uint32_t token;  // First the hash, then the index.
  };

  /// Returns each token's new index, or kNone. Frequent tokens then share cache lines in any table by token.
  std::vector<std::uint32_t> sort_tokens() {
    std::vector<ItemTokens::Token>& tokens = result_.tokens;
    std::vector<std::uint32_t> new_indices(tokens.size(), kNone);
    std::erase_if(tokens, [](ItemTokens::Token token) { return token.item_count < 2; });
    std::ranges::sort(tokens, std::greater(),
                      [](auto token) { return std::pair(token.item_count, token.hash); });
    for (size_t index = 0; index < tokens.size(); ++index)
      new_indices[hashes_.find(tokens[index].hash)] = index;
    return new_indices;
  }

  ItemTokens result_;
  IndexMap hashes_;
  std::vector<std::vector<Occurrence>> blocks_;
};

std::vector<FieldValues> list_field_values(const Catalog& catalog, const IdTable* names) {
  std::vector<FieldValues> fields;
  const auto add_field = [&](const FieldValues& field) {
    if (field.texts.has_text() && (names == nullptr || names->find(field.name) != kNone))
      fields.push_back(field);
  };
  add_field({kTitleField, catalog.titles});
  for (size_t key = 0; key < catalog.attributes.keys().size(); ++key) {
    const Attribute& attribute = catalog.attributes.get_attribute(key);
    add_field({catalog.attributes.keys()[key], attribute.values().texts(), &attribute});
  }
  return fields;
}

}  // namespace

ItemTokens tokenize_catalog(const Catalog& catalog, const IdTable* fields) {
  Tokenizer tokenizer;
  for (const FieldValues& field : list_field_values(catalog, fields)) tokenizer.add_field(field);
  return std::move(tokenizer).finish(catalog.size());
}

std::vector<std::uint64_t> hash_item_fields(const Catalog& catalog, const IdTable& fields) {
  std::vector<std::uint64_t> hashes(catalog.size());
  for (const FieldValues& field : list_field_values(catalog, &fields)) {
    const std::uint64_t seed = hash_bytes(field.name);
    for (ItemId value = 0; value < field.texts.size(); ++value) {
      const std::uint64_t hash = field.texts[value].empty() ? 0 : hash_bytes(field.texts[value], seed);
      for (const ItemId item : field.get_items(value)) hashes[item] += hash;
    }
  }
  return hashes;
}

}  // namespace tpgr
