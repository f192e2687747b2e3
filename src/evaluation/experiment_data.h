#pragma once

#include "evaluation/metrics.h"
#include "evaluation/training_events.h"
#include "evaluation/user_split.h"
#include "io/read_dataset.h"
#include "tpgr/compare_options.h"

namespace tpgr {

/// The user split and the simulator that all methods of an experiment share.
struct ExperimentData {
  /// The first two arguments must outlive this object. One EpisodeRules is built for each alpha. Without
  /// `raw_events`, methods get no events and the split must be by user.
  ExperimentData(const Dataset& dataset, const CompareOptions& compare_options,
                 const RawEvents* raw_events = nullptr);
  ExperimentData(const ExperimentData&) = delete;
  ExperimentData& operator=(const ExperimentData&) = delete;

  /// Returns null if the log has no events beyond its merged rewards. They never include test events.
  const EventLog* get_training_events(bool is_tuning_run) const;

  /// Set for a next-item or date split, in which all users train on their past.
  std::optional<TimeSplit> test_split;
  /// The same kind of split of `test_split`'s past, for tuning. Empty if it would have no case.
  std::optional<TimeSplit> validation_split;
  const Dataset& data;  ///< The log, or only its past if `test_split` is set.
  const CompareOptions& options;
  UserSplit split;       ///< Has no held-out users, so that no method can train on them.
  CsrMatrix training;    ///< Excludes the validation users, or the targets of `validation_split`.
  CsrMatrix validation;  ///< Equals `training` if there are too few users for a validation set.
  CsrMatrix training_and_validation;
  CsrMatrix test;  ///< With `test_split`, the past of its users, for timing decisions.
  Array<Topic> topics;
  std::vector<EpisodeRules> rules;  ///< One per alpha.
  ListMetricOptions list_options;
  std::string test_checksum;
  std::vector<std::string> notes;

 private:
  void hold_out_users();
  void read_test_users();
  void split_validation_targets();
  void use_all_users_for_training();
  void check_times(const Dataset& dataset, std::string_view name) const;

  std::optional<EventLog> user_split_events_;
};

std::string compute_checksum(const CsrMatrix& interactions);

}  // namespace tpgr
