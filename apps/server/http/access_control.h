#pragma once

#include <string>

#include "http/http_message.h"
#include "http/options.h"

namespace tpgr::server {

enum class Access {
  kAuthenticated,
  kPublic,          ///< Needs no API key.
  kPublicCrossSite  ///< Needs no API key, and other sites may link to it.
};

/// Checks a request's API key, origin and host.
class AccessControl {
 public:
  /// Reads the API key. Throws InputError if there is none and `options.host` is not a loopback address.
  explicit AccessControl(const ServeOptions& options);

  std::optional<HttpError> authorize(const HttpRequest& request, Access access) const;

 private:
  bool has_valid_key(std::string_view authorization) const;

  std::string api_key_;
};

}  // namespace tpgr::server
