#include "http/router.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "http/assets.h"
#include "http/request_parser.h"
#include "tpgr/error.h"

namespace tpgr::server {
namespace {

constexpr std::string_view kIdPlaceholder = "{id}";
constexpr std::string_view kContentSecurityPolicy =
    "Content-Security-Policy: default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; "
    "img-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'\r\n";

/// If `path` matches `pattern`, returns the value of its {id}, which is empty if the pattern has none.
std::optional<std::string_view> match_path(std::string_view pattern, std::string_view path) {
  if (!pattern.ends_with(kIdPlaceholder))
    return pattern == path ? std::optional(std::string_view()) : std::nullopt;
  pattern.remove_suffix(kIdPlaceholder.size());
  if (!path.starts_with(pattern)) return std::nullopt;
  path.remove_prefix(pattern.size());
  return path.empty() || path.contains('/') ? std::nullopt : std::optional(path);
}

/// Must be called in a catch block.
Failure classify_exception(FailureCause input_error_cause) try {
  throw;
} catch (const StoreUnavailable& error) {
  return {FailureCause::kUnavailable, error.what()};
} catch (const InputError& error) {
  return {input_error_cause, error.what()};
} catch (const std::exception& error) {
  return {FailureCause::kInternal, fmt::format("internal error: {}", error.what())};
}

}  // namespace

template <class T>
void Router::send_result(const Responder& responder, const Result<T>& result) {
  if (!result) return send_error(responder, to_http_error(result.error()));
  if constexpr (std::same_as<T, ModelFile>) {
    send_response(responder, {.content_type = "application/octet-stream",
                              .headers = fmt::format("ETag: \"{}\"\r\n", result->checksum),
                              .shared_body = result->bytes});
  } else {
    encode_response(*result, body_);
    send_response(responder, {kOk, body_});
  }
}

void Router::respond_in_background(const Responder& responder, auto task) {
  shared_.run_in_background([this, responder, task] {
    Result<decltype(task())> result;
    try {
      result = task();
    } catch (const std::exception&) {
      result = std::unexpected(classify_exception(FailureCause::kConflict));
    }
    dispatch_([this, responder, result = std::move(result)] { send_result(responder, result); });
  });
}

std::span<const Router::Route> Router::get_routes() {
  static const std::string schema = render_openapi_schema();
  static const HttpResponse page{kOk, kPageHtml, "text/html; charset=utf-8", kContentSecurityPolicy};
  static const Route routes[] = {
      {"POST", "/v1/recommend",
       [](Router& self, const Call& call) {
         self.service_.recommend(parse_recommend(call.body), call.responder);
       }},
      {"POST", "/v1/feedback",
       [](Router& self, const Call& call) {
         self.service_.add_feedback(parse_feedback(call.body), call.responder);
       }},
      {"POST", "/v1/events",
       [](Router& self, const Call& call) {
         self.service_.add_event(parse_event(call.body), call.responder);
       }},
      {"POST", "/v1/batch",
       [](Router& self, const Call& call) {
         self.service_.run_batch(parse_batch(call.body), call.responder);
       }},
      {"GET", "/v1/sessions/{id}",
       [](Router& self, const Call& call) { self.service_.get_history(call.id, call.responder); }},
      {"DELETE", "/v1/sessions/{id}",
       [](Router& self, const Call& call) { self.service_.erase_session(call.id, call.responder); }},
      {"GET", "/v1/hidden",
       [](Router& self, const Call& call) { self.service_.get_hidden_items(call.responder); }},
      {"PUT", "/v1/hidden/{id}",
       [](Router& self, const Call& call) { self.service_.set_hidden(call.id, true, call.responder); }},
      {"DELETE", "/v1/hidden/{id}",
       [](Router& self, const Call& call) { self.service_.set_hidden(call.id, false, call.responder); }},
      {"GET", "/v1/model",
       [](Router& self, const Call& call) { call.responder(Result<ModelResponse>(self.describe_model())); }},
      {"POST", "/v1/model/reload",
       [](Router& self, const Call& call) { self.swap_model(call.responder, &Deployment::reload); }},
      {"POST", "/v1/model/rollback",
       [](Router& self, const Call& call) { self.swap_model(call.responder, &Deployment::roll_back); }},
      {"GET", "/v1/model/file",
       [](Router& self, const Call& call) {
         self.respond_in_background(call.responder, [&self] {
           return self.shared_.model_files->get_file(*self.shared_.models.get_current());
         });
       }},
      {"GET", "/v1/promotions",
       [](Router& self, const Call& call) {
         self.respond_in_background(call.responder,
                                    [&self] { return self.shared_.deployment.get_manifest(); });
       }},
      {"GET", "/metrics",
       [](Router& self, const Call& call) {
         const Dependencies& shared = self.shared_;
         const std::string text = shared.metrics.format_text(
             shared.models.get_current()->info, shared.get_connection_count(), shared.journal.is_healthy());
         self.send_response(call.responder, {kOk, text, "text/plain; version=0.0.4; charset=utf-8"});
       }},
      {"GET", "/healthz",
       [](Router& self, const Call& call) {
         if (!self.shared_.journal.is_healthy())
           return self.send_error(call.responder, {kUnavailable, "the store is failing"});
         self.send_response(call.responder, {kOk, R"({"status":"ok"})"});
       },
       Access::kPublic},
      {"GET", "/openapi.json", nullptr, Access::kPublic, {kOk, schema}},
      {"GET", "/", nullptr, Access::kPublicCrossSite, page},
      {"GET", "/page.js", nullptr, Access::kPublic, {kOk, kPageScript, "text/javascript; charset=utf-8"}},
      {"GET", "/page.css", nullptr, Access::kPublic, {kOk, kPageStyle, "text/css; charset=utf-8"}}};
  return routes;
}

Router::Router(const Dependencies& dependencies, const Service::Settings& settings, const Dispatch& dispatch)
    : shared_(dependencies),
      explore_(settings.explore),
      dispatch_(dispatch),
      service_(dependencies.journal, dependencies.models, settings, dispatch) {
  for (const Route& route : get_routes())
    route_metrics_.emplace_back(dependencies.metrics, route.method, route.path);
  route_metrics_.emplace_back(dependencies.metrics, "other", "other");
}

void Router::handle_request(const HttpRequest& request, ResponseCallback respond) {
  Responder responder{this, std::move(respond), &route_metrics_.back(), std::chrono::steady_clock::now()};
  try {
    route_request(request, responder);
  } catch (const std::exception&) {
    send_error(responder, to_http_error(classify_exception(FailureCause::kInvalidRequest)));
  }
}

void Router::route_request(const HttpRequest& request, Responder& responder) {
  const std::string_view path = request.target.substr(0, request.target.find('?'));
  const auto found = std::ranges::find_if(get_routes(), [&](const Route& route) {
    return route.method == request.method && match_path(route.path, path);
  });
  const bool is_known = found != get_routes().end();
  responder.route_metrics = &route_metrics_[found - get_routes().begin()];
  if (request.error) return send_error(responder, *request.error);
  if (const auto error =
          shared_.access_control.authorize(request, is_known ? found->access : Access::kPublic))
    return send_error(responder, *error,
                      error->status == kUnauthorized ? "WWW-Authenticate: Bearer\r\n" : "");
  if (!is_known) return reject_unknown_route(path, responder);
  if (found->handler == nullptr) return send_response(responder, found->static_response);
  const std::string_view id = *match_path(found->path, path);
  found->handler(*this, {request.body, id.empty() ? "" : parse_path_id(id), responder});
}

void Router::reject_unknown_route(std::string_view path, const Responder& responder) {
  std::vector<std::string_view> methods;
  for (const Route& route : get_routes())
    if (match_path(route.path, path)) methods.push_back(route.method);
  if (methods.empty())
    return send_error(responder, {kNotFound, "there is no such route; /openapi.json lists them"});
  send_error(responder,
             {kMethodNotAllowed, fmt::format("this route accepts only {}", fmt::join(methods, " or "))},
             fmt::format("Allow: {}\r\n", fmt::join(methods, ", ")));
}

void Router::send_response(const Responder& responder, const HttpResponse& response) {
  const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - responder.start_time;
  responder.route_metrics->record_response(response.status, elapsed.count());
  if (const std::size_t count = service_.get_cached_session_count(); count != reported_session_count_)
    shared_.metrics.cached_sessions += count - std::exchange(reported_session_count_, count);
  responder.callback(response);
}

void Router::send_error(const Responder& responder, const HttpError& error, std::string_view headers) {
  encode_response(error, body_);
  send_response(responder, {.status = error.status, .body = body_, .headers = headers});
}

void Router::swap_model(const Responder& responder, void (Deployment::*swap)()) {
  respond_in_background(responder, [this, swap] {
    (shared_.deployment.*swap)();
    return describe_model();
  });
}

}  // namespace tpgr::server
