#include "http/connection.h"

#include <fmt/compile.h>
#include <linux/sockios.h>
#include <sys/ioctl.h>

#include <boost/asio/write.hpp>
#include <ctime>

#include "http/request_header.h"

namespace tpgr::server {
namespace {

namespace http = boost::beast::http;

/// Closing with unread input resets the connection, which can discard the response.
constexpr std::chrono::seconds kLingerTime{2};
constexpr std::size_t kMaxRetainedOutputBytes = 64 << 10;

/// Returns the value of the Date header, which each thread formats once a second.
std::string_view get_http_date() {
  thread_local std::time_t formatted_time = 0;
  thread_local char text[sizeof "Sun, 06 Nov 1994 08:49:37 GMT"];
  if (const std::time_t now = std::time(nullptr); now != formatted_time) {
    std::tm calendar_time{};
    std::strftime(text, sizeof text, "%a, %d %b %Y %H:%M:%S GMT", gmtime_r(&now, &calendar_time));
    formatted_time = now;
  }
  return {text, sizeof text - 1};
}

HttpError make_parse_error(ErrorCode error) {
  if (error == http::error::body_limit)
    return {kContentTooLarge, fmt::format("the body is too large; the limit is {} bytes", kMaxBodyBytes)};
  if (error == http::error::header_limit)
    return {kHeaderTooLarge, fmt::format("the header is too large; the limit is {} bytes", kMaxHeaderBytes)};
  return {kBadRequest, fmt::format("the request is not valid HTTP: {}", error.message())};
}

}  // namespace

Connection::Connection(Socket socket, const RequestHandler& handler, const ConnectionTimeouts& timeouts,
                       std::function<void(Connection&)> on_close)
    : socket_(std::move(socket)),
      handler_(handler),
      timeouts_(timeouts),
      on_close_(std::move(on_close)),
      parser_(std::in_place) {}

void Connection::start() {
  ErrorCode ignored;
  std::ignore = socket_.set_option(asio::ip::tcp::no_delay(true), ignored);
  await_request();
}

void Connection::reject(HttpError error) {
  should_close_ = true;
  request_.error = std::move(error);
  dispatch_request();
}

void Connection::enforce_deadline(SteadyClock::time_point now) {
  if (phase_ == Phase::kWriting) extend_send_deadline(now);
  if (now < deadline_) return;
  if (phase_ == Phase::kProcessing)
    return reject(
        {kUnavailable, fmt::format("no result after {} seconds; try again", kProcessingTimeout.count())});
  // An exception has broken the callback chain, so there is no operation to cancel.
  if (now > deadline_ + kTransferTimeout) return close();
  ErrorCode ignored;
  std::ignore = socket_.cancel(ignored);
}

/// Progress is measured in acknowledged bytes, because a write to a full socket resumes only after a third
/// of its buffer, which can be megabytes, has drained.
void Connection::extend_send_deadline(SteadyClock::time_point now) {
  int unacknowledged_bytes = 0;
  ioctl(socket_.native_handle(), SIOCOUTQ, &unacknowledged_bytes);
  const std::size_t progress = written_bytes_ - unacknowledged_bytes;
  if (std::exchange(send_progress_, progress) != progress) deadline_ = now + timeouts_.send;
  deadline_ = std::min(deadline_, shutdown_deadline_);
}

SteadyClock::time_point Connection::get_idle_start() const {
  return phase_ == Phase::kIdle ? deadline_ - timeouts_.idle : SteadyClock::time_point::max();
}

void Connection::drain() {
  if (phase_ == Phase::kAccepted) return close();
  should_close_ = true;
  if (phase_ == Phase::kWriting)
    shutdown_deadline_ = std::min(shutdown_deadline_, SteadyClock::now() + kTransferTimeout);
  if (ErrorCode ignored; phase_ == Phase::kIdle && socket_.available(ignored) == 0)
    std::ignore = socket_.cancel(ignored);
}

void Connection::enter_phase(Phase phase, SteadyClock::duration timeout) {
  phase_ = phase;
  deadline_ = SteadyClock::now() + timeout;
}

void Connection::await_request() {
  parser_.emplace();
  parser_->header_limit(kMaxHeaderBytes);
  parser_->body_limit(kMaxBodyBytes);
  header_bytes_ = 0;
  request_ = {};
  enter_phase(Phase::kIdle, timeouts_.idle);
  parse_input();
}

void Connection::read_input() {
  socket_.async_read_some(
      input_.prepare(input_.max_size() - input_.size()),
      [self = shared_from_this()](ErrorCode error, std::size_t bytes) { self->on_read(error, bytes); });
}

void Connection::on_read(ErrorCode error, std::size_t bytes) {
  if (!socket_.is_open()) return;  // The connection was evicted.
  if (phase_ == Phase::kClosing) return error || SteadyClock::now() > deadline_ ? close() : read_input();
  if (phase_ == Phase::kReading && error == asio::error::operation_aborted)
    return reject({kRequestTimeout,
                   fmt::format("the request took over {} seconds to arrive", kTransferTimeout.count())});
  if (phase_ == Phase::kReading && error == asio::error::eof)
    return reject(make_parse_error(http::error::partial_message));
  if (error) return close();
  input_.commit(bytes);
  parse_input();
}

void Connection::parse_input() {
  // Some clients send an empty line after a body.
  const auto is_line_break = [](char byte) { return byte == '\r' || byte == '\n'; };
  while (phase_ == Phase::kIdle && input_.size() > 0 &&
         is_line_break(*static_cast<const char*>(input_.data().data())))
    input_.consume(1);
  if (input_.size() == 0) return read_input();
  if (phase_ == Phase::kIdle) enter_phase(Phase::kReading, kTransferTimeout);
  const bool had_header = parser_->is_header_done();
  ErrorCode error;
  while (!error && !request_.error && !parser_->is_done() && input_.size() > 0) {
    const bool in_header = !parser_->is_header_done();
    const std::size_t consumed_bytes = parser_->put(asio::const_buffer(input_.data()), error);
    input_.consume(consumed_bytes);
    if (!in_header) continue;
    // Beast applies its header limit to each `put` separately.
    header_bytes_ += consumed_bytes;
    if (parser_->is_header_done()) request_ = parse_request_header(parser_->get());
  }
  if (header_bytes_ > kMaxHeaderBytes ||
      (error == http::error::need_more && input_.size() == input_.max_size()))
    error = http::error::header_limit;
  if (error && error != http::error::need_more) return reject(make_parse_error(error));
  if (request_.error || parser_->is_done()) {
    should_close_ = should_close_ || request_.error || !parser_->keep_alive();
    return dispatch_request();
  }
  if (!had_header && parser_->is_header_done() && parser_->get().version() != 10 &&
      boost::beast::iequals(parser_->get()[http::field::expect], "100-continue"))
    return write_output("HTTP/1.1 100 Continue\r\n\r\n", &Connection::read_input);
  read_input();
}

void Connection::dispatch_request() {
  enter_phase(Phase::kProcessing, kProcessingTimeout);
  const auto& message = parser_->get();
  if (request_.method.empty()) {  // The header is incomplete, but the metrics need the route.
    request_.method = to_string_view(message.method_string());
    request_.target = to_string_view(message.target());
  }
  request_.body = message.body();
  handler_(request_,
           [self = shared_from_this(), request_index = response_count_](const HttpResponse& response) {
             if (self->response_count_ == request_index) self->response(response);
           });
}

void Connection::response(const HttpResponse& response) {
  const auto& message = parser_->get();
  const std::string_view connection_header = should_close_             ? "Connection: close\r\n"
                                             : message.version() == 10 ? "Connection: keep-alive\r\n"
                                                                       : "";
  fmt::memory_buffer header_block;
  fmt::format_to(fmt::appender(header_block),
                 FMT_COMPILE("HTTP/1.1 {} {}\r\nDate: {}\r\nContent-Type: {}\r\nContent-Length: {}\r\n"
                             "Cache-Control: no-store\r\nX-Content-Type-Options: nosniff\r\n{}{}\r\n"),
                 response.status,
                 to_string_view(http::obsolete_reason(static_cast<http::status>(response.status))),
                 get_http_date(), response.content_type,
                 response.shared_body ? response.shared_body->size() : response.body.size(),
                 connection_header, response.headers);
  output_.assign(header_block.data(), header_block.size());
  if (message.method() != http::verb::head) {
    shared_body_ = response.shared_body;
    if (!shared_body_) output_ += response.body;
  }
  ++response_count_;
  enter_phase(Phase::kWriting, timeouts_.send);
  write_output(output_, shared_body_ ? &Connection::write_shared_body : &Connection::on_response_written);
}

void Connection::write_output(std::string_view bytes, void (Connection::*on_written)()) {
  const auto record_progress = [this](ErrorCode error, std::size_t written_bytes) {
    written_bytes_ = written_bytes;
    return asio::transfer_all()(error, written_bytes);
  };
  asio::async_write(socket_, asio::buffer(bytes.data(), bytes.size()), record_progress,
                    [self = shared_from_this(), on_written](ErrorCode error, std::size_t) {
                      error ? self->close() : std::invoke(on_written, self);
                    });
}

void Connection::write_shared_body() {
  write_output(*shared_body_, &Connection::on_response_written);
}

void Connection::on_response_written() {
  shared_body_ = nullptr;
  if (output_.capacity() > kMaxRetainedOutputBytes) std::string().swap(output_);
  if (!should_close_) return await_request();
  ErrorCode ignored;
  std::ignore = socket_.shutdown(Socket::shutdown_send, ignored);
  enter_phase(Phase::kClosing, kLingerTime);
  input_.clear();
  read_input();
}

void Connection::close() {
  if (!socket_.is_open()) return;
  ErrorCode ignored;
  std::ignore = socket_.close(ignored);
  on_close_(*this);
}

}  // namespace tpgr::server
