#include "policy/policy.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <ranges>

#include "tpgr/error.h"
#include "tpgr/option.h"

namespace tpgr {

void require_finite_scores(bool are_finite) {
  if (!are_finite)
    throw InputError("the model's weights give non-finite scores; restore it from a backup or retrain it");
}

const OnlineStatistics& PolicySession::online_statistics() const {
  static const OnlineStatistics none;
  return none;
}

void PolicySession::rank_items(const Eligibility& eligible, size_t k, std::vector<ScoredItem>& best) const {
  thread_local std::vector<ScoredSlot> candidates;
  score_candidates(eligible, k, candidates);
  sort_top_k(candidates, k);
  best.clear();
  for (const auto [slot, score] : candidates) best.push_back({eligible.tree().child(slot), score});
}

std::vector<ScoredSlot> PolicySession::get_sorted_candidates(const Eligibility& eligible, size_t k) const {
  const bool is_cold_start =
      seen_.empty() && std::isnan(request_time_) && request_context_.empty() && &eligible == &unseen_;
  if (is_cold_start && k == cold_start_k_) return cold_start_candidates_;
  thread_local std::vector<ScoredSlot> candidates;
  score_candidates(eligible, k, candidates);
  sort_top_k(candidates, candidates.size());
  if (is_cold_start) {
    cold_start_candidates_ = candidates;
    cold_start_k_ = k;
  }
  return candidates;
}

EncodedContext Policy::encode_context(const Context& context, UnknownKeys unknown_keys) const {
  check_context_keys(context, unknown_keys);
  return {};
}

void Policy::check_context_keys(const Context& context, UnknownKeys unknown_keys) const {
  if (context.empty() || unknown_keys == UnknownKeys::kIgnore) return;
  const std::vector<std::string> known_keys = list_context_keys();
  for (const std::string& key : std::views::keys(context)) {
    if (std::ranges::contains(known_keys, key)) continue;
    throw InputError(fmt::format(
        "unknown context key {:?}; {}", key.substr(0, 100),
        known_keys.empty() ? fmt::format("the model has no context keys, so train it with {} or {}",
                                         format_option("user-features"), format_option("context-columns"))
                           : fmt::format("the model's keys are {}", fmt::join(known_keys, ", "))));
  }
}

}  // namespace tpgr
