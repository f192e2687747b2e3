#include "store/record.h"

#include <simdjson.h>

#include <algorithm>
#include <cmath>

#include "base/clock.h"
#include "base/json_writer.h"
#include "dataset/cells.h"
#include "tpgr/error.h"

namespace tpgr {
namespace {

static_assert(kRecordPaddingBytes >= simdjson::SIMDJSON_PADDING);

constexpr std::array<std::string_view, 8> kRequestFields{"history", "exclude",      "only",    "where",
                                                         "repeats", "request_time", "context", "control"};

/// The type comes first, since retention matches kDecisionPrefix without parsing the record.
std::string encode_record(Record::Kind kind, std::size_t item_count, const auto& write_fields) {
  std::string text;
  text.reserve(160 + 40 * item_count);
  JsonWriter json(text);
  json.begin_object().write_field("type", kRecordKindNames[kind]);
  json.write_field("time", get_wall_time<std::chrono::milliseconds>().count());
  write_fields(json);
  json.end_object();
  return text;
}

JsonWriter& write_feedback_fields(JsonWriter& json, const ItemFeedback& feedback) {
  json.write_field("item", feedback.item).write_field("rating", feedback.rating);
  return feedback.time ? json.write_field("event_time", *feedback.time) : json;
}

void write_context_field(JsonWriter& json, const Context& context) {
  json.write_key("context").begin_object();
  for (const auto& [key, value] : context) json.write_escaped_key(key).write_value(value);
  json.end_object();
}

/// Omits the fields that have their default values.
void write_request_fields(JsonWriter& json, const Request& request, std::uint64_t control_end) {
  if (request.history) {
    json.write_key("history").write_array(*request.history, [&](const ItemFeedback& feedback) {
      write_feedback_fields(json.begin_object(), feedback).end_object();
    });
  }
  if (!request.filter.exclude.empty()) json.write_field("exclude", request.filter.exclude);
  if (request.filter.only) json.write_field("only", *request.filter.only);
  if (!request.filter.where.empty()) json.write_field("where", request.filter.where);
  if (request.repeats) json.write_field("repeats", true);
  if (request.time) json.write_field("request_time", *request.time);
  if (!request.context.empty()) write_context_field(json, request.context);
  if (control_end > 0) json.write_field("control", control_end);
}

simdjson::dom::object parse_json_object(std::string_view json, bool is_padded) {
  thread_local simdjson::dom::parser parser;
  return parser.parse(json.data(), json.size(), !is_padded);
}

template <class String>
void append_strings(simdjson::dom::array values, std::vector<String>& strings) {
  strings.reserve(values.size());
  for (const std::string_view value : values) strings.emplace_back(value);
}

std::optional<double> parse_rating_field(simdjson::dom::element value) {
  return value.is_null() ? std::nullopt : std::optional(static_cast<double>(value));
}

/// Skips `probabilities` and `request_json` unless `is_for_log` is set, since serving does not need them.
const RecordView& parse_record(std::string_view json, bool is_padded, bool is_for_log) try {
  thread_local RecordView record;
  const simdjson::dom::object fields = parse_json_object(json, is_padded);
  const auto* const kind_name = std::ranges::find(kRecordKindNames, std::string_view(fields["type"]));
  if (kind_name == kRecordKindNames.end())
    throw std::runtime_error("the store holds a record of an unknown type; upgrade tpgr");
  record = {.kind = static_cast<Record::Kind>(kind_name - kRecordKindNames.begin()),
            .items = std::move(record.items),  // Reuses the buffers.
            .probabilities = std::move(record.probabilities)};
  record.items.clear();
  record.probabilities.clear();
  JsonWriter request(record.request_json);
  for (const auto [key, value] : fields) {
    if (key == "id") {
      record.id = value;
    } else if (key == "key") {
      record.idempotency_key = value;
    } else if (key == "item") {
      record.item = std::string_view(value);
    } else if (key == "rating") {
      record.rating = parse_rating_field(value);
    } else if (key == "time") {
      record.time = static_cast<double>(value) / 1000;
    } else if (key == "event_time") {
      record.event_time = static_cast<double>(value);
    } else if (key == "items") {
      append_strings(value, record.items);
    } else if (is_for_log && key == "probabilities") {
      for (const simdjson::dom::element probability : simdjson::dom::array(value))
        record.probabilities.push_back(probability.is_number() ? static_cast<double>(probability) : NAN);
    } else if (is_for_log && std::ranges::contains(kRequestFields, key)) {
      if (record.request_json.empty()) request.begin_object();
      request.write_key(key).write_raw(simdjson::minify(value));
    }
    if (key == "history") record.is_stateless = true;
  }
  if (!record.request_json.empty()) request.end_object();
  return record;
} catch (const simdjson::simdjson_error&) {
  throw std::runtime_error("a record is damaged; restore a backup");
}

}  // namespace

std::string encode_decision(std::string_view id, const Request& request,
                            std::span<const Recommendation> items, std::string_view model_checksum,
                            double explore, std::uint64_t control_end) {
  return encode_record(Record::kDecision, items.size(), [&](JsonWriter& json) {
    json.write_field("id", id).write_field("model", model_checksum).write_field("explore", explore);
    json.write_field("items", items | std::views::transform(&Recommendation::item));
    json.write_field("probabilities", items | std::views::transform(&Recommendation::probability));
    write_request_fields(json, request, control_end);
  });
}

std::string encode_feedback(std::string_view decision_id, const ItemFeedback& feedback,
                            std::string_view idempotency_key) {
  return encode_record(Record::kFeedback, 0, [&](JsonWriter& json) {
    json.write_field("id", decision_id);
    if (!idempotency_key.empty()) json.write_field("key", idempotency_key);
    write_feedback_fields(json, feedback);
  });
}

std::string encode_event(std::string_view id, const ItemFeedback& feedback) {
  return encode_record(Record::kEvent, 0, [&](JsonWriter& json) {
    write_feedback_fields(json.write_field("id", id), feedback);
  });
}

std::string encode_hiding(std::string_view item, bool is_hidden) {
  return encode_record(is_hidden ? Record::kHide : Record::kUnhide, 0,
                       [&](JsonWriter& json) { json.write_field("item", item); });
}

std::string encode_context_request(const Context& context) {
  std::string text;
  JsonWriter json(text);
  write_context_field(json.begin_object(), context);
  json.end_object();
  if (!simdjson::validate_utf8(text))
    throw InputError(fmt::format("the context {} is not valid UTF-8", quote_excerpt(text)));
  return text;
}

Record decode_record(const std::string& json) {
  const RecordView& view = parse_record(json, json.capacity() - json.size() >= kRecordPaddingBytes, false);
  return {.kind = view.kind,
          .id = std::string(view.id),
          .feedback = {std::string(view.item.value_or("")), view.rating, false, view.event_time},
          .items = {view.items.begin(), view.items.end()},
          .is_stateless = view.is_stateless,
          .idempotency_key = std::string(view.idempotency_key),
          .time = view.time};
}

const RecordView& decode_record_view(std::string_view padded_json) {
  return parse_record(padded_json, true, true);
}

RecordedRequest decode_request(std::string_view request_json) try {
  RecordedRequest recorded;
  Request& request = recorded.request;
  for (const auto [key, value] : parse_json_object(request_json, false)) {
    if (key == "exclude") append_strings(value, request.filter.exclude);
    if (key == "only") append_strings(value, request.filter.only.emplace());
    if (key == "where") append_strings(value, request.filter.where);
    if (key == "repeats") request.repeats = value;
    if (key == "request_time") request.time = static_cast<double>(value);
    if (key == "control") recorded.control_end = value;
    if (key == "context") {
      for (const auto [name, text] : simdjson::dom::object(value))
        request.context.emplace(name, std::string_view(text));
    }
    if (key != "history") continue;
    request.history.emplace().reserve(simdjson::dom::array(value).size());
    for (const simdjson::dom::element entry : simdjson::dom::array(value)) {
      ItemFeedback& feedback = request.history->emplace_back(std::string(std::string_view(entry["item"])),
                                                             parse_rating_field(entry["rating"]));
      if (const auto time = entry["event_time"]; time.error() == simdjson::SUCCESS)
        feedback.time = static_cast<double>(time.value_unsafe());
    }
  }
  return recorded;
} catch (const simdjson::simdjson_error&) {
  throw InputError(
      fmt::format("request {} is not in the format that the service writes", quote_excerpt(request_json)));
}

}  // namespace tpgr
