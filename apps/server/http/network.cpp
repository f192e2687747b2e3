#include "http/network.h"

#include <fmt/core.h>
#include <sys/resource.h>

#include <algorithm>
#include <deque>
#include <thread>
#include <unordered_set>

#include "http/connection.h"
// After connection.h, which prepares for Asio.
#include <boost/asio/post.hpp>
#include <boost/asio/steady_timer.hpp>

#include "tpgr/error.h"

namespace tpgr::server {
namespace {

using Timer = asio::basic_waitable_timer<SteadyClock, asio::wait_traits<SteadyClock>, Executor>;

constexpr std::chrono::milliseconds kTickInterval{250};
constexpr std::chrono::milliseconds kShortTickInterval{10};
/// Connections over the limit that can be receiving a 503. Further ones wait in the listen backlog.
constexpr std::size_t kMaxRejectedConnections = 16;

/// Raises RLIMIT_NOFILE, and reserves descriptors for the event loops, the store and a model file.
std::size_t compute_connection_limit(std::size_t loop_count) {
  rlimit file_limit{};
  getrlimit(RLIMIT_NOFILE, &file_limit);
  if (const rlimit raised{file_limit.rlim_max, file_limit.rlim_max}; setrlimit(RLIMIT_NOFILE, &raised) == 0)
    file_limit = raised;
  const std::size_t reserved_descriptors = 24 + 6 * loop_count + kMaxRejectedConnections;
  return file_limit.rlim_cur > reserved_descriptors
             ? std::min<std::size_t>(file_limit.rlim_cur - reserved_descriptors, kMaxConnections)
             : 1;
}

asio::ip::tcp::endpoint parse_endpoint(const std::string& host, std::uint16_t port) {
  ErrorCode error;
  const auto address = asio::ip::make_address(host == "localhost" ? "127.0.0.1" : host, error);
  if (error)
    throw InputError(fmt::format("--host {} is not an IP address; give one such as 127.0.0.1", host));
  return {address, port};
}

}  // namespace

/// Runs until `drain` has been called and the last connection has closed.
struct EventLoop {
  void start() {
    schedule_tick();
    thread = std::thread([this] {
      while (!io.stopped()) {
        try {
          io.run();
        } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the request times out.
        }
      }
    });
  }

  void schedule_tick() {
    timer.expires_after(is_stopping ? kShortTickInterval : kTickInterval);
    timer.async_wait([this](ErrorCode) {
      if (is_stopping && connections.empty()) return io.stop();
      schedule_tick();
      const auto now = SteadyClock::now();
      // Iterates over a copy, because closing a connection erases it from the set.
      for (const auto& connection : std::vector(connections.begin(), connections.end())) {
        if (is_stopping) connection->drain();
        connection->enforce_deadline(now);
      }
    });
  }

  /// Closes the connection that has been idle longest. Returns false if none has been idle long enough.
  bool evict_idle_connection() {
    const auto oldest = std::ranges::min_element(connections, {}, &Connection::get_idle_start);
    if (oldest == connections.end() ||
        (*oldest)->get_idle_start() > SteadyClock::now() - kMinIdleTimeForEviction)
      return false;
    (*oldest)->shared_from_this()->close();  // Closing erases the set's reference.
    return true;
  }

  void post(Network::Task task) { asio::post(io, std::move(task)); }

  void drain() {
    post([this] {
      is_stopping = true;
      timer.cancel();
    });
  }

  asio::io_context io{1};
  Timer timer{io};
  RequestHandler handler;
  std::unordered_set<std::shared_ptr<Connection>> connections;
  bool is_stopping = false;
  std::thread thread;
};

struct Network::State {
  State(std::size_t loop_count, ConnectionTimeouts connection_timeouts)
      : timeouts(connection_timeouts),
        loops(loop_count),
        max_connections(compute_connection_limit(loop_count)) {}

  void accept_next() {
    if (!acceptor.is_open()) return;
    if (open_count >= max_connections + kMaxRejectedConnections) return schedule_accept();
    EventLoop& loop = loops[next_loop_index++ % loops.size()];
    acceptor.async_accept(loop.io.get_executor(), [this, &loop](ErrorCode error, Socket socket) {
      if (error) return schedule_accept();  // An immediate retry would not fix EMFILE.
      const bool is_over_limit = ++open_count > max_connections;
      accept_next();
      admit_connection(loop, std::move(socket), is_over_limit);
    });
  }

  void schedule_accept() {
    retry_timer.expires_after(kShortTickInterval);
    retry_timer.async_wait([this](ErrorCode) { accept_next(); });
  }

  void admit_connection(EventLoop& loop, Socket socket, bool is_over_limit) {
    const auto connection = std::make_shared<Connection>(std::move(socket), loop.handler, timeouts,
                                                         [this, &loop](Connection& closed) {
                                                           loop.connections.erase(closed.shared_from_this());
                                                           --open_count;
                                                         });
    loop.post([this, &loop, connection, is_over_limit, first_index = next_loop_index] {
      loop.connections.insert(connection);
      if (!is_over_limit) return connection->start();
      admit_by_eviction(loop, connection, first_index, loops.size());
    });
  }

  /// Asks up to `loop_count` loops, starting at `loop_index`, to evict an idle connection. Then starts
  /// `connection` on its loop, `owner`, or rejects it if none was evicted.
  void admit_by_eviction(EventLoop& owner, const std::weak_ptr<Connection>& connection,
                         std::size_t loop_index, std::size_t loop_count) {
    if (loop_count == 0) {
      return owner.post([this, connection] {
        if (const auto open_connection = connection.lock())
          open_connection->reject(
              {kUnavailable, fmt::format("too many connections; the limit is {}", max_connections)});
      });
    }
    EventLoop& loop = loops[loop_index % loops.size()];
    loop.post([this, &owner, &loop, connection, loop_index, loop_count] {
      if (!loop.evict_idle_connection())
        return admit_by_eviction(owner, connection, loop_index + 1, loop_count - 1);
      owner.post([connection] {
        if (const auto open_connection = connection.lock()) open_connection->start();
      });
    });
  }

  ConnectionTimeouts timeouts;
  std::deque<EventLoop> loops;
  EventLoop background_loop;
  asio::basic_socket_acceptor<asio::ip::tcp, Executor> acceptor{loops.front().io};
  Timer retry_timer{loops.front().io};
  asio::ip::tcp::endpoint endpoint;
  std::size_t max_connections;
  std::size_t next_loop_index = 0;
  std::atomic<std::size_t> open_count = 0;
};

Network::Network(const std::string& host, std::uint16_t port, std::size_t loop_count,
                 ConnectionTimeouts timeouts)
    : state_(std::make_unique<State>(loop_count, timeouts)) {
  try {
    state_->acceptor = {state_->loops.front().io, parse_endpoint(host, port)};
    state_->endpoint = state_->acceptor.local_endpoint();
  } catch (const boost::system::system_error& error) {
    throw InputError(fmt::format("cannot listen on {} port {}: {}; give another --host or --port", host, port,
                                 error.code().message()));
  }
}

Network::~Network() = default;

void Network::start(std::vector<RequestHandler> handlers) {
  for (std::size_t loop_index = 0; loop_index < handlers.size(); ++loop_index)
    state_->loops[loop_index].handler = std::move(handlers[loop_index]);
  state_->accept_next();
  state_->background_loop.start();
  for (EventLoop& loop : state_->loops) loop.start();
}

void Network::stop() {
  state_->loops.front().post([this] {
    state_->acceptor.close();
    // Posted again, so that a just-accepted connection reaches its loop before the drain.
    state_->loops.front().post([this] {
      for (EventLoop& loop : state_->loops) loop.drain();
    });
  });
  for (EventLoop& loop : state_->loops) loop.thread.join();
  state_->background_loop.drain();
  state_->background_loop.thread.join();
}

std::function<void(Network::Task)> Network::make_dispatcher(std::size_t loop_index) {
  return [&target = state_->loops[loop_index]](Task task) {
    target.io.get_executor().running_in_this_thread() ? task() : target.post(std::move(task));
  };
}

void Network::post(std::size_t loop_index, Task task) {
  state_->loops[loop_index].post(std::move(task));
}

void Network::run_in_background(Task task) {
  state_->background_loop.post(std::move(task));
}

std::string Network::get_url() const {
  const asio::ip::address address = state_->endpoint.address();
  const std::string host = address.is_v6() ? fmt::format("[{}]", address.to_string()) : address.to_string();
  return fmt::format("http://{}:{}", host, state_->endpoint.port());
}

std::size_t Network::get_connection_count() const {
  return state_->open_count;
}

}  // namespace tpgr::server
