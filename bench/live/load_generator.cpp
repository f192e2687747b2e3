// Runs simulated sessions against `tpgr serve` on loopback. Each session requests one item at a time.
// Prints one JSON line per window of decisions, and one at each model's first decision.

#include <fmt/compile.h>
#include <fmt/format.h>

#include <algorithm>
#include <boost/asio/io_context.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/steady_timer.hpp>
#include <boost/asio/write.hpp>
#include <boost/beast/core/flat_buffer.hpp>
#include <boost/beast/http/read.hpp>
#include <boost/beast/http/string_body.hpp>
#include <chrono>
#include <cstdio>
#include <deque>
#include <fstream>
#include <map>
#include <stdexcept>
#include <string>
#include <unordered_set>
#include <vector>

namespace {

namespace asio = boost::asio;
namespace http = boost::beast::http;
using Clock = std::chrono::steady_clock;

constexpr std::size_t kWindow = 10'000;

struct Rating {
  int item = 0;
  float value = 0;
  float reward = 0;
};
using Ratings = std::vector<Rating>;  // Sorted by item. Compact, because the server shares the CPU cache.

struct Traffic {
  std::map<std::string, Ratings> users;
  std::vector<std::string> session_users;
  int steps = 0;
  double rate = 0;        // Maximum decisions per second; 0 means no limit.
  std::size_t batch = 1;  // Concurrent sessions per connection.
};

std::ifstream open_file(const char* path) {
  std::ifstream file(path);
  if (!file) throw std::runtime_error(fmt::format("cannot read {}", path));
  return file;
}

Traffic read_traffic(const char* ratings_path, const char* sessions_path) {
  Traffic traffic;
  std::string user;
  Rating rating;
  for (auto file = open_file(ratings_path); file >> user >> rating.item >> rating.value >> rating.reward;) {
    traffic.users[user].push_back(rating);
  }
  for (auto& [name, ratings] : traffic.users) std::ranges::sort(ratings, {}, &Rating::item);
  for (auto file = open_file(sessions_path); file >> user;) traffic.session_users.push_back(user);
  return traffic;
}

/// Returns the string value after `prefix`, and advances `replies` to it. The ids here are alphanumeric, so a
/// substring search is enough, and it is cheaper than parsing.
std::string_view read_next_field(std::string_view& responses, std::string_view prefix) {
  const std::size_t found = responses.find(prefix);
  if (found == std::string::npos) throw std::runtime_error(fmt::format("no {} in {}", prefix, responses));
  responses.remove_prefix(found + prefix.size());
  return responses.substr(0, responses.find('"'));
}

/// State shared by all clients: the session counter, the rate limiter and the reward statistics.
class LoadCoordinator {
 public:
  explicit LoadCoordinator(const Traffic& traffic) : traffic_(traffic) {}

  std::size_t take_next_session() { return next_session_++; }

  Clock::time_point schedule_decisions(std::size_t decisions) {
    const std::chrono::duration<double> due((requested_count_ += decisions) / traffic_.rate);
    return start_ + std::chrono::round<Clock::duration>(due);
  }

  void record(std::string_view model, double reward) {
    if (model != latest_model_) {
      latest_model_ = model;
      if (models_.insert(latest_model_).second) report(fmt::format(R"("model":"{}")", model));
    }
    window_reward_ += reward;
    ++decisions_;
    ++window_size_;
    const std::size_t remaining = traffic_.session_users.size() * traffic_.steps - decisions_;
    if (remaining == 0 ||
        (window_size_ >= kWindow && remaining >= kWindow)) {  // The last window takes the remainder.
      report(fmt::format(R"("reward":{})", window_reward_ / window_size_));
      window_size_ = 0;
      window_reward_ = 0;
    }
  }

 private:
  void report(const std::string& field) const {
    const double seconds = std::chrono::duration<double>(Clock::now() - start_).count();
    fmt::print("{{\"decisions\":{},\"seconds\":{},{}}}\n", decisions_, seconds, field);
    std::fflush(stdout);
  }

  const Traffic& traffic_;
  Clock::time_point start_ = Clock::now();
  std::size_t next_session_ = 0;
  std::size_t requested_count_ = 0;
  std::size_t decisions_ = 0;
  std::size_t window_size_ = 0;
  double window_reward_ = 0;
  std::string latest_model_;
  std::unordered_set<std::string> models_;
};

/// Runs one session after another until none is left.
class SimulatedClient {
 public:
  SimulatedClient(const Traffic& traffic, LoadCoordinator& coordinator)
      : traffic_(traffic), coordinator_(coordinator) {}

  /// Returns an empty string if no session is left.
  std::string make_recommend_request() {
    if (steps_taken_++ % traffic_.steps == 0) {
      session_ = coordinator_.take_next_session();
      ratings_ = session_ < traffic_.session_users.size()
                     ? &traffic_.users.at(traffic_.session_users[session_])
                     : nullptr;
    }
    return ratings_ == nullptr ? "" : fmt::format(FMT_COMPILE(R"({{"session":"v{}","k":1}})"), session_);
  }

  /// Consumes the response to this client's last request. Returns an empty string if it has no rating.
  std::string make_feedback_request(std::string_view& responses) {
    if (ratings_ == nullptr) return "";
    const std::string_view decision = read_next_field(responses, R"("decision":")");
    const std::string_view model = read_next_field(responses, R"("model":")");
    const int item = std::stoi(std::string(read_next_field(responses, R"("item":")")));
    const auto known = std::ranges::equal_range(*ratings_, item, {}, &Rating::item);
    coordinator_.record(model, known.empty() ? 0 : known.front().reward);
    if (known.empty()) return "";
    return fmt::format(FMT_COMPILE(R"({{"decision":"{}","item":"{}","rating":{}}})"), decision, item,
                       known.front().value);
  }

 private:
  const Traffic& traffic_;
  LoadCoordinator& coordinator_;
  const Ratings* ratings_ = nullptr;
  std::size_t session_ = 0;
  std::size_t steps_taken_ = 0;
};

/// With one client, sends one HTTP request per call. With several, sends their calls to /v1/batch.
class Connection {
 public:
  Connection(asio::io_context& loop, const asio::ip::tcp::endpoint& server, const Traffic& traffic,
             LoadCoordinator& coordinator)
      : socket_(loop),
        timer_(loop),
        traffic_(traffic),
        coordinator_(coordinator),
        clients_(traffic.batch, {traffic, coordinator}) {
    socket_.connect(server);
    socket_.set_option(asio::ip::tcp::no_delay(true));
  }

  void step() {
    const auto send = clients_.size() == 1 ? &Connection::send_recommend : &Connection::send_batch;
    if (traffic_.rate == 0) return (this->*send)();
    timer_.expires_at(coordinator_.schedule_decisions(clients_.size()));
    timer_.async_wait([this, send](const boost::system::error_code&) { (this->*send)(); });
  }

 private:
  void send_recommend() {
    if (const std::string request = clients_.front().make_recommend_request(); !request.empty())
      post("/v1/recommend", request, &Connection::send_feedback);
  }

  void send_feedback() {
    std::string_view response = response_.body();
    const std::string feedback = clients_.front().make_feedback_request(response);
    feedback.empty() ? step() : post("/v1/feedback", feedback, &Connection::step);
  }

  /// Sends each client's feedback on the previous batch, followed by its next request.
  void send_batch() {
    std::string calls;
    const auto add = [&](std::string_view name, const std::string& call) {
      if (!call.empty())
        calls.append(calls.empty() ? "{\"" : ",{\"").append(name).append("\":").append(call) += '}';
    };
    std::string_view responses = response_.body();
    if (!responses.empty() && !responses.ends_with(R"("failed":0})"))
      throw std::runtime_error(fmt::format("a call failed: {}", responses));
    for (SimulatedClient& client : clients_) {
      add("feedback", client.make_feedback_request(responses));
      add("recommend", client.make_recommend_request());
    }
    if (!calls.empty()) post("/v1/batch", R"({"calls":[)" + calls + "]}", &Connection::step);
  }

  void post(const char* route, const std::string& body, void (Connection::*on_response)()) {
    const std::string request = fmt::format(
        "POST {} HTTP/1.1\r\nHost: 127.0.0.1\r\nContent-Length: {}\r\n\r\n{}", route, body.size(), body);
    asio::write(socket_, asio::buffer(request));
    response_ = {};
    http::async_read(socket_, buffer_, response_,
                     [this, route, on_response](const boost::system::error_code& error, std::size_t) {
                       if (error || response_.result() != http::status::ok) {
                         throw std::runtime_error(
                             fmt::format("{} failed: {}", route, error ? error.message() : response_.body()));
                       }
                       (this->*on_response)();
                     });
  }

  asio::ip::tcp::socket socket_;
  asio::steady_timer timer_;
  const Traffic& traffic_;
  LoadCoordinator& coordinator_;
  std::vector<SimulatedClient> clients_;
  boost::beast::flat_buffer buffer_;
  http::response<http::string_body> response_;
};

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 8)
    throw std::runtime_error(
        "usage: bench_load_generator PORT RATINGS SESSIONS STEPS RATE CONNECTIONS BATCH");
  const asio::ip::tcp::endpoint server(asio::ip::address_v4::loopback(), std::stoi(argv[1]));
  Traffic traffic = read_traffic(argv[2], argv[3]);
  traffic.steps = std::stoi(argv[4]);
  traffic.rate = std::stod(argv[5]);
  traffic.batch = std::stoul(argv[7]);

  LoadCoordinator coordinator(traffic);
  asio::io_context loop(1);
  std::deque<Connection> connections;
  for (int remaining = std::stoi(argv[6]); remaining > 0; --remaining)
    connections.emplace_back(loop, server, traffic, coordinator).step();
  loop.run();
} catch (const std::exception& error) {
  std::fprintf(stderr, "bench_load_generator: %s\n", error.what());
  return 1;
}
