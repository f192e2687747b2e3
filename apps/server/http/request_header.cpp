#include "http/request_header.h"

#include <arpa/inet.h>

#include <algorithm>
#include <cctype>

namespace tpgr::server {
namespace {

using Field = boost::beast::http::field;

constexpr unsigned kHttp11 = 11;

bool equals_ignoring_case(std::string_view text, boost::beast::string_view expected) {
  return boost::beast::iequals({text.data(), text.size()}, expected);
}

bool is_valid_host_name(std::string_view name) {
  if (name.starts_with('[') && name.ends_with(']')) {
    in6_addr address{};
    return inet_pton(AF_INET6, std::string(name.substr(1, name.size() - 2)).c_str(), &address) == 1;
  }
  return !name.empty() && std::ranges::all_of(name, [](unsigned char byte) {
    return std::isalnum(byte) != 0 || std::string_view(".-_~%!$&'()*+,;=").contains(byte);
  });
}

/// Returns whether `authority` is HOST or HOST:PORT, by RFC 3986.
bool is_valid_authority(std::string_view authority) {
  const size_t colon = authority.find_last_not_of("0123456789");
  const bool has_port = colon != std::string_view::npos && authority[colon] == ':';
  return is_valid_host_name(has_port ? authority.substr(0, colon) : authority);
}

/// Moves the authority of an absolute-form target to `request.host`. Returns false if the target is invalid.
bool split_absolute_target(HttpRequest& request) {
  constexpr std::string_view kSeparator = "://";
  const size_t separator = request.target.find(kSeparator);
  const std::string_view scheme = request.target.substr(0, separator);
  if (separator == std::string_view::npos ||
      !(equals_ignoring_case(scheme, "http") || equals_ignoring_case(scheme, "https")))
    return false;
  std::string_view rest = request.target.substr(separator + kSeparator.size());
  request.host = rest.substr(0, rest.find_first_of("/?"));
  rest.remove_prefix(request.host.size());
  request.target = rest.starts_with('/') ? rest : "/";
  return is_valid_authority(request.host);
}

/// Requires a Transfer-Encoding field. Beast treats an unknown coding as an empty body, so without this the
/// body would be parsed as the next request.
std::optional<HttpError> check_transfer_encoding(const RequestHeader& header) {
  if (header.version() < kHttp11)
    return HttpError{kBadRequest, "HTTP/1.0 has no Transfer-Encoding; send Content-Length instead"};
  if (header.count(Field::content_length) > 0)
    return HttpError{kBadRequest,
                     "the request has both Transfer-Encoding and Content-Length; send one of them"};
  const auto [first, end] = header.equal_range(Field::transfer_encoding);
  const std::string_view codings = to_string_view(std::prev(end)->value());
  const size_t last_start = codings.find_last_of(", \t") + 1;
  if (!equals_ignoring_case(codings.substr(last_start), "chunked"))
    return HttpError{kBadRequest,
                     "Transfer-Encoding does not end in chunked, so the body's length is unknown"};
  if (last_start > 0 || std::next(first) != end)
    return HttpError{kNotImplemented,
                     "the only supported Transfer-Encoding is chunked; send the body uncompressed"};
  return std::nullopt;
}

}  // namespace

HttpRequest parse_request_header(const RequestHeader& header) {
  const bool is_head = header.method() == boost::beast::http::verb::head;
  HttpRequest request{.method = is_head ? "GET" : to_string_view(header.method_string()),
                      .target = to_string_view(header.target())};
  size_t host_count = 0;
  bool has_transfer_encoding = false;
  for (const auto& field : header) {
    const auto keep_first = [&](std::string_view& value) {
      if (value.empty()) value = to_string_view(field.value());
    };
    if (field.name() == Field::host) {
      keep_first(request.host);
      ++host_count;
    } else if (field.name() == Field::origin) {
      keep_first(request.origin);
    } else if (field.name() == Field::authorization) {
      keep_first(request.authorization);
    } else if (field.name() == Field::transfer_encoding) {
      has_transfer_encoding = true;
    } else if (boost::beast::iequals(field.name_string(), "Sec-Fetch-Site")) {
      keep_first(request.fetch_site);
    }
  }

  if (host_count > 1 || (host_count == 0 && header.version() >= kHttp11)) {
    request.error = {kBadRequest, "the request must have exactly one Host header"};
  } else if (host_count == 1 && !is_valid_authority(request.host)) {
    request.error = {kBadRequest, "the Host header is not of the form HOST or HOST:PORT"};
  } else if (!request.target.starts_with('/') && !(request.method == "OPTIONS" && request.target == "*") &&
             !split_absolute_target(request)) {
    request.error = {kBadRequest,
                     "the request target is neither a path nor of the form http://HOST[:PORT]/PATH"};
  } else if (has_transfer_encoding) {
    request.error = check_transfer_encoding(header);
  }
  return request;
}

}  // namespace tpgr::server
