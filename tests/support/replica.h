#pragma once

#include <condition_variable>
#include <deque>

#include "service/service.h"

namespace tpgr::testing {

/// A service with an event loop that runs until the response arrives.
class Replica {
 public:
  Replica(Journal& journal, const server::ModelHolder& models, size_t cache_bytes, double explore = 0,
          std::optional<std::uint64_t> seed = {})
      : service(journal, models, {.explore = explore, .cache_bytes = cache_bytes, .seed = seed},
                [this](std::function<void()> work) {
                  const std::scoped_lock lock(mutex_);
                  queue_.push_back(std::move(work));
                  arrived_.notify_one();
                }) {}

  template <class Response, class Request, class Argument>
  Response send(void (server::Service::*call)(Request, Callback<Response>), const Argument& request) {
    return wait_for<Response>([&](Callback<Response> done) { (service.*call)(request, std::move(done)); });
  }

  template <class Response>
  Response wait_for(const std::function<void(Callback<Response>)>& start) {
    std::optional<Result<Response>> outcome;
    start([&](Result<Response> given) { outcome = std::move(given); });
    while (!outcome) {
      std::unique_lock lock(mutex_);
      arrived_.wait(lock, [&] { return !queue_.empty(); });
      const std::function<void()> work = std::move(queue_.front());
      queue_.pop_front();
      lock.unlock();
      work();
    }
    return outcome->value();
  }

  server::Service service;

 private:
  std::mutex mutex_;
  std::condition_variable arrived_;
  std::deque<std::function<void()>> queue_;
};

}  // namespace tpgr::testing
