#include "store/redis/address.h"

#include <boost/algorithm/string/predicate.hpp>
#include <charconv>
#include <cstdint>
#include <cstdlib>

#include "base/percent_encoding.h"
#include "tpgr/error.h"

namespace tpgr {
namespace {

[[noreturn]] void throw_invalid_url(const std::string& problem) {
  throw InputError(problem +
                   "; write redis://[[USER]:PASSWORD@]HOST[:PORT][/DATABASE][?durability=unchecked]");
}

/// Truncates `text` at `separator_index`, and returns the text after the separator. Returns nullopt for npos.
std::optional<std::string_view> split_suffix(std::string_view& text, std::size_t separator_index) {
  if (separator_index == std::string_view::npos) return std::nullopt;
  const std::string_view suffix = text.substr(separator_index + 1);
  text = text.substr(0, separator_index);
  return suffix;
}

int parse_url_number(std::string_view text, const char* problem) {
  std::uint16_t value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error != std::errc() || end != text.data() + text.size()) throw_invalid_url(problem);
  return value;
}

std::string decode_credential(std::string_view text) {
  std::optional<std::string> decoded = percent_decode(text);
  if (!decoded) throw_invalid_url("a % in the user or password must be written %25");
  return *std::move(decoded);
}

}  // namespace

bool is_redis_url(std::string_view text) {
  const std::size_t colon = text.find(':');
  return boost::istarts_with(text, "redis:") || boost::istarts_with(text, "rediss:") ||
         (colon != std::string_view::npos && text.substr(colon).starts_with("://") && text.contains('@'));
}

RedisAddress parse_redis_url(std::string_view url, std::string_view error_prefix) try {
  constexpr std::string_view kScheme = "redis://";
  if (url.starts_with("rediss://")) throw_invalid_url("TLS is not supported, so use a tunnel to Redis");
  if (!url.starts_with(kScheme)) throw_invalid_url("this is not a Redis URL");
  url.remove_prefix(kScheme.size());

  RedisAddress address;
  if (const char* password = std::getenv("TPGR_REDIS_PASSWORD")) address.password = password;
  if (const auto host = split_suffix(url, url.rfind('@'))) {
    const auto password = split_suffix(url, url.find(':'));
    if (!password && address.password.empty())
      throw_invalid_url("a colon must come before the password, unless TPGR_REDIS_PASSWORD is set");
    address.user = decode_credential(url);
    if (password && !password->empty()) address.password = decode_credential(*password);
    url = *host;
  }
  if (const auto query = split_suffix(url, url.find('?'))) {
    if (query != "durability=unchecked") throw_invalid_url("the URL has an unknown option");
    address.check_durability = false;
  }
  if (const auto database = split_suffix(url, url.find('/')); database && !database->empty())
    address.database = parse_url_number(*database, "the database is not a number up to 65535");
  if (const auto port = split_suffix(url, url.ends_with(']') ? std::string_view::npos : url.rfind(':')))
    address.port = parse_url_number(*port, "the port is not a number up to 65535");
  address.host = url.starts_with('[') && url.ends_with(']') ? url.substr(1, url.size() - 2) : url;
  if (address.host.empty()) throw_invalid_url("the host is missing");
  return address;
} catch (const InputError& error) {
  throw InputError(std::string(error_prefix) + ": " + error.what());
}

}  // namespace tpgr
