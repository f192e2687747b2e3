#pragma once

#include <string>
#include <string_view>

#include "service/messages.h"

namespace tpgr::server {

// These parse a request body strictly, and throw an InputError that names the invalid field.
RecommendRequest parse_recommend(std::string_view body);
FeedbackRequest parse_feedback(std::string_view body);
EventRequest parse_event(std::string_view body);
std::vector<BatchCall> parse_batch(std::string_view body);

/// Percent-decodes and validates an id in a URL path.
std::string parse_path_id(std::string_view encoded);

}  // namespace tpgr::server
