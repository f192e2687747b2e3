#include "service/service.h"

#include <fmt/format.h>

#include <algorithm>
#include <random>
#include <ranges>

#include "store/record.h"

namespace tpgr::server {
namespace {

/// Bounds the time to rebuild a session. Feedback and events are accepted beyond it.
constexpr std::size_t kMaxDecisionsPerSession = 50'000;
constexpr std::size_t kIdDigits = 16;

using OptionalRecord = std::optional<std::string>;

template <class... Args>
[[noreturn]] void throw_request_error(FailureCause cause, fmt::format_string<Args...> format,
                                      Args&&... args) {
  throw RequestError(cause, fmt::format(format, std::forward<Args>(args)...));
}

std::uint64_t make_random_seed() {
  std::random_device device;
  return std::uint64_t{device()} << 32 | device();
}

std::string get_session_stream(std::string_view session) {
  return "s:" + std::string(session);
}

/// A decision id is "HEX.SESSION", so it identifies its stream. Without a session, it has its own stream.
std::string get_decision_stream(std::string_view decision_id) {
  const bool has_session = decision_id.size() > kIdDigits && decision_id[kIdDigits] == '.';
  return has_session ? get_session_stream(decision_id.substr(kIdDigits + 1))
                     : "d:" + std::string(decision_id);
}

/// Returns whether `feedback`, which has no idempotency key, repeats the item's latest rating in `decision`.
/// A null rating changes nothing, so it repeats any earlier null, and never counts as the latest rating.
bool is_unkeyed_retry(const SessionState::Decision& decision, const ItemFeedback& feedback) {
  for (const ItemFeedback& previous : decision.feedback | std::views::reverse) {
    if (previous.item == feedback.item && previous.rating.has_value() == feedback.rating.has_value())
      return previous.rating == feedback.rating;
  }
  return false;
}

/// Returns whether `request.id` is already stored. Throws RequestError if it was used for other feedback.
bool is_keyed_retry(const SessionState& session_state, const FeedbackRequest& request) {
  const auto found = session_state.feedback_by_key.find(request.id);
  if (found == session_state.feedback_by_key.end()) return false;
  if (found->second == SessionState::KeyedFeedback{request.decision.substr(0, kIdDigits), request.feedback})
    return true;
  throw_request_error(
      FailureCause::kConflict,
      "feedback id {:?} was sent before with another decision, item or rating; give each feedback its own id",
      request.id);
}

/// Fails the batch if any call needs a retry, so that status 200 always means durable.
Result<BatchResponses> merge_batch_results(BatchResponses responses) {
  for (const auto& response : responses) {
    const auto* failure = std::get_if<Failure>(&response);
    if (failure &&
        (failure->cause == FailureCause::kInternal || failure->cause == FailureCause::kUnavailable))
      return std::unexpected(*failure);
  }
  return responses;
}

}  // namespace

Service::Service(Journal& journal, const ModelHolder& models, const Settings& settings,
                 const Dispatch& dispatch)
    : models_(models),
      explore_(settings.explore),
      transactions_(journal, models, settings.cache_bytes, dispatch,
                    settings.post ? settings.post : dispatch),
      slate_generator_(models, settings.seed.value_or(make_random_seed())),
      id_generator_(make_random_seed()) {}

template <class Response>
void Service::run_transaction(const std::string& stream, Callback<Response> callback, auto execute,
                              std::function<bool(CachedStream&)> prepare) {
  const auto response = std::make_shared<Response>();
  auto execute_attempt = [response, execute = std::move(execute)](CachedStream& cached) {
    return execute(cached, *response = {});
  };
  auto on_complete = [response, callback = std::move(callback)](const std::optional<Failure>& failure) {
    failure ? callback(std::unexpected(*failure)) : callback(std::move(*response));
  };
  transactions_.run_transaction(stream,
                                {std::move(execute_attempt), std::move(on_complete), std::move(prepare)});
}

void Service::check_rating(const ItemFeedback& feedback) const {
  if (feedback.rating) models_.get_current()->model.check_value(*feedback.rating);
}

void Service::note_if_unknown(const std::string& item, WriteResponse& response) const {
  if (!models_.get_current()->model.has_item(item))
    response.notes.push_back(fmt::format("item {:?} is not in the model's catalog", item));
}

void Service::recommend(RecommendRequest request, Callback<RecommendResponse> callback) {
  request.explore = explore_;
  std::string id = fmt::format("{:0{}x}{}{}", id_generator_(), kIdDigits, request.session.empty() ? "" : ".",
                               request.session);
  const std::string stream = get_decision_stream(id);
  const auto task = std::make_shared<SlateTask>(std::move(request));
  auto execute = [this, task, id = std::move(id)](CachedStream& cached, RecommendResponse& response) {
    if (cached.state.decisions.rows().size() >= kMaxDecisionsPerSession) {
      throw_request_error(FailureCause::kConflict,
                          "this session has reached the limit of {} decisions; erase it or start another",
                          kMaxDecisionsPerSession);
    }
    const CachedStream& control = transactions_.get_control_stream();
    response = slate_generator_.generate_slate(*task, cached, control.state.hidden);
    response.decision = id;
    return encode_decision(id.substr(0, kIdDigits), task->request, response.items,
                           response.loaded_model->info.checksum, explore_, control.version.end);
  };
  run_transaction(stream, std::move(callback), std::move(execute), [this, task](CachedStream& cached) {
    return slate_generator_.replay_slice(*task, cached);
  });
}

void Service::add_feedback(FeedbackRequest request, Callback<WriteResponse> callback) {
  const std::string stream = get_decision_stream(request.decision);
  auto execute = [this, request = std::move(request)](CachedStream& cached,
                                                      WriteResponse& response) -> OptionalRecord {
    if (!request.id.empty() && is_keyed_retry(cached.state, request)) return {};
    const auto* decision = cached.state.decisions.find(request.decision.substr(0, kIdDigits));
    if (decision == nullptr) {
      throw_request_error(FailureCause::kNotFound,
                          "decision {:?} is unknown: it was never served, or has expired or been erased",
                          request.decision);
    }
    if (!std::ranges::contains(decision->items, request.feedback.item)) {
      throw_request_error(FailureCause::kConflict,
                          "item {:?} was not in that decision; send it to /v1/events", request.feedback.item);
    }
    if (request.id.empty() && is_unkeyed_retry(*decision, request.feedback)) return {};
    check_rating(request.feedback);
    response.changed = true;
    return encode_feedback(decision->id, request.feedback, request.id);
  };
  run_transaction(stream, std::move(callback), std::move(execute));
}

void Service::add_event(EventRequest request, Callback<WriteResponse> callback) {
  const std::string stream = get_session_stream(request.session);
  auto execute = [this, request = std::move(request)](CachedStream& cached,
                                                      WriteResponse& response) -> OptionalRecord {
    if (const auto found = cached.state.events.find(request.id); found != cached.state.events.end()) {
      if (found->second == request.feedback) return {};
      throw_request_error(
          FailureCause::kConflict,
          "event {:?} was sent before with another item, rating or time; give each event its own id",
          request.id);
    }
    check_rating(request.feedback);
    note_if_unknown(request.feedback.item, response);
    response.changed = true;
    return encode_event(request.id, request.feedback);
  };
  run_transaction(stream, std::move(callback), std::move(execute));
}

void Service::run_batch(std::vector<BatchCall> calls, Callback<BatchResponses> callback) {
  struct BatchProgress {
    BatchResponses responses;
    std::size_t pending_count;
    Callback<BatchResponses> callback;
  };
  if (calls.empty()) return callback(BatchResponses());
  const auto progress =
      std::make_shared<BatchProgress>(BatchResponses(calls.size()), calls.size(), std::move(callback));
  transactions_.run_batched([&] {
    for (std::size_t index = 0; index < calls.size(); ++index) {
      const auto store_result = [progress, index](auto result) {
        if (result) {
          progress->responses[index] = *std::move(result);
        } else {
          progress->responses[index] = result.error();
        }
        if (--progress->pending_count == 0)
          progress->callback(merge_batch_results(std::move(progress->responses)));
      };
      if (auto* recommend_request = std::get_if<RecommendRequest>(&calls[index])) {
        recommend(std::move(*recommend_request), store_result);
      } else if (auto* feedback_request = std::get_if<FeedbackRequest>(&calls[index])) {
        add_feedback(std::move(*feedback_request), store_result);
      } else {
        add_event(std::get<EventRequest>(std::move(calls[index])), store_result);
      }
    }
  });
}

void Service::get_history(const std::string& session, Callback<std::vector<ItemFeedback>> callback) {
  const auto execute = [this](CachedStream& cached, std::vector<ItemFeedback>& history) {
    history = merge_history(models_.get_current()->model, cached.state.history);
    return std::nullopt;
  };
  run_transaction(get_session_stream(session), std::move(callback), execute);
}

void Service::erase_session(const std::string& session, Callback<WriteResponse> callback) {
  transactions_.erase(get_session_stream(session),
                      [callback = std::move(callback)](const Result<bool>& result) {
                        callback(result.transform([](bool changed) { return WriteResponse{changed}; }));
                      });
}

void Service::set_hidden(std::string item, bool hidden, Callback<WriteResponse> callback) {
  auto execute = [this, item = std::move(item), hidden](CachedStream& cached, WriteResponse& response) {
    note_if_unknown(item, response);
    response.changed = cached.state.hidden.get_items().contains(item) != hidden;
    return response.changed ? OptionalRecord(encode_hiding(item, hidden)) : std::nullopt;
  };
  run_transaction(std::string(kControlStream), std::move(callback), std::move(execute));
}

void Service::get_hidden_items(Callback<std::vector<std::string>> callback) {
  const auto execute = [](CachedStream& cached, std::vector<std::string>& items) {
    items.assign_range(cached.state.hidden.get_items());
    return std::nullopt;
  };
  run_transaction(std::string(kControlStream), std::move(callback), execute);
}

}  // namespace tpgr::server
