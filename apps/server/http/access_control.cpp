#include "http/access_control.h"

#include <arpa/inet.h>
#include <fmt/core.h>
#include <strings.h>

#include <algorithm>
#include <cstdlib>
#include <fstream>

#include "tpgr/error.h"

namespace tpgr::server {
namespace {

constexpr std::size_t kMaxKeyBytes = 4096;

bool is_loopback(const std::string& host) {
  if (in_addr address; inet_pton(AF_INET, host.c_str(), &address) == 1)
    return ntohl(address.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;
  if (in6_addr address; inet_pton(AF_INET6, host.c_str(), &address) == 1)
    return IN6_IS_ADDR_LOOPBACK(&address);
  return strcasecmp(host.c_str(), "localhost") == 0;
}

std::string strip_port(std::string_view host) {
  return std::string(host.starts_with('[') ? host.substr(1, host.find(']') - 1)
                                           : host.substr(0, host.rfind(':')));
}

/// Accepts both schemes, because a reverse proxy may terminate TLS.
bool is_cross_origin(const HttpRequest& request, Access access) {
  if (!request.origin.empty() && request.origin != fmt::format("http://{}", request.host) &&
      request.origin != fmt::format("https://{}", request.host))
    return true;
  const std::string_view site = request.fetch_site;
  return access != Access::kPublicCrossSite && !site.empty() && site != "same-origin" && site != "none";
}

std::string validate_api_key(std::string key, std::string_view source) {
  key.erase(key.find_last_not_of(" \t\r\n") + 1);
  if (key.empty() || key.size() > kMaxKeyBytes ||
      !std::ranges::all_of(key, [](char character) { return character > ' ' && character <= '~'; })) {
    throw InputError(
        fmt::format("{}: an API key must be 1 to {} printable ASCII characters without spaces; "
                    "`openssl rand -hex 32` generates one",
                    source, kMaxKeyBytes));
  }
  return key;
}

std::string read_api_key(const std::string& path) {
  if (path.empty()) {
    const char* key = std::getenv("TPGR_API_KEY");
    return key ? validate_api_key(key, "TPGR_API_KEY") : "";
  }
  std::ifstream file(path);
  if (!file) throw InputError(fmt::format("{}: cannot read the API key; check --api-key-file", path));
  std::string key(2 * kMaxKeyBytes, '\0');
  key.resize(file.read(key.data(), key.size()).gcount());
  return validate_api_key(std::move(key), path);
}

}  // namespace

AccessControl::AccessControl(const ServeOptions& options) : api_key_(read_api_key(options.api_key_file)) {
  if (api_key_.empty() && !is_loopback(options.host)) {
    throw InputError(
        fmt::format("--host {} is not a loopback address, so it needs an API key; give --api-key-file or set "
                    "TPGR_API_KEY",
                    options.host));
  }
}

std::optional<HttpError> AccessControl::authorize(const HttpRequest& request, Access access) const {
  if (is_cross_origin(request, access)) return HttpError{kForbidden, "cross-origin requests are not allowed"};
  if (api_key_.empty()) {
    // Prevents DNS rebinding, in which another site resolves its own name to loopback.
    if (!request.host.empty() && !is_loopback(strip_port(request.host)))
      return HttpError{
          kForbidden,
          "without an API key, the Host header or the target's host must be localhost or a loopback address"};
  } else if (access == Access::kAuthenticated && !has_valid_key(request.authorization)) {
    return HttpError{kUnauthorized, "the API key is missing or wrong; send it as Authorization: Bearer KEY"};
  }
  return std::nullopt;
}

bool AccessControl::has_valid_key(std::string_view authorization) const {
  constexpr std::string_view kScheme = "Bearer ";
  if (authorization.size() < kScheme.size() ||
      strncasecmp(authorization.data(), kScheme.data(), kScheme.size()) != 0)
    return false;
  // Constant-time comparison: the duration depends only on the token's length.
  const std::string_view token = authorization.substr(kScheme.size());
  volatile std::size_t difference = token.size() ^ api_key_.size();
  for (std::size_t i = 0; i < token.size(); ++i)
    difference = difference | (token[i] ^ api_key_[i % api_key_.size()]);
  return difference == 0;
}

}  // namespace tpgr::server
