#include "models/two_stage/online/sequence_learning.h"

#include "models/two_stage/online/off_policy_gradient.h"
#include "models/two_stage/sequence/sru_encoder.h"
#include "models/two_stage/sequence_training/sequence_nodes.h"
#include "models/two_stage/sequence_training/sequence_update.h"
#include "models/two_stage/training/index_builder.h"

namespace tpgr {
namespace {

void append_user(std::span<const Event> events, EventLog& log) {
  for (const Event& event : events) {
    log.rows.entries.push_back({event.item, event.was_skipped ? kNoValue : event.reward.value_or(kNoValue)});
    log.times.push_back(event.time);
  }
  log.rows.starts.push_back(log.event_count());
}

struct SessionSequence {
  std::vector<Event> history;  ///< The latest events, up to the last slate.
  std::vector<Event>
      new_events;  ///< The impressions to learn from, and other interactions after `latest_time`.
};

SessionSequence read_session_sequence(const LogReplay& replay, size_t session_index, double latest_time) {
  constexpr size_t kMaxContextLength = 48;
  constexpr size_t kMaxSequenceLength = 1000;
  SessionSequence result;
  IndexMap shown_items;
  size_t first_new = SIZE_MAX;
  replay.read_session(session_index, [&](std::span<const Event> history, std::span<const LoggedStep> slate) {
    // Successive histories of a session extend each other, so only the last one is kept.
    first_new = std::min(first_new, history.size());
    result.history.assign_range(history.last(
        std::min({history.size(), history.size() - first_new + kMaxContextLength, kMaxSequenceLength})));
    for (const LoggedStep& step : slate) {
      if (step.status == LoggedStep::kUnknownItem || step.item == kNone) continue;
      shown_items.insert(step.item);
      result.history.push_back({.item = step.item, .reward = step.reward, .time = step.time});
      if (step.status == LoggedStep::kUsed) result.new_events.push_back(result.history.back());
    }
  });
  for (const Event& event : result.history) {
    if (event.reward && event.time > latest_time && shown_items.find(event.item) == kNone)
      result.new_events.push_back(event);
  }
  return result;
}

}  // namespace

SequenceIndex learn_sequences(const ItemIndex& index, const LogReplay& replay,
                              std::span<const size_t> sessions, const Callbacks& callbacks, Random random) {
  SequenceIndex sequence = get_sequence_by_item(index, {}, index.tree.item_count());
  if (sequence.empty()) return sequence;
  EventLog impressions{.rows = {.column_count = sequence.rows()}};
  EventLog histories = impressions;
  for (const size_t session_index : sessions) {
    const SessionSequence session = read_session_sequence(replay, session_index, sequence.latest_time);
    append_user(session.history, histories);
    append_user(session.new_events, impressions);
  }
  // A log that has no times, such as another system's, is still more recent than the training data.
  std::ranges::replace_if(
      impressions.times, [](double time) { return std::isnan(time); }, sequence.latest_time);
  update_from_sessions(sequence, impressions, histories, callbacks, random);
  return sequence;
}

void reinforce_from_log(ItemIndex& index, const LogReplay& replay, std::span<const size_t> sessions,
                        const Callbacks& callbacks, Random random) {
  constexpr size_t kMaxStateCount = 8192;
  constexpr size_t kMaxHistoryLength = 256;
  constexpr double kMaxInversePropensity = 100;
  NodeRewards data;
  SruEncoder encoder(index.sequence);
  for (const size_t session_index : sessions) {
    replay.read_session(
        session_index, [&](std::span<const Event> history, std::span<const LoggedStep> slate) {
          const auto is_rewarded = [](const LoggedStep& step) {
            return step.status == LoggedStep::kUsed && step.reward;
          };
          if (data.state_count() >= kMaxStateCount || std::ranges::none_of(slate, is_rewarded)) return;
          encoder.reset();
          for (SessionClock clock(index.sequence);
               const Event& event : history.last(std::min(history.size(), kMaxHistoryLength))) {
            EncoderInput input{.row = index.get_item_row(event.item),
                               .reward = event.reward,
                               .time = clock.advance(event),
                               .was_skipped = event.was_skipped};
            encoder.update(input);
          }
          if (!encoder.has_input()) return;
          data.states.append(encoder.get_output());
          for (size_t position = 0; position < slate.size(); ++position) {
            const LoggedStep& step = slate[position];
            if (!is_rewarded(step)) continue;
            const double weight = compute_inverse_propensity(
                {.position = position, .probability = step.probability}, slate.size());
            data.add_reward(
                index.tree.item_slot(step.item),
                step.reward.value_or(0) * static_cast<float>(std::min(weight, kMaxInversePropensity)));
          }
        });
  }
  reinforce_sequence_nodes(index, data, callbacks, random);
}

}  // namespace tpgr
