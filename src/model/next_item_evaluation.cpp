#include "model/next_item_evaluation.h"

#include <fmt/format.h>

#include <cmath>
#include <set>

#include "evaluation/test_users.h"
#include "io/read_dataset.h"
#include "models/baselines/counting.h"
#include "tpgr/error.h"

namespace tpgr {
namespace {

/// Returns the users file's events on the model's items, without those that a catalog edit erased.
EventLog read_stored_events(const ModelState& model, const UserData& users) {
  EventLog events = make_event_log(users.events, users.times, model.scale);
  events.remap_items(users.map_items(model.catalog.ids, model.users.erased_items), model.catalog.size());
  return events;
}

/// Returns the log's events with the model's item indices. Unknown items get distinct indices after those.
EventLog convert_test_log(const ModelState& model, Log& log) {
  for (SparseEntry& entry : log.rows.entries)
    entry.reward = log.has_values ? entry.reward : static_cast<float>(model.scale.high);
  model.catalog.normalize_ids(log.items, log.summary.notes);
  std::vector<ItemId> indices = model.catalog.find_indices(log.items);
  if (std::ranges::all_of(indices, [](ItemId item) { return item == kNone; })) {
    throw InputError(
        fmt::format("{}: no interaction has an item of the model; check that the item ids match", log.name));
  }
  size_t item_count = model.catalog.size();
  for (ItemId& index : indices) index = index == kNone ? item_count++ : index;
  EventLog events = make_event_log(std::move(log.rows), std::move(log.times), model.scale);
  events.remap_items(indices, item_count);
  return events;
}

/// Adds the `stored` events from before the split time that `events` lacks.
void add_stored_history(std::span<const Event> stored, const TimeSplitRule& rule,
                        std::vector<Event>& events) {
  const auto get_sort_key = [](const Event& event) {
    return std::isnan(event.time) ? -HUGE_VAL : event.time;
  };
  const double split_time = rule.find_split_time(events);
  std::set<std::pair<ItemId, double>> given;
  for (const Event& event : events) {
    given.emplace(event.item, get_sort_key(event));
    // A stored event without a time matches any event of the history on its item.
    if (event.time < split_time) given.emplace(event.item, -HUGE_VAL);
  }
  for (const Event& event : stored) {
    if (get_sort_key(event) < split_time && !given.contains({event.item, get_sort_key(event)}))
      events.push_back(event);
  }
  std::ranges::stable_sort(events, {}, get_sort_key);
}

/// A stored event without a time may be any event on its item, so it counts if that item is a target.
bool is_trained_on_targets(std::span<const Event> stored, const NextItemCase& test_case) {
  return std::ranges::any_of(stored, [&](const Event& event) {
    if (!std::isnan(event.time)) return event.time >= test_case.split_time;
    return std::ranges::contains(test_case.new_targets, event.item) ||
           std::ranges::contains(test_case.repeat_targets, event.item);
  });
}

size_t count_unknown_targets(std::span<const NextItemCase> cases, size_t item_count) {
  const auto is_unknown = [&](ItemId item) { return item >= item_count; };
  size_t count = 0;
  for (const NextItemCase& test_case : cases) {
    count += std::ranges::count_if(test_case.new_targets, is_unknown) +
             std::ranges::count_if(test_case.repeat_targets, is_unknown);
  }
  return count;
}

}  // namespace

Evaluation evaluate_next_items(const ModelState& model, const Source& source, const TimeSplitRule& rule,
                               const EvalOptions& options, const ReadOptions& read_options) {
  const std::shared_ptr<const UserData> users = model.users.load_data();
  Log log = read_training_log(source, read_options, &model.scale);
  require_times(log.times, source.name(), rule.format_option());
  if (users) users->normalize_ids(log.users, log.summary.notes);
  const EventLog given = convert_test_log(model, log);
  const EventLog stored = users ? read_stored_events(model, *users) : EventLog();
  const bool is_training_unknown = !users && model.users.size() > 0;

  std::vector<NextItemCase> held_out_cases;
  std::vector<NextItemCase> trained_cases;
  size_t trained_count = 0;
  std::vector<UserId> test_users = find_active_users(given.rows);
  Random(0).shuffle(test_users);
  std::vector<Event> events;
  for (const UserId user : test_users) {
    given.get_events(user, events);
    std::vector<Event> stored_events;
    if (const UserId stored_user = users ? users->find_user(log.users[user]) : kNone; stored_user != kNone) {
      stored.get_events(stored_user, stored_events);
      add_stored_history(stored_events, rule, events);
    }
    std::optional<NextItemCase> test_case = rule.make_case(events, model.catalog.size());
    if (!test_case) continue;
    const bool is_trained = is_training_unknown || is_trained_on_targets(stored_events, *test_case);
    trained_count += is_trained;
    std::vector<NextItemCase>& cases = is_trained ? trained_cases : held_out_cases;
    if (std::cmp_less(cases.size(), options.users)) cases.push_back(std::move(*test_case));
  }
  const bool is_held_out = !held_out_cases.empty();
  const std::vector<NextItemCase>& cases = is_held_out ? held_out_cases : trained_cases;
  const auto is_past = [&](double time) { return !rule.date || !(time >= *rule.date); };
  const bool has_past = std::ranges::any_of(given.times, is_past) ||
                        std::ranges::any_of(stored.times, is_past) ||
                        (stored.times.empty() && stored.event_count() > 0);
  if (cases.empty() || !has_past) rule.throw_empty_split(source.name(), given.times);

  std::vector<std::string>& notes = log.summary.notes;
  if (is_training_unknown) {
    notes.push_back("all users count as training users, and there are no baselines: " +
                    model.users.describe_missing_data());
  } else if (!is_held_out) {
    notes.push_back(fmt::format(
        "the model was trained on every user's targets, so the metrics are optimistic; train with {} or on "
        "earlier rows, or use compare",
        format_option("holdout", "0.2")));
  } else if (trained_count > 0) {
    notes.push_back(
        fmt::format("users excluded because the model was trained on their targets: {}", trained_count));
  }
  if (is_held_out && !std::ranges::all_of(stored.times, is_past)) {
    notes.push_back(fmt::format(
        "the model and the baselines were trained on other users' rows from {} on, so the metrics are "
        "optimistic; train on earlier rows, or use compare",
        rule.format_option()));
  }
  if (const size_t count = count_unknown_targets(cases, model.catalog.size()); count > 0)
    notes.push_back(
        fmt::format("targets counted as misses because they are unknown to the model: {}", count));

  std::vector<NamedAgentFactory> baselines;
  if (users) baselines = fit_counting_baselines({stored, find_active_users(stored.rows)});
  return {.users = cases.size(),
          .held_out = is_held_out,
          .notes = std::move(notes),
          .next_item =
              compare_next_item_metrics(model.policy->make_agent_factory(), baselines, cases, options.k)};
}

}  // namespace tpgr
