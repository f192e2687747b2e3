#include "decision_log/sessions.h"

#include <fmt/core.h>

#include <cfloat>
#include <map>
#include <ranges>
#include <unordered_set>

#include "dataset/feedback_history.h"
#include "tpgr/error.h"

namespace tpgr {
namespace {

/// A request with its item ids interned, since a log can hold millions of them.
struct InternedRequest {
  struct Feedback {
    std::uint32_t item;
    double rating;  ///< NaN for none.
    double time;
  };

  bool is_stateless = false;
  double time = kNoTime;
  std::vector<Feedback> history;
  std::vector<std::uint32_t> exclude;
  std::uint32_t rules_index = kNone;
  std::uint32_t context_index = kNone;
};

/// Decodes the requests of the decisions in `window`, and fills `log.hiding_changes`, `log.rules` and
/// `log.contexts`.
std::vector<InternedRequest> intern_requests(StoredRecords& stored, const LogOptions& window,
                                             DecisionTable& log) {
  std::vector<bool> hides_any{false};  // Indexed by the count of applied changes.
  for (std::unordered_set<std::string_view> hidden; const Record& record : stored.control) {
    const bool is_eligible = record.kind != Record::kHide;
    log.hiding_changes.push_back({record.feedback.item, is_eligible});
    is_eligible ? void(hidden.erase(record.feedback.item)) : void(hidden.insert(record.feedback.item));
    hides_any.push_back(!hidden.empty());
  }
  std::vector<bool> is_used(stored.requests.size());
  for (const StoredSlate& slate : stored.slates) {
    if (slate.request != kNone && is_in_window(slate, window)) is_used[slate.request] = true;
  }

  using Strings = std::vector<std::string>;
  std::map<std::tuple<size_t, std::optional<Strings>, Strings, bool>, std::uint32_t> rules_indices{
      {{}, kNone}};
  std::vector<InternedRequest> requests(stored.requests.size());
  for (size_t index = 0; index < requests.size(); ++index) {
    auto [request, control_end] = decode_request(stored.requests[index]);
    InternedRequest& interned = requests[index];
    interned.is_stateless = request.history.has_value();
    if (!is_used[index]) continue;
    if (control_end > stored.control.size())
      throw InputError(log.name + ": some hide or unhide records are missing; export the log again");
    interned.time = request.time.value_or(kNoTime);
    if (!request.context.empty())
      interned.context_index = log.contexts.intern(encode_context_request(request.context));
    if (request.history) {
      for (const ItemFeedback& feedback : *request.history)
        interned.history.emplace_back(stored.items.intern(feedback.item), feedback.rating.value_or(NAN),
                                      feedback.time.value_or(kNoTime));
    }
    for (const std::string& item : std::exchange(request.filter.exclude, {}))
      interned.exclude.push_back(stored.items.intern(item));
    const size_t change_count = hides_any[control_end] ? control_end : 0;
    const auto [entry, is_new] = rules_indices.try_emplace(
        {change_count, request.filter.only, request.filter.where, request.repeats}, log.rules.size());
    if (is_new) log.rules.push_back({std::move(request.filter), request.repeats, change_count});
    interned.rules_index = entry->second;
  }
  return requests;
}

/// Builds a table of consecutive sessions, with offsets relative to the block.
class SessionBlock {
 public:
  /// Blocks share `stored`. Each writes only the impression values of its own streams.
  SessionBlock(StoredRecords& stored, const RewardScale& scale, const LogOptions& window,
               std::span<const InternedRequest> requests)
      : stored_(stored), scale_(scale), window_(window), requests_(requests) {}

  void add_session(std::span<const std::uint32_t> records) {
    const size_t first = decisions.size();
    history_.clear();
    matcher_.start_stream();
    follows_stateless_ = false;
    for (const std::uint32_t index : records) {
      const StoredRecord& record = stored_.records[index];
      if (record.is_decision()) {
        add_decision(record);
        continue;
      }
      history_.add(record.index, drop_if_off_scale(record.rating), record.kind == Record::kFeedback,
                   record.event_time);
      if (record.kind == Record::kFeedback && !std::isnan(record.rating)) add_to_reward(record);
    }
    for (LoggedDecision& decision : std::span(decisions).subspan(first)) {
      const size_t stored_first = std::exchange(decision.first_impression, impressions.size());
      for (LoggedImpression item : stored_.impressions.slice(stored_first, decision.impression_count)) {
        if (!std::isnan(item.value)) {
          item.value = static_cast<float>(drop_if_off_scale(item.value));
          off_scale_count += static_cast<size_t>(std::isnan(item.value));
        }
        impressions.push_back(item);
      }
    }
    session_ends.push_back(decisions.size());
  }

  std::vector<std::uint64_t> session_ends;
  std::vector<LoggedDecision> decisions;
  std::vector<LoggedInteraction> interactions;
  std::vector<LoggedImpression> impressions;
  std::vector<std::uint32_t> excluded;
  size_t off_scale_count = 0;

 private:
  static float clamp_to_float(double value) {
    return static_cast<float>(std::clamp<double>(value, -FLT_MAX, FLT_MAX));
  }

  /// Returns NaN for a value that is off the model's scale, as the service does.
  double drop_if_off_scale(double value) const {
    return !std::isnan(value) && is_on_scale(scale_, value) ? value : NAN;
  }

  void add_to_reward(const StoredRecord& feedback) {
    const auto target = matcher_.find(feedback);
    if (target.slate == kNone || !is_in_window(stored_.slates[target.slate], window_)) return;
    if (!is_on_scale(scale_, feedback.rating)) {
      ++off_scale_count;
    } else if (!scale_.is_unrated(feedback.rating)) {
      float& value = stored_.impressions[target.impression].value;
      value = clamp_to_float(merge_feedback(scale_.kind, value, feedback.rating, true).value_or(value));
    }
  }

  void add_decision(const StoredRecord& record) {
    static const InternedRequest default_request;
    const StoredSlate& slate = stored_.slates[record.index];
    const InternedRequest& request = slate.request == kNone ? default_request : requests_[slate.request];
    matcher_.add(record);
    if (is_in_window(slate, window_)) {
      decisions.push_back({.first_interaction = interactions.size(),
                           .first_impression = slate.first_impression,
                           .impression_count = slate.impression_count,
                           .rules_index = request.rules_index,
                           .first_excluded = excluded.size(),
                           .excluded_count = static_cast<std::uint32_t>(request.exclude.size()),
                           .context_index = request.context_index,
                           .finalized_at = slate.finalized_at,
                           .finalized_at_without_timeout = slate.finalized_at_without_timeout,
                           .made_at = to_seconds(record.time),
                           .event_time = record.event_time,
                           .request_time = stored_.is_third_party ? record.event_time : request.time});
      excluded.insert(excluded.end(), request.exclude.begin(), request.exclude.end());
      if (request.is_stateless) {
        request_history_.clear();
        for (const auto& [item, rating, time] : request.history)
          request_history_.add(item, drop_if_off_scale(rating), false, time);
        add_history(request_history_.get_rows(), 0);
      } else {
        const size_t unchanged = history_.take_unchanged_count();
        add_history(history_.get_rows(), follows_stateless_ ? 0 : unchanged);
      }
      follows_stateless_ = request.is_stateless;
    }
    if (request.is_stateless) return;
    for (const LoggedImpression& impression : stored_.get_impressions(slate))
      history_.add(impression.item, drop_if_off_scale(impression.value), false, record.event_time);
  }

  void add_history(std::span<const FeedbackHistory::Row> history, size_t retained_count) {
    decisions.back().retained_count = retained_count;
    decisions.back().appended_count = history.size() - retained_count;
    for (const FeedbackHistory::Row& row : history.subspan(retained_count))
      interactions.push_back({row.item, clamp_to_float(row.value), row.time, row.is_repeat, row.was_skipped});
  }

  StoredRecords& stored_;
  const RewardScale& scale_;
  const LogOptions& window_;
  std::span<const InternedRequest> requests_;
  FeedbackMatcher matcher_{stored_};
  FeedbackHistory history_{scale_};
  FeedbackHistory request_history_{scale_};  // Of a stateless request.
  bool follows_stateless_ = false;
};

void append_block(SessionBlock& block, DecisionTable& log) {
  for (const std::uint64_t end : block.session_ends)
    log.session_offsets.push_back(log.decisions.size() + end);
  for (LoggedDecision& decision : block.decisions) {
    decision.first_interaction += log.interactions.size();
    decision.first_impression += log.impressions.size();
    decision.first_excluded += log.excluded.size();
  }
  log.decisions.append(block.decisions);
  log.interactions.append(block.interactions);
  log.impressions.append(block.impressions);
  log.excluded.append(block.excluded);
}

}  // namespace

std::vector<std::uint32_t> sort_sessions(const StoredRecords& stored, const Groups<std::uint32_t>& streams,
                                         const LogOptions& window) {
  std::vector<std::tuple<Microseconds, std::string_view, std::uint32_t>> sort_keys;
  for (size_t stream = 0; stream < stored.streams.size(); ++stream) {
    const auto records = get_group(streams, stream);
    const auto last = std::find_if(records.rbegin(), records.rend(), [&](std::uint32_t index) {
      const StoredRecord& record = stored.records[index];
      return record.is_decision() && is_in_window(stored.slates[record.index], window);
    });
    if (last != records.rend())
      sort_keys.emplace_back(stored.records[*last].time, stored.streams[stream], stream);
  }
  std::ranges::sort(sort_keys);
  return sort_keys | std::views::elements<2> | std::ranges::to<std::vector>();
}

DecisionTable build_decision_table(StoredRecords stored, const RewardScale& scale, const LogOptions& window) {
  DecisionTable log{.name = stored.name, .since = window.since, .wait = window.wait, .notes = stored.notes};
  const std::vector<InternedRequest> requests = intern_requests(stored, window, log);
  const Groups<std::uint32_t> streams = stored.group_by_stream();
  const std::vector<std::uint32_t> order = sort_sessions(stored, streams, window);
  // Reserving an upper bound avoids reallocation, and untouched memory pages cost nothing.
  log.decisions.reserve(stored.slates.size());
  log.impressions.reserve(stored.impressions.size());
  constexpr size_t kSessionsPerBlock = 128;
  constexpr size_t kSessionsPerBatch = 64 * kSessionsPerBlock;
  size_t off_scale_count = 0;
  for (size_t first = 0; first < order.size(); first += kSessionsPerBatch) {
    const auto batch = std::span(order).subspan(first, std::min(kSessionsPerBatch, order.size() - first));
    std::vector<std::optional<SessionBlock>> blocks(ceil_div(batch.size(), kSessionsPerBlock));
    parallel_blocks(batch.size(), kSessionsPerBlock, [&](size_t begin, size_t end) {
      SessionBlock block(stored, scale, window, requests);
      for (size_t index = begin; index < end; ++index) block.add_session(get_group(streams, batch[index]));
      blocks[begin / kSessionsPerBlock].emplace(std::move(block));
    });
    for (std::optional<SessionBlock>& block : blocks) {
      append_block(*block, log);
      off_scale_count += block->off_scale_count;
    }
  }
  if (off_scale_count > 0) {
    log.notes.push_back(
        fmt::format("feedback values ignored because they are off the model's scale: {}", off_scale_count));
  }
  if (window.until <= stored.now) log.until = window.until;
  log.items = std::move(stored.items);
  return log;
}

}  // namespace tpgr
