// Each `write_fields` writes the members of one response's JSON object.
#pragma once

#include <memory>
#include <string>

#include "base/json_writer.h"
#include "http/http_message.h"
#include "learning/manifest.h"
#include "service/messages.h"

namespace tpgr::server {

struct ModelFile {
  std::string checksum;
  std::shared_ptr<const std::string> bytes;
};

/// Lets concurrent downloads of a model share one serialized copy, which is freed when the last of them ends.
/// Not thread-safe.
class ModelFileCache {
 public:
  ModelFile get_file(const LoadedModel& loaded_model) {
    std::shared_ptr<const std::string> bytes = bytes_.lock();
    if (bytes == nullptr || checksum_ != loaded_model.info.checksum) {
      bytes = std::make_shared<const std::string>(loaded_model.model.to_bytes());
      bytes_ = bytes;
      checksum_ = loaded_model.info.checksum;
    }
    return {checksum_, std::move(bytes)};
  }

 private:
  std::string checksum_;
  std::weak_ptr<const std::string> bytes_;
};

struct ModelResponse {
  ModelHolder::Snapshot models;
  double explore;
};

void write_fields(JsonWriter& json, const HttpError& error);
void write_fields(JsonWriter& json, const RecommendResponse& response);
void write_fields(JsonWriter& json, const WriteResponse& response);
void write_fields(JsonWriter& json, const BatchResponses& responses);
void write_fields(JsonWriter& json, const std::vector<ItemFeedback>& history);
void write_fields(JsonWriter& json, const std::vector<std::string>& items);
void write_fields(JsonWriter& json, const ModelResponse& response);
void write_fields(JsonWriter& json, const Manifest& manifest);

/// Replaces each byte of `text` that is not part of a valid UTF-8 character with U+FFFD.
void replace_invalid_utf8(std::string& text);

/// Overwrites `body` with the JSON object for `response`.
void encode_response(const auto& response, std::string& body) {
  body.clear();
  JsonWriter json(body);
  write_fields(json.begin_object(), response);
  json.end_object();
  replace_invalid_utf8(body);  // A model's ids and titles can be arbitrary bytes.
}

}  // namespace tpgr::server
