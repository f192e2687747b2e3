// Iterates over a log's steps with a policy, for off-policy evaluation and the promotion test.
#pragma once

#include <ranges>
#include <vector>

#include "base/parallel.h"
#include "decision_log/replay.h"
#include "policy/exploration.h"

namespace tpgr {

/// Calls `callback(session, sampler, step)` for each step that is not `kSkipped`. `sampler` is the policy's
/// distribution for that position, or null if no item is eligible. A slate for which `should_skip` returns
/// true is only added to the history.
void for_each_step(const LogReplay& replay, size_t session_index, PolicySession& session, double explore,
                   const auto& callback,
                   const std::function<bool(std::span<const LoggedStep>)>& should_skip = {}) {
  replay.replay_session(session_index, session, [&](const DecisionContext& context) {
    if (should_skip && should_skip(context.slate)) return;
    SlateSampler sampler(context.session, context.eligible, context.slate.size(), explore);
    for (const LoggedStep& step : context.slate) {
      if (step.status != LoggedStep::kSkipped)
        callback(context.session, sampler.exhausted() ? nullptr : &sampler, step);
      if (step.item != kNone && &step != &context.slate.back() && !sampler.exhausted())
        sampler.advance(step.item);
    }
  });
}

/// Returns NaN if `item` is kNone.
inline float predict_reward(const PolicySession& session, ItemId item) {
  return item == kNone ? NAN : session.predict_reward(item);
}

/// Calls `collect_block(begin, end, steps)` on blocks of sessions in parallel, and concatenates the steps.
template <class Step>
std::vector<Step> collect_steps(const DecisionTable& log, const auto& collect_block) {
  constexpr size_t kSessionsPerBlock = 64;
  std::vector<std::vector<Step>> blocks(ceil_div(log.session_count(), kSessionsPerBlock));
  parallel_blocks(log.session_count(), kSessionsPerBlock, [&](size_t begin, size_t end) {
    collect_block(begin, end, blocks[begin / kSessionsPerBlock]);
  });
  return blocks | std::views::join | std::ranges::to<std::vector>();
}

/// Renumbers the sessions of `steps` from 0, without gaps.
std::vector<std::int64_t> get_dense_session_indices(const auto& steps) {
  std::vector<std::int64_t> indices(steps.size());
  for (size_t step = 1; step < steps.size(); ++step)
    indices[step] = indices[step - 1] + (steps[step].session_index != steps[step - 1].session_index);
  return indices;
}

}  // namespace tpgr
