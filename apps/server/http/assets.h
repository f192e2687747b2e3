// Files that the build embeds. Only router.cpp includes this.
#pragma once

#include <fmt/core.h>

#include <string>

#include "http/http_message.h"
#include "http/limits.h"

namespace tpgr::server {

inline constexpr std::string_view kSchemaTemplate =
#include "openapi.json.in.inc"
    ;
inline constexpr std::string_view kPageHtml =
#include "index.html.inc"
    ;
inline constexpr std::string_view kPageScript =
#include "page.js.inc"
    ;
inline constexpr std::string_view kPageStyle =
#include "page.css.inc"
    ;

/// Returns openapi.json.in with its placeholders substituted.
inline std::string render_openapi_schema() {
  std::string common_errors;  // The responses that any route can send, as JSON object members.
  for (const int status : {kBadRequest, kForbidden, kRequestTimeout, kContentTooLarge, kHeaderTooLarge,
                           kInternalError, kNotImplemented, kUnavailable})
    common_errors += fmt::format(R"({0}"{1}": {{"$ref": "#/components/responses/{1}"}})",
                                 common_errors.empty() ? "" : ", ", status);
  std::string schema(kSchemaTemplate);
  const auto substitute = [&](std::string_view placeholder, const std::string& value) {
    for (std::size_t position = 0; (position = schema.find(placeholder, position)) != std::string::npos;)
      schema.replace(position, placeholder.size(), value);
  };
  substitute("@version@", TPGR_VERSION);
  substitute("@authenticated_errors@", R"("401": {"$ref": "#/components/responses/401"}, @common_errors@)");
  substitute("@common_errors@", common_errors);
  for (const auto& [placeholder, limit] : {std::pair{"@body_bytes@", kMaxBodyBytes},
                                           {"@header_bytes@", kMaxHeaderBytes},
                                           {"@nesting@", kMaxNesting},
                                           {"@k@", kMaxK},
                                           {"@batch_calls@", kMaxBatchCalls},
                                           {"@batch_items@", kMaxBatchItems},
                                           {"@id_characters@", kMaxIdCharacters},
                                           {"@decision_characters@", kMaxDecisionCharacters},
                                           {"@list_length@", kMaxListLength},
                                           {"@where_rules@", kMaxWhereRules},
                                           {"@where_values@", kMaxWhereValues},
                                           {"@context_entries@", kMaxContextEntries},
                                           {"@connections@", kMaxConnections},
                                           {"@idle_seconds@", kDefaultIdleTimeout.count()},
                                           {"@transfer_seconds@", kTransferTimeout.count()},
                                           {"@work_seconds@", kProcessingTimeout.count()}})
    substitute(placeholder, std::to_string(limit));
  return schema;
}

}  // namespace tpgr::server
