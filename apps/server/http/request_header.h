// The rules of RFC 9112 for a request's header that Beast's parser leaves to the server.
#pragma once

#include <boost/beast/http/message.hpp>

#include "http/http_message.h"

namespace tpgr::server {

using RequestHeader = boost::beast::http::request_header<>;

inline std::string_view to_string_view(boost::beast::string_view text) {
  return {text.data(), text.size()};
}

/// Returns the request without its body, as views of `header`. An absolute-form target is split into `host`
/// and `target`. `error` is set if the target, Host or Transfer-Encoding is invalid; the connection must
/// then be closed. Call it before the body is parsed, since Beast adds trailer fields to `header`.
HttpRequest parse_request_header(const RequestHeader& header);

}  // namespace tpgr::server
