#pragma once

#include <atomic>
#include <future>
#include <optional>

#include "store/journal.h"
#include "support/redis_server.h"

namespace tpgr::testing {

inline constexpr std::chrono::hours kLongRetention{24};

inline std::string make_numbered_record(std::uint64_t number, std::size_t padding = 0) {
  return R"({"n":)" + std::to_string(number) + std::string(padding, ' ') + "}";
}

/// A blocking client. Its functions return nullopt for FailureCause::kUnavailable.
struct JournalClient {
  std::unique_ptr<Journal> journal;
  std::string last_failure;

  template <class T>
  std::optional<T> await(const std::function<void(Callback<T>)>& call) {
    const auto promise = std::make_shared<std::promise<Result<T>>>();
    call([promise](Result<T> result) { promise->set_value(std::move(result)); });
    const Result<T> result = promise->get_future().get();
    if (result) return *result;
    EXPECT_EQ(result.error().cause, FailureCause::kUnavailable);
    last_failure = result.error().message;
    return std::nullopt;
  }

  std::optional<StreamSlice> try_read(const std::string& stream, std::uint64_t from = 0) {
    return await<StreamSlice>([&](auto callback) { journal->read(stream, from, callback); });
  }
  /// Concatenates the slices from position `from` to the end.
  StreamSlice read(const std::string& stream, std::uint64_t from = 0) {
    StreamSlice slice = try_read(stream, from).value();
    while (slice.next_position) {
      StreamSlice rest = try_read(stream, *slice.next_position).value();
      rest.records.insert(rest.records.begin(), slice.records.begin(), slice.records.end());
      slice = std::move(rest);
    }
    return slice;
  }
  std::optional<bool> append(const std::string& stream, std::uint64_t position,
                             const std::string& record = "{}") {
    const auto committed = await<std::vector<bool>>(
        [&](auto callback) { journal->append({{stream, position, {record}}}, callback); });
    return committed ? std::optional<bool>(committed->at(0)) : std::nullopt;
  }
  std::optional<bool> erase(const std::string& stream) {
    return await<bool>([&](auto callback) { journal->erase(stream, callback); });
  }

  /// Creates `count` streams with pipelined appends. Returns the count of acknowledged appends.
  std::size_t create_streams(const std::string& prefix, std::size_t count, std::size_t padding) {
    std::atomic<std::size_t> acknowledged = 0;
    for (std::size_t i = 0; i < count; ++i) {
      journal->append({{prefix + std::to_string(i), 0, {make_numbered_record(i, padding)}}},
                      [&](const auto& result) {
                        if (result && result->at(0)) ++acknowledged;
                      });
      if (i % 500 == 499 || i + 1 == count) erase("nothing");  // A barrier, since calls complete in order.
    }
    return acknowledged;
  }
};

}  // namespace tpgr::testing
