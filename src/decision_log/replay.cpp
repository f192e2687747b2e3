#include "decision_log/replay.h"

#include <fmt/format.h>

#include "base/parallel.h"
#include "policy/filter_rules.h"
#include "store/record.h"

namespace tpgr {

std::vector<std::string> LogCounts::notes() const {
  std::vector<std::string> lines;
  const auto add = [&](std::uint64_t count, std::string_view reason) {
    if (count > 0) lines.push_back(fmt::format("impressions {}: {}", reason, count));
  };
  add(waiting,
      fmt::format("left out because they still wait for their reward (see {})", format_option("wait")));
  add(already_learned, "left out because the model has learned from them");
  add(bad_probability, "left out because their probability is missing, zero or above 1");
  add(unexplored, "left out because their probability was 1, so no other item could have been shown");
  add(unknown_rule, "left out because their filter names an attribute that the model lacks");
  add(unknown_item, "that are not in the model's catalog, and so have a weight of 0");
  return lines;
}

std::string explain_unusable_log(const LogCounts& counts) {
  if (counts.used > 0) return "";
  if (counts.shown == 0) return "the log has no decisions";
  if (counts.unknown_item > 0)
    return "no usable item of the log is in the model; check that the item ids match";
  if (counts.unexplored > 0)
    return fmt::format("the log has no exploration; serve with {} above 0", format_option("explore"));
  if (counts.waiting == counts.shown)
    return fmt::format("every decision still waits for its reward; lower {}, or try later",
                       format_option("wait"));
  return "no impression can be used; see the counts for the reasons";
}

std::vector<std::string> collect_log_notes(const DecisionTable& log, const LogCounts& counts) {
  std::vector<std::string> notes = log.notes;
  std::ranges::move(counts.notes(), std::back_inserter(notes));
  return notes;
}

LogReplay::LogReplay(const ReplayModel& model, const DecisionTable& log, const LearnedLogs& skipped)
    : policy_(model.policy),
      has_context_keys_(!model.policy.list_context_keys().empty()),
      scale_(model.scale),
      log_(log),
      skipped_(skipped.select_for_log(log)),
      model_items_(log.items.size()),
      filters_(model.catalog, model.policy.tree(), log),
      used_step_counts_(log.session_count()) {
  for (size_t item = 0; item < model_items_.size(); ++item)
    model_items_[item] = model.catalog.ids.find(log.items[item]);
  for (size_t session_index = 0; session_index < log.session_count(); ++session_index) {
    for (const LoggedDecision& decision : log.get_session(session_index)) {
      counts_.shown += decision.impression_count;
      for (const LoggedImpression& impression : log.get_impressions(decision)) {
        const auto count = classify_impression(decision, impression);
        ++(counts_.*count);
        if (count == &LogCounts::used) ++used_step_counts_[session_index];
      }
    }
  }
}

std::uint64_t LogCounts::* LogReplay::classify_impression(const LoggedDecision& decision,
                                                          const LoggedImpression& impression) const {
  if (decision.is_pending()) return &LogCounts::waiting;
  if (skipped_.contains(log_, decision)) return &LogCounts::already_learned;
  if (std::isnan(impression.probability) || impression.probability <= 0 || impression.probability > 1)
    return &LogCounts::bad_probability;
  if (impression.probability == 1) return &LogCounts::unexplored;
  if (decision.rules_index != kNone && !filters_.is_valid(decision.rules_index))
    return &LogCounts::unknown_rule;
  return model_items_[impression.item] == kNone ? &LogCounts::unknown_item : &LogCounts::used;
}

EncodedContext LogReplay::encode_context(const LoggedDecision& decision) const {
  if (!has_context_keys_ || decision.context_index == kNone) return {};
  return policy_.encode_context(decode_request(log_.contexts[decision.context_index]).request.context,
                                UnknownKeys::kIgnore);
}

void LogReplay::for_each_decision(size_t session_index, const auto& callback) const {
  std::vector<Event> history;
  std::vector<std::uint32_t> history_sizes{0};  // Indexed by the count of logged interactions.
  std::vector<LoggedStep> slate;
  size_t unchanged_count = 0;
  for (const LoggedDecision& decision : log_.get_session(session_index)) {
    check_interrupt();
    history_sizes.resize(decision.retained_count + 1);
    history.resize(history_sizes.back());
    unchanged_count = std::min(unchanged_count, history.size());
    for (const LoggedInteraction row :
         log_.interactions.slice(decision.first_interaction, decision.appended_count)) {
      if (model_items_[row.item] != kNone)
        history.push_back(
            {model_items_[row.item], to_reward(row.value), row.is_repeat, row.time, row.was_skipped});
      history_sizes.push_back(history.size());
    }
    slate.clear();
    for (const LoggedImpression& impression : log_.get_impressions(decision)) {
      const auto count = classify_impression(decision, impression);
      slate.push_back({model_items_[impression.item], to_reward(impression.value), impression.probability,
                       count == &LogCounts::used           ? LoggedStep::kUsed
                       : count == &LogCounts::unknown_item ? LoggedStep::kUnknownItem
                                                           : LoggedStep::kSkipped,
                       decision.event_time});
    }
    if (std::ranges::all_of(slate,
                            [](const LoggedStep& step) { return step.status == LoggedStep::kSkipped; }))
      continue;
    callback(decision, history, std::exchange(unchanged_count, history.size()), slate);
  }
}

void LogReplay::read_session(size_t session_index, const HistoryCallback& callback) const {
  for_each_decision(session_index,
                    [&](auto&, auto& history, size_t, auto& slate) { callback(history, slate); });
}

void LogReplay::replay_session(size_t session_index, PolicySession& session,
                               const ContextCallback& callback) const {
  for_each_decision(session_index, [&](const LoggedDecision& decision, std::span<const Event> history,
                                       size_t unchanged_count, std::span<const LoggedStep> slate) {
    if (unchanged_count == 0 || unchanged_count < session.event_count()) session.reset();
    for (const Event& event : history.subspan(session.event_count())) session.observe(event);
    session.set_request_time(decision.request_time);
    session.set_request_context(encode_context(decision));

    const bool has_rules = decision.rules_index != kNone;
    const auto filter = has_rules ? filters_.get_filter(decision.rules_index) : nullptr;
    std::optional<Eligibility> eligible =
        get_eligible_items(session, filter.get(), has_rules && log_.rules[decision.rules_index].repeats,
                           decision.excluded_count > 0);
    for (const std::uint32_t item : log_.excluded.slice(decision.first_excluded, decision.excluded_count)) {
      if (model_items_[item] != kNone) eligible->exclude(model_items_[item]);
    }
    callback({session, history, eligible ? *eligible : session.unseen_items(), slate});
  });
}

}  // namespace tpgr
