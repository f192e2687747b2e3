// Reconstructs the context of each logged decision for a policy: its history, request and eligible items.
#pragma once

#include <functional>

#include "dataset/reward_scale.h"
#include "decision_log/learned_logs.h"
#include "decision_log/logged_filters.h"
#include "policy/policy.h"
#include "tpgr/log_options.h"

namespace tpgr {

/// One impression, in the model's item ids and reward scale.
struct LoggedStep {
  enum Status : std::uint8_t {
    kUsed,
    kUnknownItem,  ///< Not in the catalog, so it has an importance weight of 0 and is not trained on.
    kSkipped,      ///< It only occupies its position in the slate.
  };

  ItemId item;  ///< kNone if it is not in the catalog.
  Reward reward;
  double probability;
  Status status;
  double time = kNoTime;  ///< Of its decision, in Unix seconds.
};

/// Valid only during the callback.
struct DecisionContext {
  const PolicySession& session;    ///< It has the decision's request time and context.
  std::span<const Event> history;  ///< The events that `session` has observed.
  const Eligibility& eligible;
  std::span<const LoggedStep> slate;
};

/// The parts of a model that a replay needs.
struct ReplayModel {
  const Policy& policy;
  const Catalog& catalog;
  const RewardScale& scale;
};

/// Thread-safe. The model's parts and the log must outlive it.
class LogReplay {
 public:
  using ContextCallback = std::function<void(const DecisionContext&)>;
  using HistoryCallback =
      std::function<void(std::span<const Event> history, std::span<const LoggedStep> slate)>;

  /// Decisions in `skipped` are counted as `already_learned` and are not replayed.
  LogReplay(const ReplayModel& model, const DecisionTable& log, const LearnedLogs& skipped);

  const LogCounts& counts() const { return counts_; }
  /// Returns the count of the session's steps with status `kUsed`.
  size_t get_used_step_count(size_t session_index) const { return used_step_counts_[session_index]; }

  /// Resets `session`, which must belong to the model's policy, and calls `callback` for each decision of the
  /// logged session, except those whose steps are all `kSkipped`.
  void replay_session(size_t session_index, PolicySession& session, const ContextCallback& callback) const;
  /// The same without a policy session, which is much faster.
  void read_session(size_t session_index, const HistoryCallback& callback) const;

 private:
  /// Calls `callback(decision, history, unchanged_count, slate)`. The first `unchanged_count` events of
  /// `history` are the same as in the previous call.
  void for_each_decision(size_t session_index, const auto& callback) const;
  /// Returns the member of LogCounts that counts the impression.
  std::uint64_t LogCounts::* classify_impression(const LoggedDecision&, const LoggedImpression&) const;
  Reward to_reward(float value) const { return std::isnan(value) ? Reward() : scale_.compute_reward(value); }
  /// Ignores unknown keys, because the logging model may have had other keys.
  EncodedContext encode_context(const LoggedDecision& decision) const;

  const Policy& policy_;
  bool has_context_keys_;
  const RewardScale& scale_;
  const DecisionTable& log_;
  LearnedLogs skipped_;
  std::vector<ItemId> model_items_;  // Maps the log's item indices to the catalog's.
  LoggedFilters filters_;
  std::vector<std::uint32_t> used_step_counts_;
  LogCounts counts_;
};

/// Returns why no impression is usable, or "" if some are.
std::string explain_unusable_log(const LogCounts& counts);
/// Returns the notes of `log`, followed by those of `counts`.
std::vector<std::string> collect_log_notes(const DecisionTable& log, const LogCounts& counts);

}  // namespace tpgr
