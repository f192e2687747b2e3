#include "io/formats/json_object.h"

#include <fmt/core.h>
#include <simdjson.h>

#include <algorithm>

#include "dataset/cells.h"
#include "dataset/limits.h"

namespace tpgr {
namespace {

namespace ondemand = simdjson::ondemand;

/// Validates `value`, and appends its scalars to `tokens` unless that is null. Skips scalars inside objects.
JsonObject::Kind collect_tokens(ondemand::value value, size_t depth, std::vector<std::string_view>* tokens) {
  const std::string_view token = value.raw_json_token();
  const char first = token.empty() ? ',' : token[0];
  if (first != '[' && first != '{') {
    if (first == ',' || first == ':' || first == ']' || first == '}')
      throw simdjson::simdjson_error(simdjson::TAPE_ERROR);
    if (tokens != nullptr) tokens->push_back(token.substr(0, token.find_last_not_of(" \t\r\n") + 1));
    return JsonObject::Kind::kScalar;
  }
  if (depth == kMaxJsonNesting)
    throw InputError(fmt::format("JSON is nested more than {} deep", kMaxJsonNesting));
  if (first == '[') {
    for (ondemand::value element : value.get_array()) collect_tokens(element, depth + 1, tokens);
    return JsonObject::Kind::kList;
  }
  for (ondemand::field field : value.get_object()) collect_tokens(field.value(), depth + 1, nullptr);
  return JsonObject::Kind::kObject;
}

/// The scalars at one path of nested keys.
struct NestedField {
  std::string path;
  bool is_list;
  std::vector<std::string_view> tokens;
};

/// Appends the scalars in `value`, except in nested lists. `element` is its index in a list, or kNone.
void flatten(ondemand::value value, const std::string& path, size_t element, size_t depth,
             std::vector<NestedField>& fields) {
  const std::string_view token = value.raw_json_token();
  if (token.starts_with('{') && depth < kMaxJsonNesting) {
    for (ondemand::field field : value.get_object()) {
      const std::string nested_path = fmt::format("{}.{}", path, std::string_view(field.unescaped_key()));
      flatten(field.value(), nested_path, element, depth + 1, fields);
    }
  } else if (token.starts_with('[') && element == kNone) {
    const size_t first_field = fields.size();
    size_t length = 0;
    for (ondemand::value child : value.get_array()) flatten(child, path, length++, depth + 1, fields);
    for (size_t index = first_field; index < fields.size(); ++index) fields[index].tokens.resize(length);
  } else if (token.starts_with('[') || token.starts_with('{')) {
    collect_tokens(value, depth, nullptr);
  } else {
    auto field = std::ranges::find(fields, path, &NestedField::path);
    if (field == fields.end()) {
      if (fields.size() == kMaxNestedKeys)
        throw FatalCellError(fmt::format(
            "more than {} nested keys; give one object for each interaction, with its ids as values",
            kMaxNestedKeys));
      field = fields.insert(field, {path, element != kNone});
    }
    field->tokens.resize(element == kNone ? 0 : element);  // An earlier element may lack the key.
    collect_tokens(value, depth, &field->tokens);
  }
}

}  // namespace

void JsonObject::parse(std::string_view text, bool flattens) {
  nested_keys_.clear();
  fields_.clear();
  tokens_.clear();
  if (text.size() > kMaxRowBytes)
    throw InputError(fmt::format("the row is longer than {} bytes", kMaxRowBytes));
  thread_local ondemand::parser parser;
  thread_local std::string padded;  // simdjson reads up to SIMDJSON_PADDING bytes past the end.
  padded.assign(text).append(simdjson::SIMDJSON_PADDING, ' ');
  try {
    ondemand::document document = parser.iterate(padded.data(), text.size(), padded.size());
    for (ondemand::field field : document.get_object()) {
      const std::string_view key = field.unescaped_key();
      ondemand::value value = field.value();
      if (!flattens || value.raw_json_token().find_first_of("[{") != 0) {
        const size_t first = tokens_.size();
        const Kind kind = collect_tokens(value, 1, &tokens_);
        fields_.push_back({key, kind, first, tokens_.size() - first});
        continue;
      }
      std::vector<NestedField> nested;
      flatten(value, std::string(key), kNone, 1, nested);
      for (auto& [path, is_list, tokens] : nested) {
        fields_.push_back({nested_keys_.emplace_front(std::move(path)), is_list ? Kind::kList : Kind::kScalar,
                           tokens_.size(), tokens.size()});
        tokens_.append_range(tokens);
      }
    }
    if (document.current_location().error() == simdjson::SUCCESS)
      throw InputError("more follows the JSON object on its line");
  } catch (const simdjson::simdjson_error&) {
    throw InputError(fmt::format("{} is not a well-formed JSON object", quote_excerpt(text)));
  }
  for (std::string_view& token : tokens_)
    token = token.empty() ? "null" : text.substr(token.data() - padded.data(), token.size());
}

std::string_view decode_json_token(std::string_view token, std::forward_list<std::string>& storage) {
  if (!token.starts_with('"')) {
    if (token == "null" || token == "NaN") return "";  // Python writes NaN.
    if (token == "true" || token == "false" || parse_number(token)) return token;
    throw InputError(fmt::format("{} is not a JSON value", quote_excerpt(token)));
  }
  if (!token.contains('\\')) return token.substr(1, token.size() - 2);
  thread_local simdjson::dom::parser parser;
  std::string_view text;
  if (parser.parse(token.data(), token.size()).get(text) != simdjson::SUCCESS || text.contains('\0'))
    throw InputError(
        fmt::format("the text {} has an escape that is no character", quote_excerpt(token.substr(1))));
  return storage.emplace_front(text);
}

}  // namespace tpgr
