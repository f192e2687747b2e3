// The messages between the network layer and the router. Their views are valid only during the call.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string_view>

#include "store/result.h"

namespace tpgr::server {

inline constexpr int kOk = 200;
inline constexpr int kBadRequest = 400;
inline constexpr int kUnauthorized = 401;
inline constexpr int kForbidden = 403;
inline constexpr int kNotFound = 404;
inline constexpr int kMethodNotAllowed = 405;
inline constexpr int kRequestTimeout = 408;
inline constexpr int kConflict = 409;
inline constexpr int kContentTooLarge = 413;
inline constexpr int kHeaderTooLarge = 431;
inline constexpr int kInternalError = 500;
inline constexpr int kNotImplemented = 501;
inline constexpr int kUnavailable = 503;

struct HttpError {
  int status;
  std::string message;
};

inline HttpError to_http_error(const Failure& failure) {
  switch (failure.cause) {
    case FailureCause::kInvalidRequest:
      return {kBadRequest, failure.message};
    case FailureCause::kNotFound:
      return {kNotFound, failure.message};
    case FailureCause::kConflict:
      return {kConflict, failure.message};
    case FailureCause::kUnavailable:
      return {kUnavailable, failure.message};
    case FailureCause::kInternal:
      break;
  }
  return {kInternalError, failure.message};
}

struct HttpRequest {
  std::string_view method;
  std::string_view target;  ///< The path and query.
  std::string_view host;    ///< The authority of an absolute-form target, or else the Host header.
  std::string_view origin;
  std::string_view fetch_site;
  std::string_view authorization;
  std::string_view body;
  std::optional<HttpError> error;  ///< Set if the network layer has rejected the request.
};

struct HttpResponse {
  int status = kOk;
  std::string_view body;
  std::string_view content_type = "application/json";
  std::string_view headers;  ///< CRLF-terminated lines. Must not contain user input.
  /// If set, it is sent instead of `body`, without a copy.
  std::shared_ptr<const std::string> shared_body;
};

/// Must be called on the request's event loop. Calls after the first are ignored.
using ResponseCallback = std::function<void(const HttpResponse&)>;
using RequestHandler = std::function<void(const HttpRequest&, ResponseCallback)>;

}  // namespace tpgr::server
