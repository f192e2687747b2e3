#include "learning/learner.h"

#include <sched.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <future>

#include "base/parallel.h"
#include "model/live_learning.h"
#include "model/presets.h"
#include "tpgr/error.h"
#include "tpgr/interrupt.h"

namespace tpgr::server {
namespace {

constexpr std::int64_t kMaxBatchGrowth = 16;
constexpr int kMaxConsecutiveWorse = 3;

/// Irreversible, and inherited by new threads. Under SCHED_IDLE, a request preempts the learner immediately.
void set_idle_priority() {
  if (const sched_param parameters{}; sched_setscheduler(0, SCHED_IDLE, &parameters) != 0)
    setpriority(PRIO_PROCESS, gettid(), 19);
}

/// Limits a thread's CPU share. A container that exhausts its CPU quota is throttled as a whole for up to
/// 100 ms, whatever the thread's priority, so the sleeps are short and frequent.
class DutyCycleThrottle {
 public:
  explicit DutyCycleThrottle(double duty_cycle) : sleep_per_cpu_second_(1 / duty_cycle - 1) {}

  void sleep_if_due() {
    if (Clock::now() - wake_time_ < kTimeSlice) return;
    // Time spent preempted counts as sleep.
    const Seconds cpu_time = get_thread_cpu_time() - cpu_time_at_wake_;
    const Seconds idle_time = Clock::now() - wake_time_ - cpu_time;
    std::this_thread::sleep_for(std::min<Seconds>(cpu_time * sleep_per_cpu_second_ - idle_time, kMaxSleep));
    wake_time_ = Clock::now();
    cpu_time_at_wake_ = get_thread_cpu_time();
  }

 private:
  using Clock = std::chrono::steady_clock;
  using Seconds = std::chrono::duration<double>;
  static constexpr std::chrono::microseconds kTimeSlice{500};
  static constexpr std::chrono::milliseconds kMaxSleep{500};

  static Seconds get_thread_cpu_time() {
    timespec time{};
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
    return std::chrono::seconds(time.tv_sec) + std::chrono::nanoseconds(time.tv_nsec);
  }

  double sleep_per_cpu_second_;
  Clock::time_point wake_time_ = Clock::now();
  Seconds cpu_time_at_wake_ = get_thread_cpu_time();
};

}  // namespace

void check_can_learn(const ModelInfo& model, double explore) {
  if (explore == 0)
    throw InputError("--learn needs exploration to learn from; give --explore above 0, or leave it out");
  if (!get_preset(model.options.preset).is_updatable)
    throw InputError("--learn cannot change a model of the paper preset; train one with the default preset");
}

Learner::Learner(Deployment& deployment, StoreAddress store, const LearnerOptions& options,
                 LearnerStatus& status, LogSink log)
    : deployment_(deployment),
      store_(std::move(store)),
      options_(options),
      status_(status),
      error_log_(std::move(log)) {
  status_.is_enabled = true;
  thread_ = start_periodic_task(std::chrono::duration<double>(options.interval_seconds),
                                std::bind_front(&Learner::process_backlog, this));
}

void Learner::process_backlog(const std::stop_token& stop) {
  stop_ = stop;
  run_and_log_errors([&] {
    while (!stop.stop_requested() && process_window()) continue;
  });
}

bool Learner::process_window() {
  status_.is_active = deployment_.is_leader();
  if (!status_.is_active) {
    reset_incumbent({});
    return false;
  }
  if (Incumbent incumbent = deployment_.get_incumbent(); incumbent != incumbent_)
    reset_incumbent(std::move(incumbent));

  std::optional<DecisionLog> batch;
  run_at_idle_priority(
      [&] { batch = batch_reader_->read_next_window(incumbent_.loaded_model->model, batch_size_); });
  status_.lag_seconds = batch_reader_->lag();
  if (batch) {
    // Trains on `batch` even if the promotion test throws.
    const bool is_test_complete = !candidate_ || run_and_log_errors([&] { test_candidate(*batch); });
    if (run_and_log_errors([&] { train_candidate(*batch); }) && is_test_complete) error_log_.clear();
    status_.impression_count += batch->settled_items();
  }
  status_.batch_size = batch_size_;
  return batch_reader_->lag() > 0;
}

/// Called at startup, and after a reload, a rollback or another replica's promotion.
void Learner::reset_incumbent(Incumbent incumbent) {
  incumbent_ = std::move(incumbent);
  candidate_.reset();
  batch_size_ = options_.batch_size;
  consecutive_worse_count_ = 0;
  status_.lag_seconds = 0;
  if (!incumbent_.loaded_model) return;
  LogOptions log_options = options_.log;
  log_options.since = std::max(get_learned_until(incumbent_.loaded_model->model), incumbent_.rollback_time);
  batch_reader_.emplace(store_, log_options);
}

void Learner::test_candidate(const DecisionLog& batch) {
  Verdict test_result;
  run_at_idle_priority([&] {
    test_result =
        try_candidate(*candidate_, incumbent_.loaded_model->model, batch, static_cast<int>(options_.threads));
  });
  consecutive_worse_count_ = test_result.worse ? consecutive_worse_count_ + 1 : 0;
  if (test_result.promote) return promote_candidate(test_result);

  if (!test_result.worse) batch_size_ = std::min(2 * batch_size_, kMaxBatchGrowth * options_.batch_size);
  if (consecutive_worse_count_ == kMaxConsecutiveWorse) {
    candidate_.reset();
    consecutive_worse_count_ = 0;
  }
  ++(test_result.worse ? status_.worse_count : status_.inconclusive_count);
  deployment_.reject(incumbent_, test_result);
}

void Learner::promote_candidate(const Verdict& test_result) {
  std::string bytes;
  std::shared_ptr<const LoadedModel> loaded_model;
  run_at_idle_priority([&] {
    bytes = candidate_->to_bytes();
    loaded_model = load_model_bytes(bytes);
    candidate_ = loaded_model->model;
  });
  if (!deployment_.promote(incumbent_, loaded_model, bytes, test_result)) return;
  incumbent_.loaded_model = loaded_model;
  batch_size_ = std::max(batch_size_ / 2, options_.batch_size);
  ++status_.promoted_count;
}

void Learner::train_candidate(const DecisionLog& batch) {
  run_at_idle_priority([&] {
    const Callbacks callbacks{.should_stop = [&] { return stop_.stop_requested(); }};
    candidate_ = learn(candidate_.value_or(incumbent_.loaded_model->model), batch, options_.learning,
                       static_cast<int>(options_.threads), callbacks)
                     .model;
  });
}

void Learner::run_at_idle_priority(const std::function<void()>& task) const {
  const auto throw_if_cancelled = [&] {
    if (stop_.stop_requested()) throw Cancelled();
  };
  throw_if_cancelled();
  std::async(std::launch::async, [&] {
    set_idle_priority();
    DutyCycleThrottle throttle(options_.duty_cycle);
    const InterruptScope interrupt_scope([&] {
      throw_if_cancelled();
      throttle.sleep_if_due();
    });
    run_with_threads(static_cast<int>(options_.threads), task);
  }).get();
}

bool Learner::run_and_log_errors(const std::function<void()>& task) try {
  task();
  return true;
} catch (const std::exception& error) {
  if (stop_.stop_requested()) return false;
  ++status_.error_count;
  error_log_.log_once(std::string("a learning step failed: ") + error.what());
  return false;
}

}  // namespace tpgr::server
