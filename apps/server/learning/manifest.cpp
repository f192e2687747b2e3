#include "learning/manifest.h"

#include <fmt/format.h>
#include <simdjson.h>

#include <algorithm>
#include <cmath>

#include "base/clock.h"
#include "tpgr/error.h"

namespace tpgr::server {
namespace {

constexpr std::int64_t kManifestFormat = 1;

JsonWriter& begin_entry(JsonWriter& json, std::string_view type) {
  return json.begin_object()
      .write_field("type", type)
      .write_field("time", std::llrint(1000 * get_wall_seconds()));
}

/// `promoted_model` is empty if the candidate was rejected.
std::string encode_test_result(const Verdict& result, const std::string& parent,
                               const std::string& promoted_model) {
  const double gain = result.gain ? result.gain->mean : NAN;
  const double half_width = result.gain ? result.gain->half_width.value_or(NAN) : NAN;
  std::string entry;
  JsonWriter json(entry);
  if (promoted_model.empty()) {
    begin_entry(json, result.worse ? "worse" : "inconclusive");
  } else {
    begin_entry(json, "promotion").write_field("model", promoted_model);
  }
  json.write_field("parent", parent);
  for (const auto& [name, value] :
       {std::pair{"gain", gain}, {"low", gain - half_width}, {"high", gain + half_width}})
    json.write_field(name, std::isfinite(value) ? std::optional(value) : std::nullopt);
  json.write_field("items", result.counts.used).write_field("reason", result.reason).end_object();
  return entry;
}

void append_bounded(std::vector<std::string>& entries, std::string entry, std::size_t max_size) {
  entries.push_back(std::move(entry));
  if (entries.size() > max_size)
    entries.erase(entries.begin(), entries.end() - static_cast<std::ptrdiff_t>(max_size));
}

/// Checksums become file names and Redis keys, so they must be hexadecimal.
std::string validate_checksum(std::string_view text) {
  if (text.find_first_not_of("0123456789abcdef") != std::string_view::npos)
    throw std::runtime_error("a model checksum is not hexadecimal");
  return std::string(text);
}

}  // namespace

Manifest Manifest::parse(const std::string& text) try {
  if (text.empty()) return {};
  simdjson::dom::parser parser;
  const simdjson::dom::object fields = parser.parse(text);
  if (static_cast<std::int64_t>(fields["format"]) != kManifestFormat)
    throw std::runtime_error("its format version is unsupported");
  Manifest manifest{.base = validate_checksum(fields["base"]),
                    .rollback_time = static_cast<double>(fields["rolled_back"]) / 1000};
  if (simdjson::dom::object reload; fields["reload"].get(reload) == simdjson::SUCCESS) {
    manifest.reloaded = validate_checksum(reload["model"]);
    manifest.is_reload_undone = reload["undone"];
  }
  for (const std::string_view name : simdjson::dom::array(fields["line"]))
    manifest.stack.push_back(validate_checksum(name));
  for (const auto& [key, entries] :
       {std::pair{"changes", &manifest.changes}, {"rejections", &manifest.rejections}})
    for (const simdjson::dom::element entry : simdjson::dom::array(fields[key]))
      entries->push_back(simdjson::minify(entry));
  return manifest;
} catch (const std::exception& error) {
  throw InputError(
      fmt::format("cannot read the store's model manifest ({}); upgrade tpgr, restore it, or delete "
                  "models/promotions.json (in Redis, tpgr:promotions) to serve the model file",
                  error.what()));
}

std::string Manifest::to_json() const {
  std::string text;
  JsonWriter json(text);
  json.begin_object().write_field("format", kManifestFormat).write_field("base", base);
  json.write_field("rolled_back", std::llrint(1000 * rollback_time)).write_field("line", stack);
  if (!reloaded.empty()) {
    json.write_key("reload").begin_object();
    json.write_field("model", reloaded).write_field("undone", is_reload_undone).end_object();
  }
  write_history(json);
  json.end_object();
  return text;
}

void Manifest::write_history(JsonWriter& json) const {
  const auto write_entry = [&](const std::string& entry) { json.write_raw(entry); };
  json.write_key("changes").write_array(changes, write_entry);
  json.write_key("rejections").write_array(rejections, write_entry);
}

void Manifest::add_promotion(const std::string& file, const std::string& model, const std::string& parent,
                             const Verdict& test_result, std::size_t max_stack_size) {
  if (stack.empty()) {
    if (std::exchange(base, file) != file) rollback_time = 0;
    reloaded.clear();
    is_reload_undone = false;
  }
  append_bounded(stack, model, max_stack_size);
  append_bounded(changes, encode_test_result(test_result, parent, model), kMaxChanges);
}

void Manifest::add_rejection(const std::string& parent, const Verdict& test_result) {
  append_bounded(rejections, encode_test_result(test_result, parent, ""), kMaxRejections);
}

void Manifest::add_reload(const std::string& file, const std::string& model, std::size_t max_stack_size) {
  base = file;
  reloaded = model;
  is_reload_undone = false;
  if (model == file) rollback_time = 0;
  // The previous model is always kept, so that the reload can be undone.
  if (stack.back() != model) append_bounded(stack, model, std::max<std::size_t>(max_stack_size, 2));
}

void Manifest::roll_back(const std::string& undone, const std::string& restored, double time) {
  stack.erase(std::ranges::find_last(stack, undone).begin(), stack.end());
  if (undone == reloaded) {
    is_reload_undone = true;
  } else {
    rollback_time = time;
  }
  std::string entry;
  JsonWriter json(entry);
  begin_entry(json, "rollback").write_field("model", restored).write_field("undone", undone).end_object();
  append_bounded(changes, std::move(entry), kMaxChanges);
}

void Manifest::roll_back_file(const std::string& file, const std::string& restored) {
  stack = {restored};
  add_reload(file, file, 2);
  roll_back(file, restored, 0);
}

}  // namespace tpgr::server
