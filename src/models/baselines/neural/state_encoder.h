// Item and state features of the neural baselines. They have no trainable parameters, so states in the replay
// buffer never become stale.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>

#include "base/dense_matrix.h"
#include "embedding/factorization.h"
#include "evaluation/simulator.h"
#include "kernels/kernels.h"

namespace tpgr::neural {

/// Returns one row per item: its factors, followed by its one-hot topic if users can churn.
inline DenseMatrix compute_action_vectors(const CsrMatrix& users, const EpisodeRules& rules, Random random) {
  const DenseMatrix factors = compute_item_factors(users, kFactorRank, random);
  // Scales the mean squared norm, weighted by interaction count, to 1.
  double squared_norm_sum = 0;
  for (const SparseEntry entry : users.entries)
    squared_norm_sum += kernels::dot(factors.row(entry.index), factors.row(entry.index).data());
  const float scale = squared_norm_sum > 0 ? std::sqrt(users.entries.size() / squared_norm_sum) : 0;

  constexpr size_t kMaxTopicColumns = 64;  // Further topics share columns, modulo this count.
  size_t topic_count = 0;
  for (const Topic topic : rules.topics) {
    if (topic != kNone) topic_count = std::max<size_t>(topic_count, topic + 1);
  }
  DenseMatrix actions(factors.rows(), kFactorRank + pad_size(std::min(topic_count, kMaxTopicColumns)));
  for (ItemId item = 0; item < actions.rows(); ++item) {
    kernels::add_scaled(factors.row(item), scale, actions.row(item).data());
    if (rules.has_churn() && rules.topics[item] != kNone)
      actions.row(item)[kFactorRank + rules.topics[item] % kMaxTopicColumns] = 1;
  }
  return actions;
}

/// Encodes one session as a fixed-size state whose values are bounded for any session length.
class StateEncoder {
 public:
  /// `actions` and `rules` must outlive this object.
  StateEncoder(const DenseMatrix& actions, const EpisodeRules& rules)
      : actions_(&actions), rules_(&rules), sums_(kSumCount, kFactorRank) {}

  void reset() {
    std::ranges::fill(sums_.values(), 0.0F);
    seen_.clear();
    feedback_counts_ = {};
  }

  void observe(const Event& event) {
    if (seen_.find(event.item) != kNone) return;
    seen_.insert(event.item);
    feedback_counts_.add(event.reward);
    const std::span<const float> factors = actions_->row(event.item).first(kFactorRank);
    kernels::add_scaled(factors, event.reward.value_or(0), sums_.row(kRewardWeighted).data());
    kernels::add_scaled(factors, 1, sums_.row(event.reward ? kWithFeedback : kWithoutFeedback).data());
  }

  const IndexMap& seen() const { return seen_; }

  size_t state_width() const { return sums_.values().size() + kPad + actions_->cols() - kFactorRank; }

  void write_state(std::span<float> state) const {
    std::ranges::fill(state, 0.0F);
    const float steps = seen_.size();
    kernels::add_scaled(sums_.values(), 4 / (steps + 8), state.data());

    const std::array<float, kPad> counts{compute_softsign(steps),
                                         compute_softsign(feedback_counts_.positive_count),
                                         compute_softsign(feedback_counts_.negative_count),
                                         compute_softsign(feedback_counts_.streak),
                                         compute_softsign(feedback_counts_.steps_since_positive),
                                         2 * feedback_counts_.positive_count / (steps + 1),
                                         static_cast<float>(feedback_counts_.streak > 0),
                                         std::max(1 - steps / rules_->max_steps, 0.0F)};
    float* recent_topics = std::ranges::copy(counts, &state[sums_.values().size()]).out;
    for (const ItemId item : seen_.keys().last(std::min(seen_.size(), rules_->topic_window - 1)))
      kernels::add_scaled(actions_->row(item).subspan(kFactorRank), 1, recent_topics);
  }

 private:
  enum Sum : std::uint8_t { kRewardWeighted, kWithFeedback, kWithoutFeedback, kSumCount };

  /// Nearly linear around 0, and bounded by (-2, 2).
  static float compute_softsign(float count) { return 2 * count / (std::abs(count) + 8); }

  const DenseMatrix* actions_;
  const EpisodeRules* rules_;
  DenseMatrix sums_;  // Sums of item factors, one row per value of enum Sum.
  IndexMap seen_;
  FeedbackCounts feedback_counts_;
};

}  // namespace tpgr::neural
