// Statistical tests of what a log's rows hold beyond their merged rewards. They take a fraction of a second,
// so a log without any such structure pays nothing for the sequence model.
#pragma once

#include "base/random.h"
#include "dataset/event_log.h"

namespace tpgr {

/// Whether the same pairs of items follow each other more often than in shuffled histories.
bool has_order(const EventLog& events, Random random);
/// Whether the items of the latest events resemble those of recent events more than those of the earliest.
bool has_trends(const EventLog& events);
/// Whether at least 1% of the positive events repeat an item of their user.
bool has_repeats(const EventLog& events);
/// Whether at least 20% of the events are impressions without feedback. Fewer are usually missing values.
bool has_impressions(const EventLog& events);
/// Whether the `item_count` most frequent items have at least two thirds of the positive events.
bool is_concentrated(const EventLog& events, size_t item_count);
/// Returns the mean number of positive events that a user has at one time.
double compute_mean_basket_size(const EventLog& events);

}  // namespace tpgr
