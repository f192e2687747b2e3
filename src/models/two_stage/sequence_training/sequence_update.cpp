#include "models/two_stage/sequence_training/sequence_update.h"

#include "base/parallel.h"
#include "models/two_stage/sequence/transition_graph.h"

namespace tpgr {
namespace {

void continue_encoder_after(SequenceIndex& index, const EventLog& events, double time,
                            const Callbacks& callbacks, Random random) {
  if (!index.has_encoder()) return;
  continue_encoder(index, events, {time}, random,
                   [&](const Stage& stage) { return run_inner_stage(stage, callbacks); });
}

}  // namespace

double find_latest_time(const EventLog& events) {
  const std::vector<double> quantiles = compute_time_quantiles(events, 1000);
  if (quantiles.empty()) return 0;
  const size_t tail_count = (quantiles.size() - 1) / 20;
  const double high = quantiles[quantiles.size() - 1 - tail_count];
  const double limit = high + 3 * (high - quantiles[tail_count]);
  double latest = high;
  for (const double time : events.times) {
    if (time > latest && time <= limit) latest = time;
  }
  return latest;
}

void recount_events(SequenceIndex& index, const EventLog& events, bool with_transitions) {
  index.activity.counts = Array<ItemCounts>(events.item_count());
  if (index.time_scale > 0) index.latest_time = index.latest_log_time = find_latest_time(events);
  // The activity is counted on one thread, so the transitions use the others meanwhile.
  parallel_for(2, [&](size_t task) {
    if (task == 0) return index.activity.add_events(events);
    index.transitions = with_transitions ? count_transitions(events) : NeighborGraph();
  });
}

void update_from_log(SequenceIndex& index, const EventLog& events, const Callbacks& callbacks,
                     Random random) {
  report_stage("update: sequences", callbacks);
  continue_encoder_after(index, events, index.latest_log_time, callbacks, random);
  recount_events(index, events, index.has_transitions());
}

void update_from_sessions(SequenceIndex& index, const EventLog& impressions, const EventLog& sessions,
                          const Callbacks& callbacks, Random random) {
  continue_encoder_after(index, sessions, -HUGE_VAL, callbacks, random);
  index.activity.add_events(impressions);
  if (index.time_scale > 0) index.latest_time = std::max(index.latest_time, find_latest_time(impressions));
}

}  // namespace tpgr
