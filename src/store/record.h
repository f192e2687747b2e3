// The codec for journal records. docs/server-state.md specifies the format, which later releases must read.
#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <string_view>

#include "tpgr/request.h"

namespace tpgr {

/// Indexed by `Record::Kind`.
inline constexpr std::array<std::string_view, 5> kRecordKindNames{"decision", "feedback", "event", "hide",
                                                                  "unhide"};

/// The fields of a record that determine a session's state.
struct Record {
  enum Kind : std::uint8_t { kDecision, kFeedback, kEvent, kHide, kUnhide };

  Kind kind;
  std::string id;                  ///< Of the decision or event.
  ItemFeedback feedback;           ///< Its `time` is the one that the caller gave, if any.
  std::vector<std::string> items;  ///< Of a decision.
  bool is_stateless = false;       ///< Whether a decision's request had its own history.
  std::string idempotency_key;     ///< Of feedback; empty if the caller gave none.
  std::optional<double> time;      ///< The server's wall clock at writing, in Unix seconds.
};

/// A record for bulk reading. The views are valid until the thread decodes another record.
struct RecordView {
  Record::Kind kind;
  std::string_view id;
  std::string_view idempotency_key;
  std::optional<std::string_view> item;
  std::optional<double> rating;
  std::optional<double> time;        ///< As in Record.
  std::optional<double> event_time;  ///< `Record::feedback.time`.
  std::vector<std::string_view> items;
  std::vector<double> probabilities;  ///< NaN for an element that is not a number.
  bool is_stateless = false;
  std::string request_json;  ///< For `decode_request`. Empty if a decision's request has only defaults.
};

struct RecordedRequest {
  Request request;                ///< With `history`, `filter`, `repeats`, `time` and `context`.
  std::uint64_t control_end = 0;  ///< The length of the control stream, which determines the hidden items.
};

std::string encode_decision(std::string_view id, const Request& request,
                            std::span<const Recommendation> items, std::string_view model_checksum,
                            double explore, std::uint64_t control_end);
std::string encode_feedback(std::string_view decision_id, const ItemFeedback& feedback,
                            std::string_view idempotency_key);
std::string encode_event(std::string_view id, const ItemFeedback& feedback);
std::string encode_hiding(std::string_view item, bool is_hidden);

/// Returns the `RecordView::request_json` of a request that has only `context`. Throws InputError if a key or
/// a value is not UTF-8.
std::string encode_context_request(const Context& context);

/// The count of readable bytes that must follow the input of `decode_record_view`.
inline constexpr std::size_t kRecordPaddingBytes = 64;

/// Both throw std::runtime_error if `json` is malformed or has an unknown type.
Record decode_record(const std::string& json);
const RecordView& decode_record_view(std::string_view padded_json);
/// Throws InputError if `request_json` is malformed.
RecordedRequest decode_request(std::string_view request_json);

}  // namespace tpgr
