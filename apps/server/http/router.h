#pragma once

#include <chrono>
#include <span>

#include "http/access_control.h"
#include "http/metrics.h"
#include "http/model_file_cache.h"
#include "http/request_parser.h"
#include "http/responses.h"
#include "learning/deployment.h"
#include "service/service.h"

namespace tpgr::server {

/// Routes one event loop's HTTP requests to its Service, and encodes the responses.
class Router {
 public:
  struct Dependencies {
    const AccessControl& access_control;
    const ModelHolder& models;
    Deployment& deployment;
    Metrics& metrics;
    Journal& journal;
    Dispatch run_in_background;  ///< Runs slow tasks off the event loops.
    std::function<std::size_t()> get_connection_count;
    /// Used only through `run_in_background`.
    std::shared_ptr<ModelFileCache> model_files = std::make_shared<ModelFileCache>();
  };

  Router(const Dependencies& dependencies, const Service::Settings& settings, const Dispatch& dispatch);

  void handle_request(const HttpRequest& request, ResponseCallback respond);

 private:
  /// A request in progress.
  struct Exchange {
    ResponseCallback respond;
    RouteMetrics* route_metrics;
    std::chrono::steady_clock::time_point start_time;
  };
  struct RouteInput {
    std::string_view body;
    std::string id;  ///< The decoded {id} of the path.
    const Exchange& exchange;
  };
  struct Route {
    std::string_view method;
    std::string_view path;  ///< May end in {id}.
    void (*handler)(Router& router, const RouteInput& input);
    Access access = Access::kAuthenticated;
    HttpResponse static_response;  ///< Sent if `handler` is null.
  };

  static std::span<const Route> get_routes();

  void route_request(const HttpRequest& request, Exchange& exchange);
  void reject_unknown_route(std::string_view path, const Exchange& exchange);
  void send_response(const Exchange& exchange, const HttpResponse& response);
  void send_error(const Exchange& exchange, const HttpError& error, std::string_view headers = {});
  template <class T>
  void send_result(const Exchange& exchange, const Result<T>& result);
  /// Returns a `Callback<T>`, for any T, that sends the result.
  auto make_callback(const Exchange& exchange);

  ModelResponse describe_model() const;
  /// Sends the result of `task`, which may take seconds to read, copy or free a model.
  void respond_in_background(const Exchange& exchange, auto task);
  void swap_model(const Exchange& exchange, void (Deployment::*swap)());

  Dependencies dependencies_;
  double explore_;
  Dispatch dispatch_;
  Service service_;
  RequestParser parser_;
  std::string body_;
  std::vector<RouteMetrics> route_metrics_;  ///< One per route, and a last one for unknown routes.
  std::size_t reported_session_count_ = 0;
};

}  // namespace tpgr::server
