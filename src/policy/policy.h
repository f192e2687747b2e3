// The interface of a recommendation model. Threads share an immutable Policy, each user has a small
// PolicySession, and scratch memory is thread-local.
#pragma once

#include <memory>
#include <vector>

#include "base/archive.h"
#include "base/array.h"
#include "policy/agent.h"
#include "tpgr/request.h"
#include "tree/search.h"

namespace tpgr {

/// The state that online learning from decision logs adds to a model.
struct OnlineStatistics {
  /// The pseudo-count of the prior of an item without users.
  static constexpr float kColdItemPriorCount = 10;

  /// Per item, the number of users and impressions behind its factors. Empty before online learning.
  Array<float> effective_counts;
  /// The observed feedback rate divided by the rate that the item factors predict.
  float response_rate_ratio = 1;
  /// The model was built from an item file alone and has had no online update.
  bool is_untrained = false;

  bool has_learned() const { return !effective_counts.empty(); }

  static void serialize(auto& self, auto& archive) {
    archive("evidence", self.effective_counts);
    archive("response", self.response_rate_ratio);
    archive("blank", self.is_untrained);
  }
  bool is_valid() const { return response_rate_ratio > 0; }
};

/// Returns the fraction of exploration that samples from the user-independent prior.
inline double get_prior_exploration_fraction(const OnlineStatistics& statistics) {
  if (statistics.is_untrained) return 1;
  return statistics.has_learned() ? 0.5 : 0.06;
}

/// The upper bound of TrainOptions::beam.
inline constexpr size_t kMaxBeamWidth = 4096;

/// Throws InputError unless `are_finite`. Weights that are finite on load can still overflow at inference.
void require_finite_scores(bool are_finite);

/// The indices of a context's values in one policy. It has no meaning for any other policy.
using EncodedContext = std::vector<std::uint32_t>;

enum class UnknownKeys : std::uint8_t { kReject, kIgnore };

/// One user's state. As a NodeScorer, it gives the logits of each tree node's children for that user.
class PolicySession : public Agent, public NodeScorer {
 public:
  explicit PolicySession(const Tree& tree) : unseen_(tree) {}

  void reset() final {
    unseen_.reset();
    seen_.clear();
    event_count_ = 0;
    request_time_ = kNoTime;
    request_context_.clear();
    reset_state();
  }
  void observe(const Event& event) final {
    ++event_count_;
    if (event.is_repeat) return observe_repeat(event);
    unseen_.exclude(event.item);
    seen_.push_back(event.item);
    update_state(event);
  }
  /// Sets the time of the following requests. kNoTime means just after the latest event and training data.
  void set_request_time(double time) final { request_time_ = time; }
  /// Sets the context of the following requests, until `reset`.
  void set_request_context(EncodedContext context) { request_context_ = std::move(context); }
  void select_items(size_t k, std::vector<ScoredItem>& best) final { rank_items(unseen_, k, best); }
  void select_items_with_repeats(size_t k, std::vector<ScoredItem>& best) final {
    rank_items(Eligibility(unseen_.tree()), k, best);
  }
  virtual std::unique_ptr<PolicySession> clone() const = 0;

  const Eligibility& unseen_items() const { return unseen_; }
  /// In order of observation, without the events that have `is_repeat` set.
  std::span<const ItemId> seen_items() const { return seen_; }
  /// The number of calls to `observe` since `reset`.
  size_t event_count() const { return event_count_; }
  double request_time() const { return request_time_; }
  const EncodedContext& request_context() const { return request_context_; }
  /// The logits of the user-independent exploration prior, per slot. Empty means uniform.
  virtual std::span<const float> exploration_logits() const { return {}; }
  virtual const OnlineStatistics& online_statistics() const;
  /// Returns 0 if the policy has no reward model.
  virtual float predict_reward(ItemId /*item*/) const { return 0; }
  /// Sets `best` to the top min(k, eligible) items in descending order of score.
  void rank_items(const Eligibility& eligible, size_t k, std::vector<ScoredItem>& best) const;
  /// Returns the result of `score_candidates`, sorted. The result for a new user is cached across `reset`.
  std::vector<ScoredSlot> get_sorted_candidates(const Eligibility& eligible, size_t k) const;
  /// Sets `candidates` to at least min(k, eligible) eligible leaves, unsorted. Their scores are logits.
  virtual void score_candidates(const Eligibility& eligible, size_t k,
                                std::vector<ScoredSlot>& candidates) const = 0;

 private:
  virtual void reset_state() = 0;
  virtual void update_state(const Event& event) = 0;
  virtual void observe_repeat(const Event& /*event*/) {}

  Eligibility unseen_;
  std::vector<ItemId> seen_;
  size_t event_count_ = 0;
  double request_time_ = kNoTime;
  EncodedContext request_context_;
  mutable std::vector<ScoredSlot> cold_start_candidates_;
  mutable size_t cold_start_k_ = 0;
};

class Policy {
 public:
  virtual ~Policy() = default;
  virtual const Tree& tree() const = 0;
  /// The policy must outlive the session.
  virtual std::unique_ptr<PolicySession> start_session() const = 0;
  /// The names of the parts that use order, times or impressions.
  virtual std::vector<std::string> list_sequence_parts() const { return {}; }
  /// Every context key that training was given, including those that the policy ignores.
  virtual std::vector<std::string> list_context_keys() const { return {}; }
  virtual bool is_context_key_used(std::string_view /*key*/) const { return false; }
  /// An unseen value and an ignored key give no element. With kReject, an unknown key is an InputError.
  virtual EncodedContext encode_context(const Context& context, UnknownKeys unknown_keys) const;
  virtual void save(ArchiveWriter& archive) const = 0;

  AgentFactory make_agent_factory() const {
    return [this] { return start_session(); };
  }

 protected:
  void check_context_keys(const Context& context, UnknownKeys unknown_keys) const;
};

}  // namespace tpgr
