#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "http/http_message.h"
#include "http/limits.h"

namespace tpgr::server {

/// A listening socket that assigns connections round-robin to event loops, each with its own thread.
class Network {
 public:
  using Task = std::function<void()>;

  /// Throws InputError if it cannot listen on `host` and `port`.
  Network(const std::string& host, std::uint16_t port, std::size_t loop_count,
          ConnectionTimeouts timeouts = {});
  ~Network();

  /// `handlers` has one entry per event loop.
  void start(std::vector<RequestHandler> handlers);
  /// Stops accepting connections, and waits for the requests in progress. No task runs afterward.
  void stop();

  /// Returns a function that runs a task on the loop: inline if called on that loop, and queued otherwise.
  std::function<void(Task)> make_dispatcher(std::size_t loop_index);
  /// Queues `task`, even if called on that loop.
  void post(std::size_t loop_index, Task task);
  /// Runs slow tasks sequentially on a thread that serves no connections.
  void run_in_background(Task task);

  std::string get_url() const;
  std::size_t get_connection_count() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace tpgr::server
