#pragma once

#include <cstdint>
#include <expected>
#include <functional>
#include <string>

namespace tpgr {

enum class FailureCause : std::uint8_t {
  kInvalidRequest,
  kNotFound,
  kConflict,  ///< The request is well formed, but contradicts the model or the stored records.
  kInternal,
  kUnavailable,  ///< The store is failing or overloaded, so a retry may succeed.
};

struct Failure {
  FailureCause cause;
  std::string message;
};

inline Failure make_store_failure(const std::exception& cause) {
  return {FailureCause::kUnavailable, std::string("the store is unavailable: ") + cause.what()};
}

template <class T>
using Result = std::expected<T, Failure>;

/// Completes an asynchronous operation. Called exactly once.
template <class T>
using Callback = std::function<void(Result<T>)>;

}  // namespace tpgr
