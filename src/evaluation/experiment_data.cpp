#include "evaluation/experiment_data.h"

#include <fmt/format.h>

#include "base/archive.h"
#include "evaluation/test_users.h"
#include "tpgr/error.h"

namespace tpgr {
namespace {

std::optional<TimeSplit> make_test_split(const Dataset& dataset, const CompareOptions& options,
                                         const RawEvents* raw_events) {
  const auto rule =
      TimeSplitRule::from_options(options.split, options.split_date, options.reading.time_format);
  if (!rule) return {};
  require_times(raw_events != nullptr ? std::span(dataset.times) : std::span<const double>(), "the data",
                rule->format_option());
  const EventLog raw_log = read_raw_log(dataset, *raw_events);
  TimeSplit split(dataset, raw_log, *rule, options.users, Random(options.split_seed));
  if (split.is_empty()) rule->throw_empty_split("the data", raw_log.times);
  return split;
}

}  // namespace

ExperimentData::ExperimentData(const Dataset& dataset, const CompareOptions& compare_options,
                               const RawEvents* raw_events)
    : test_split(make_test_split(dataset, compare_options, raw_events)),
      data(test_split ? test_split->data : dataset),
      options(compare_options),
      list_options{static_cast<size_t>(options.k), options.split == "time"} {
  if (test_split) {
    use_all_users_for_training();
    split_validation_targets();
    test = data.interactions.select_rows(test_split->case_users);
  } else {
    options.test.empty() ? hold_out_users() : read_test_users();
    if (const auto events = raw_events != nullptr ? read_events(data, raw_events) : std::nullopt) {
      std::vector<bool> is_training_user(events->user_count());
      for (const UserId user : split.get_non_holdout_users()) is_training_user[user] = true;
      user_split_events_ = filter_events(
          *events, [&](UserId user, double /*time*/) -> bool { return is_training_user[user]; });
    }
  }
  training = validation_split ? validation_split->data.interactions.select_rows(split.get_non_holdout_users())
                              : data.interactions.select_rows(split.training);
  validation = split.validation.empty() ? training : data.interactions.select_rows(split.validation);
  training_and_validation = data.interactions.select_rows(split.get_non_holdout_users());
  if (split.validation.empty() && !validation_split)
    notes.emplace_back("too few users for a validation set, so methods are tuned on the training users");
  topics = compute_topics(options.simulator, training_and_validation);
  for (const double alpha : options.alpha)
    rules.push_back(EpisodeRules::from_options(options.simulator, alpha, topics));
}

void ExperimentData::hold_out_users() {
  check_times(data, "the data");
  if (find_active_users(data.interactions).size() < 2)
    throw InputError("the data has one user, so none can be held out; add users, or set " +
                     format_option("test"));
  constexpr double kTestUserFraction = 0.2;
  split = split_users(data.interactions, kTestUserFraction, Random(options.split_seed));
  std::vector<UserId> test_users = std::exchange(split.holdout, {});
  test_users.resize(std::min<size_t>(test_users.size(), options.users));
  test = data.interactions.select_rows(test_users);
}

void ExperimentData::read_test_users() {
  const Dataset test_data = read_dataset(options.test, options.reading, &data.scale);
  check_times(test_data, options.test.name());
  const CsrMatrix interactions = remap_to_catalog(test_data, data.catalog);
  const auto is_training_user = [&](UserId user) { return data.users.find(test_data.users[user]) != kNone; };
  TestUsers users =
      sample_test_users(interactions, is_training_user, options.users, Random(options.split_seed));
  if (users.unseen_count == 0) {
    const char* const reason = users.trained_count > 0 ? "every user is also in the training log"
                                                       : "no item id matches the training log";
    throw InputError(
        fmt::format("{}: {}; a test log needs new users of known items", options.test.name(), reason));
  }
  test = std::move(users.interactions);
  test_checksum = compute_checksum(interactions);

  for (const std::string& note : test_data.summary.notes) notes.push_back("test log: " + note);
  if (users.trained_count > 0)
    notes.push_back(
        fmt::format("test users skipped because they are in the training log: {}", users.trained_count));
  if (const size_t count = test_data.interactions.entries.size() - interactions.entries.size(); count > 0)
    notes.push_back(fmt::format("test rows skipped because the training log lacks their item: {}", count));

  use_all_users_for_training();
}

void ExperimentData::use_all_users_for_training() {
  split = split_users(data.interactions, 0, Random(options.split_seed));
  split.training.append_range(std::exchange(split.test, {}));
}

void ExperimentData::split_validation_targets() {
  constexpr double kValidationFraction = 0.1;
  constexpr size_t kMaxValidationCases = 4000;
  TimeSplitRule rule;
  if (!options.split_date.empty())
    rule.date = estimate_recent_time(test_split->events.times, kValidationFraction);
  validation_split.emplace(data, test_split->raw_past, rule, kMaxValidationCases, Random(options.split_seed));
  if (validation_split->is_empty()) {
    validation_split.reset();
    notes.emplace_back("too few rows for validation targets, so methods are tuned by simulator reward");
  }
}

const EventLog* ExperimentData::get_training_events(bool is_tuning_run) const {
  if (is_tuning_run && validation_split) return &validation_split->events;
  if (test_split) return &test_split->events;
  return user_split_events_ ? &*user_split_events_ : nullptr;
}

void ExperimentData::check_times(const Dataset& dataset, std::string_view name) const {
  if (list_options.by_time) require_times(dataset.times, name, format_option("split", "time"));
}

std::string compute_checksum(const CsrMatrix& interactions) {
  ArchiveWriter archive;
  archive("interactions", interactions);
  return fmt::format("{:016x}", archive.compute_fingerprint());
}

}  // namespace tpgr
