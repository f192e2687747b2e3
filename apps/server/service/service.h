#pragma once

#include "service/slate_generator.h"

namespace tpgr::server {

/// Implements the session API, independently of HTTP and of the store. Each event loop has one, and all calls
/// and callbacks run on that loop. Callbacks run only once the request's records are durable.
class Service {
 public:
  struct Settings {
    double explore;
    std::size_t cache_bytes;  ///< The capacity of the session cache.
    /// Queues a task even if called on the event loop. Defaults to `dispatch`.
    Dispatch post;
    std::optional<std::uint64_t> seed;  ///< Makes exploration reproducible. Decision ids stay random.
  };

  /// `dispatch` may run its task inline. `journal` and `models` must outlive the service.
  Service(Journal& journal, const ModelHolder& models, const Settings& settings, const Dispatch& dispatch);

  void recommend(RecommendRequest request, Callback<RecommendResponse> callback);
  void add_feedback(FeedbackRequest request, Callback<WriteResponse> callback);
  void add_event(EventRequest request, Callback<WriteResponse> callback);
  /// Runs each session's calls in order. The whole batch fails if any call needs a retry.
  void run_batch(std::vector<BatchCall> calls, Callback<BatchResponses> callback);
  /// The history of an unknown session is empty.
  void get_history(const std::string& session, Callback<std::vector<ItemFeedback>> callback);
  void erase_session(const std::string& session, Callback<WriteResponse> callback);

  /// Applies to every session, thread and replica.
  void set_hidden(std::string item, bool hidden, Callback<WriteResponse> callback);
  void get_hidden_items(Callback<std::vector<std::string>> callback);

  std::size_t get_cached_session_count() const { return transactions_.size(); }

 private:
  /// `execute(cached, response)` fills in the response, and returns the record to append, if any.
  template <class Response>
  void run_transaction(const std::string& stream, Callback<Response> callback, auto execute,
                       std::function<bool(CachedStream&)> prepare = {});
  void check_rating(const ItemFeedback& feedback) const;
  /// An unknown item is not an error, because a later model may have it.
  void note_if_unknown(const std::string& item, WriteResponse& response) const;

  const ModelHolder& models_;
  double explore_;
  TransactionManager transactions_;
  SlateGenerator slate_generator_;
  std::mt19937_64 id_generator_;
};

}  // namespace tpgr::server
