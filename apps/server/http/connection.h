// Only Beast's parser is used. Its streams and serializers are slower to compile and to run than formatting
// five headers directly.
#pragma once

#include <utility>
// Asio 1.74 needs <utility> first.
#include <boost/asio/io_context.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <boost/beast/core/flat_static_buffer.hpp>
#include <boost/beast/http/parser.hpp>
#include <boost/beast/http/string_body.hpp>

#include "http/http_message.h"
#include "http/limits.h"

namespace tpgr::server {

namespace asio = boost::asio;
using ErrorCode = boost::system::error_code;
using Executor = asio::io_context::executor_type;
using Socket = asio::basic_stream_socket<asio::ip::tcp, Executor>;
using SteadyClock = std::chrono::steady_clock;

/// Handles one client's requests sequentially. Use it only on its socket's event loop.
class Connection : public std::enable_shared_from_this<Connection> {
 public:
  Connection(Socket socket, const RequestHandler& handler, const ConnectionTimeouts& timeouts,
             std::function<void(Connection&)> on_close);

  void start();
  /// Sends `error` and closes the connection.
  void reject(HttpError error);
  /// Must be called periodically. It replaces a timer per request.
  void enforce_deadline(SteadyClock::time_point now);
  /// Closes the connection after the response to the current request, if any.
  void drain();
  /// Returns when the connection began to wait for a request, or time_point::max() if it is not waiting.
  SteadyClock::time_point get_idle_start() const;
  void close();

 private:
  enum class Phase { kAccepted, kIdle, kReading, kProcessing, kWriting, kClosing };

  void enter_phase(Phase phase, SteadyClock::duration timeout);
  void await_request();
  void read_input();
  void on_read(ErrorCode error, std::size_t bytes);
  void parse_input();
  void dispatch_request();
  void send_response(const HttpResponse& response);
  void write_output(std::string_view bytes, void (Connection::*on_written)());
  void write_shared_body() { write_output(*shared_body_, &Connection::on_response_written); }
  void extend_send_deadline(SteadyClock::time_point now);
  void on_response_written();

  Socket socket_;
  ErrorCode ignored_error_;  ///< Selects the overloads of Asio that do not throw.
  const RequestHandler& handler_;
  const ConnectionTimeouts& timeouts_;
  std::function<void(Connection&)> on_close_;
  Phase phase_ = Phase::kAccepted;
  SteadyClock::time_point deadline_ = SteadyClock::now() + kTransferTimeout;
  SteadyClock::time_point shutdown_deadline_ = SteadyClock::time_point::max();
  bool should_close_ = false;  ///< After the current response.
  std::uint64_t response_count_ = 0;
  std::size_t header_bytes_ = 0;
  std::optional<boost::beast::http::request_parser<boost::beast::http::string_body>> parser_;
  HttpRequest request_;  ///< Points into `parser_`.
  std::string output_;
  std::shared_ptr<const std::string> shared_body_;  ///< Sent after `output_`.
  std::size_t written_bytes_ = 0;                   ///< Of the write in progress.
  std::size_t send_progress_ = 0;  ///< `written_bytes_` minus the unacknowledged bytes, at the last check.
  boost::beast::flat_static_buffer<kMaxHeaderBytes> input_;
};

}  // namespace tpgr::server
