#include "http/request_parser.h"

#include <fmt/format.h>
#include <simdjson.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "base/percent_encoding.h"
#include "http/limits.h"
#include "io/tables/times.h"
#include "tpgr/error.h"

namespace tpgr::server {
namespace {

using Json = simdjson::dom::element;

[[noreturn]] void throw_invalid_field(std::string_view name, std::string_view expected) {
  throw InputError(fmt::format("{} must be {}", name, expected));
}

template <class T>
T read_as(Json json, std::string_view name, std::string_view expected) {
  T value{};
  if (json.get(value) != simdjson::SUCCESS) throw_invalid_field(name, expected);
  return value;
}

/// Returns an object's field values in the order of `names`. The first `required_count` are mandatory.
template <std::size_t N>
std::array<std::optional<Json>, N> read_fields(Json json, std::string_view object_name,
                                               const std::string_view (&names)[N],
                                               std::size_t required_count) {
  std::array<std::optional<Json>, N> values;
  for (const auto [key, value] : read_as<simdjson::dom::object>(json, object_name, "a JSON object")) {
    const std::size_t index = std::ranges::find(names, key) - names;
    if (index == N) {
      throw InputError(fmt::format("{} has the unknown field \"{}\"; its fields are {}", object_name,
                                   key.substr(0, 80), fmt::join(names, ", ")));
    }
    if (values[index]) throw InputError(fmt::format("{} has the field {} twice", object_name, key));
    values[index] = value;
  }
  for (std::size_t index = 0; index < required_count; ++index)
    if (!values[index])
      throw InputError(fmt::format("{} is missing the field {}", object_name, names[index]));
  return values;
}

std::string validate_id(std::string_view text, std::string_view name,
                        std::size_t max_size = kMaxIdCharacters) {
  const std::size_t character_count =
      std::ranges::count_if(text, [](char byte) { return (byte & 0xC0) != 0x80; });
  if (character_count == 0 || character_count > max_size)
    throw_invalid_field(name, fmt::format("from 1 to {} characters long", max_size));
  return std::string(text);
}

std::string read_id(Json json, std::string_view name, std::size_t max_size = kMaxIdCharacters) {
  return validate_id(read_as<std::string_view>(json, name, "a string"), name, max_size);
}

simdjson::dom::array read_list(Json json, std::string_view name, std::size_t max_size) {
  const auto list = read_as<simdjson::dom::array>(json, name, "a list");
  if (list.size() > max_size)
    throw_invalid_field(name, fmt::format("a list of at most {} entries", max_size));
  return list;
}

std::vector<std::string> read_ids(Json json, std::string_view name, std::size_t max_size = kMaxListLength) {
  const std::string entry_name = fmt::format("each entry of {}", name);
  std::vector<std::string> ids;
  for (const Json entry : read_list(json, name, max_size)) ids.push_back(read_id(entry, entry_name));
  return ids;
}

std::optional<double> read_time(std::optional<Json> json) {
  constexpr std::string_view kExpected =
      "a number of Unix seconds, or an ISO 8601 string such as 2024-01-31T12:00:00Z";
  if (!json) return {};
  if (json->is_number()) return to_unix_seconds(static_cast<double>(*json));
  const auto text = read_as<std::string_view>(*json, "time", kExpected);
  // The other formats of data files, such as a number in a string, are not part of the schema.
  const std::optional<double> time = text.find('-') == 4 ? try_parse_time(text, "") : std::nullopt;
  if (!time) throw_invalid_field("time", kExpected);
  return time;
}

ItemFeedback read_item_feedback(Json item, Json rating, std::optional<Json> time = {}) {
  ItemFeedback feedback{.item = read_id(item, "item"), .time = read_time(time)};
  if (!rating.is_null())
    feedback.rating = read_as<double>(rating, "rating", "a number, or null for no interaction");
  return feedback;
}

std::vector<ItemFeedback> read_history(Json json) {
  std::vector<ItemFeedback> history;
  for (const Json entry : read_list(json, "history", kMaxListLength)) {
    const auto [item, rating, time] =
        read_fields(entry, "an entry of history", {"item", "rating", "time"}, 2);
    history.push_back(read_item_feedback(*item, *rating, time));
  }
  return history;
}

std::size_t read_k(Json json) {
  double k = 0;
  if (json.get(k) != simdjson::SUCCESS || k < 1 || k > kMaxK || k != std::floor(k))
    throw_invalid_field("k", fmt::format("an integer from 1 to {}", kMaxK));
  return static_cast<std::size_t>(k);
}

std::vector<std::string> read_where(Json json) {
  if (json.is_string()) return {read_id(json, "where")};
  if (json.is_array()) return read_ids(json, "where", kMaxWhereRules);
  const auto object =
      read_as<simdjson::dom::object>(json, "where", "an object, KEY=VALUE or a list of those");
  if (object.size() > kMaxWhereRules)
    throw_invalid_field("where", fmt::format("at most {} rules", kMaxWhereRules));
  std::vector<std::string> rules;
  for (const auto [key, value] : object) {
    constexpr std::string_view kName = "a value of where";
    const auto values =
        value.is_array() ? read_ids(value, kName, kMaxWhereValues) : std::vector{read_id(value, kName)};
    if (values.empty()) throw_invalid_field(kName, "a string, or a list of at least one");
    rules.push_back(fmt::format("{}={}", validate_id(key, "a key of where"), fmt::join(values, "|")));
  }
  return rules;
}

/// Returns the text that a data file would have for `json`. An empty string is a missing value.
std::string read_context_value(Json json) {
  constexpr std::string_view kName = "a value of context";
  if (json.is_null()) return "";
  // A double can be spelled in many ways, and 25.0 must match the value 25.
  if (json.type() == simdjson::dom::element_type::DOUBLE) return fmt::to_string(static_cast<double>(json));
  if (json.is_number() || json.is_bool()) return simdjson::minify(json);
  const auto text = read_as<std::string_view>(json, kName, "a string, a number, true, false or null");
  return text.empty() ? "" : validate_id(text, kName);
}

Context read_context(Json json) {
  const auto object = read_as<simdjson::dom::object>(json, "context", "an object, or null");
  if (object.size() > kMaxContextEntries)
    throw_invalid_field("context", fmt::format("an object with at most {} keys", kMaxContextEntries));
  Context context;
  for (const auto [key, value] : object) {
    if (!context.emplace(validate_id(key, "a key of context"), read_context_value(value)).second)
      throw InputError(fmt::format("context has the key {:.80?} twice", key));
  }
  return context;
}

RecommendRequest read_recommend(Json json, std::string_view object_name) {
  const auto [session, k, history, exclude, only, where, repeats, explain, time, context] = read_fields(
      json, object_name,
      {"session", "k", "history", "exclude", "only", "where", "repeats", "explain", "time", "context"}, 0);
  RecommendRequest request;
  if (session) request.session = read_id(*session, "session");
  if (k) request.k = read_k(*k);
  if (history) request.history = read_history(*history);
  if (exclude) request.filter.exclude = read_ids(*exclude, "exclude");
  if (only) request.filter.only = read_ids(*only, "only");
  if (where) request.filter.where = read_where(*where);
  if (repeats) request.repeats = read_as<bool>(*repeats, "repeats", "true or false");
  if (explain) request.explain = read_as<bool>(*explain, "explain", "true or false");
  request.time = read_time(time);
  if (context && !context->is_null()) request.context = read_context(*context);
  return request;
}

FeedbackRequest read_feedback(Json json, std::string_view object_name) {
  const auto [decision, item, rating, id] =
      read_fields(json, object_name, {"decision", "item", "rating", "id"}, 3);
  return {read_id(*decision, "decision", kMaxDecisionCharacters), read_item_feedback(*item, *rating),
          id ? read_id(*id, "id") : ""};
}

EventRequest read_event(Json json, std::string_view object_name) {
  const auto [id, session, item, rating, time] =
      read_fields(json, object_name, {"id", "session", "item", "rating", "time"}, 4);
  return {read_id(*id, "id"), read_id(*session, "session"), read_item_feedback(*item, *rating, time)};
}

BatchCall read_call(Json json) {
  const auto [recommend, feedback, event] =
      read_fields(json, "a call", {"recommend", "feedback", "event"}, 0);
  if (simdjson::dom::object(json).size() != 1)
    throw_invalid_field("a call", "an object with one field: recommend, feedback or event");
  if (recommend) return read_recommend(*recommend, "recommend");
  if (feedback) return read_feedback(*feedback, "feedback");
  return read_event(*event, "event");
}

/// The result is valid until this thread's next call.
Json parse_json(std::string_view body) {
  thread_local simdjson::dom::parser parser;
  // simdjson counts the document itself as a level.
  if (parser.capacity() == 0 && parser.allocate(kMaxHeaderBytes, kMaxNesting + 1) != simdjson::SUCCESS)
    throw std::bad_alloc();
  Json json;
  const simdjson::error_code error = parser.parse(body.data(), body.size()).get(json);
  if (error == simdjson::MEMALLOC) throw std::bad_alloc();
  if (error == simdjson::DEPTH_ERROR)
    throw_invalid_field("the body", fmt::format("nested at most {} deep", kMaxNesting));
  if (error != simdjson::SUCCESS)
    throw InputError(fmt::format("the body is not valid JSON: {}", simdjson::error_message(error)));
  return json;
}

}  // namespace

RecommendRequest parse_recommend(std::string_view body) {
  return read_recommend(parse_json(body), "the body");
}

FeedbackRequest parse_feedback(std::string_view body) {
  return read_feedback(parse_json(body), "the body");
}

EventRequest parse_event(std::string_view body) {
  return read_event(parse_json(body), "the body");
}

std::vector<BatchCall> parse_batch(std::string_view body) {
  const auto [field] = read_fields(parse_json(body), "the body", {"calls"}, 1);
  const simdjson::dom::array list = read_list(*field, "calls", kMaxBatchCalls);
  std::vector<BatchCall> calls;
  calls.reserve(list.size());
  std::size_t item_count = 0;
  for (const Json call : list) {
    try {
      if (const auto* recommend_request = std::get_if<RecommendRequest>(&calls.emplace_back(read_call(call))))
        item_count += recommend_request->k;
    } catch (const InputError& error) {
      throw InputError(fmt::format("calls[{}]: {}; no call was executed", calls.size(), error.what()));
    }
  }
  if (item_count > kMaxBatchItems)
    throw InputError(fmt::format("the calls ask for {} items, and the limit is {}; split the batch",
                                 item_count, kMaxBatchItems));
  return calls;
}

std::string parse_path_id(std::string_view encoded) {
  constexpr std::string_view kName = "the id in the path";
  const std::optional<std::string> id = percent_decode(encoded);
  if (!id) throw_invalid_field(kName, "percent-encoded, with two hexadecimal digits after each %");
  if (!simdjson::validate_utf8(*id)) throw_invalid_field(kName, "UTF-8");
  return validate_id(*id, kName);
}

}  // namespace tpgr::server
