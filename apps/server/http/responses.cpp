#include "http/responses.h"

#include <simdjson.h>

#include <algorithm>
#include <bit>

#include "model/model_state.h"

namespace tpgr::server {
namespace {

/// Only a batch reports a failure inside a successful response.
void write_fields(JsonWriter& json, const Failure& failure) {
  json.write_field("error", failure.message).write_field("status", to_http_error(failure).status);
}

}  // namespace

void replace_invalid_utf8(std::string& text) {
  if (simdjson::validate_utf8(text)) return;
  std::string valid_text;
  for (std::string_view rest = text; !rest.empty();) {
    const auto character = rest.substr(0, std::max(1, std::countl_one<unsigned char>(rest.front())));
    const bool is_valid = simdjson::validate_utf8(character);
    valid_text += is_valid ? character : "\uFFFD";
    rest.remove_prefix(is_valid ? character.size() : 1);
  }
  text = std::move(valid_text);
}

void write_fields(JsonWriter& json, const HttpError& error) {
  json.write_field("error", error.message);
}

void write_fields(JsonWriter& json, const RecommendResponse& response) {
  const auto write_step = [&](const PathStep& step) {
    json.begin_object().write_field("child", step.child).write_field("children", step.children);
    json.write_field("probability", step.probability).end_object();
  };
  json.write_field("decision", response.decision).write_field("model", response.loaded_model->info.checksum);
  json.write_key("items").write_array(response.items, [&](const Recommendation& entry) {
    json.begin_object().write_field("item", entry.item);
    if (!entry.title.empty()) json.write_field("title", entry.title);
    json.write_field("score", entry.score).write_field("probability", entry.probability);
    if (!response.paths.empty())
      json.write_key("path").write_array(response.paths[&entry - response.items.data()], write_step);
    json.end_object();
  });
  if (!response.notes.empty()) json.write_field("notes", response.notes);
}

void write_fields(JsonWriter& json, const WriteResponse& response) {
  json.write_field("changed", response.changed);
  if (!response.notes.empty()) json.write_field("notes", response.notes);
}

void write_fields(JsonWriter& json, const BatchResponses& responses) {
  std::size_t failure_count = 0;
  json.write_key("replies").write_array(responses, [&](const auto& result) {
    std::visit([&](const auto& response) { write_fields(json.begin_object(), response); }, result);
    json.end_object();
    if (std::holds_alternative<Failure>(result)) ++failure_count;
  });
  json.write_field("failed", failure_count);
}

void write_fields(JsonWriter& json, const std::vector<ItemFeedback>& history) {
  json.write_key("history").write_array(history, [&](const ItemFeedback& feedback) {
    json.begin_object().write_field("item", feedback.item);
    json.write_field("rating", feedback.rating).end_object();
  });
}

void write_fields(JsonWriter& json, const std::vector<std::string>& items) {
  json.write_field("items", items);
}

void write_fields(JsonWriter& json, const ModelResponse& response) {
  const ModelInfo& info = response.models.current->info;
  const std::string& previous = response.models.previous;
  json.write_field("model", info.checksum);
  json.write_field("previous", previous.empty() ? std::nullopt : std::optional(previous));
  json.write_field("feedback", info.feedback).write_field("items", info.items);
  json.write_field("lowest", info.lowest_value).write_field("highest", info.highest_value);
  json.write_field("explore", response.explore);
  const std::vector<std::string> context_keys =
      response.models.current->model.state().policy->list_context_keys();
  if (!context_keys.empty()) json.write_field("context_keys", context_keys);
}

void write_fields(JsonWriter& json, const Manifest& manifest) {
  manifest.write_history(json);
}

}  // namespace tpgr::server
