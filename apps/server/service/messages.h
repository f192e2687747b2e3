// The service's requests and responses. Requests have validated sizes and contain valid UTF-8.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "service/model_holder.h"
#include "store/result.h"
#include "tpgr/request.h"

namespace tpgr::server {

/// The service sets `explore`. With `history`, the request is stateless: the session's history is not read,
/// and the impressions are not added to it.
struct RecommendRequest : Request {
  std::string session;  ///< Empty for an anonymous user.
  bool explain = false;
};

struct RecommendResponse {
  std::string decision;
  std::shared_ptr<const LoadedModel> loaded_model;  ///< Owns the ids and titles of `items`.
  std::vector<Recommendation> items;
  std::vector<std::vector<PathStep>> paths;  ///< One per item if `explain` was set.
  std::vector<std::string> notes;
};

struct FeedbackRequest {
  std::string decision;
  ItemFeedback feedback;
  std::string id;  ///< The idempotency key; empty if none was given.
};

struct EventRequest {
  std::string id;
  std::string session;
  ItemFeedback feedback;
};

struct WriteResponse {
  bool changed;  ///< False for a duplicate request.
  std::vector<std::string> notes;
};

using BatchCall = std::variant<RecommendRequest, FeedbackRequest, EventRequest>;
using BatchResponses = std::vector<std::variant<WriteResponse, RecommendResponse, Failure>>;

}  // namespace tpgr::server
