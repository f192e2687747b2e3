// Progressive validation: each new batch first tests the candidate, which was trained on earlier batches
// only, and then trains it. Every decision therefore serves as both test data and training data.
#pragma once

#include <atomic>
#include <cstdint>

#include "learning/batch_reader.h"
#include "learning/deployment.h"
#include "serve_options.h"

namespace tpgr::server {

/// Written by the learner, and exported as metrics.
struct LearnerStatus {
  std::atomic<bool> is_enabled = false;
  std::atomic<bool> is_active = false;
  std::atomic<std::uint64_t> impression_count = 0;
  std::atomic<std::int64_t> batch_size = 0;
  std::atomic<double> lag_seconds = 0;
  std::atomic<std::uint64_t> error_count = 0;
  std::atomic<std::uint64_t> promoted_count = 0;
  std::atomic<std::uint64_t> worse_count = 0;
  std::atomic<std::uint64_t> inconclusive_count = 0;
};

/// Throws InputError unless `model` can be trained on a log with the exploration rate `explore`.
void check_can_learn(const ModelInfo& model, double explore);

/// Trains on a background thread whenever this server holds the lease. The destructor cancels the training.
class Learner {
 public:
  Learner(Deployment& deployment, StoreAddress store, const LearnerOptions& options, LearnerStatus& status,
          LogSink log);

 private:
  void process_backlog(const std::stop_token& stop);
  /// Returns whether unread log remains.
  bool process_window();
  void reset_incumbent(Incumbent incumbent);
  void test_candidate(const DecisionLog& batch);
  void promote_candidate(const Verdict& test_result);
  void train_candidate(const DecisionLog& batch);
  /// Runs `task` throttled on an idle-priority thread, and waits. `task` must take no contended lock.
  void run_at_idle_priority(const std::function<void()>& task) const;
  /// Returns whether `task` succeeded. Logs and counts its exception, unless the learner is stopping.
  bool run_and_log_errors(const std::function<void()>& task);

  Deployment& deployment_;
  StoreAddress store_;
  LearnerOptions options_;
  LearnerStatus& status_;
  DeduplicatingLogger error_log_;
  std::stop_token stop_;

  Incumbent incumbent_;
  std::optional<BatchReader> batch_reader_;
  std::optional<Model> candidate_;
  std::int64_t batch_size_ = 0;
  int consecutive_worse_count_ = 0;
  std::jthread thread_;
};

}  // namespace tpgr::server
