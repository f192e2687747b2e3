// The OpenAPI schema, the error messages and docs/limits.md quote these values.
#pragma once

#include <chrono>
#include <cstddef>

namespace tpgr::server {

inline constexpr std::size_t kMaxBodyBytes = 2 << 20;
inline constexpr std::size_t kMaxHeaderBytes = 32 << 10;
inline constexpr std::size_t kMaxNesting = 8;
inline constexpr std::size_t kMaxK = 1000;
inline constexpr std::size_t kMaxBatchCalls = 1000;
inline constexpr std::size_t kMaxBatchItems = 10 * kMaxK;  ///< The sum of k over a batch's calls.
inline constexpr std::size_t kMaxIdCharacters = 1024;
inline constexpr std::size_t kMaxDecisionCharacters = 2 * kMaxIdCharacters;  ///< Includes the session id.
inline constexpr std::size_t kMaxListLength = 50'000;
inline constexpr std::size_t kMaxWhereRules = 64;
inline constexpr std::size_t kMaxWhereValues = 256;
inline constexpr std::size_t kMaxContextEntries = 128;
inline constexpr std::size_t kMaxConnections = 4096;

/// Above the longest idle timeout of common load balancers, 600 s. If the server closed a connection first,
/// the balancer could send a request on it and report an error.
inline constexpr std::chrono::seconds kDefaultIdleTimeout{620};
/// At the connection limit, a connection that has been idle this long is closed to admit a new one.
inline constexpr std::chrono::seconds kMinIdleTimeForEviction{2};
/// Limits receiving a request, from its first byte, and sending a response during shutdown.
inline constexpr std::chrono::seconds kTransferTimeout{10};
inline constexpr std::chrono::seconds kDefaultSendTimeout{30};
inline constexpr std::chrono::seconds kProcessingTimeout{120};

struct ConnectionTimeouts {
  std::chrono::milliseconds idle = kDefaultIdleTimeout;  ///< Between requests.
  std::chrono::milliseconds send = kDefaultSendTimeout;  ///< Without progress in sending a response.
};

}  // namespace tpgr::server
