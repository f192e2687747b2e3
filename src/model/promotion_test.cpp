// The promotion test: a non-inferiority test on the paired, doubly robust difference between the rewards of
// two models' greedy policies.
#include <fmt/format.h>

#include "decision_log/steps.h"
#include "evaluation/off_policy/clustered_mean.h"
#include "evaluation/off_policy/reward_calibration.h"
#include "model/model_state.h"
#include "tpgr/off_policy.h"

namespace tpgr {
namespace {

/// The non-inferiority margin, as a fraction of the incumbent's reward.
constexpr double kRelativeMargin = 0.01;
constexpr double kConfidence = 0.95;
/// A matched step is one where the models' actions differ and one of them is the logged action.
constexpr size_t kMinMatchedSteps = 10;

/// Explored slates have large weights and cause nearly all of the variance, but the other slates take most of
/// the time. So in a large log, those are subsampled at a rate of 1 / kSamplingInterval and reweighted.
class SlateSubsampler {
 public:
  SlateSubsampler(const LogCounts& counts, size_t session_index)
      : is_enabled_(counts.used >= kMinStepCount), random_(Random(0).fork({session_index})) {}

  /// Returns true if `slate` is left out of the sample.
  bool operator()(std::span<const LoggedStep> slate) {
    const auto is_likely = [](const LoggedStep& step) { return step.probability > 0.5; };
    sampling_weight_ = is_enabled_ && std::ranges::all_of(slate, is_likely) ? kSamplingInterval : 1;
    return random_.uniform_index(sampling_weight_) != 0;
  }
  /// Returns the inverse sampling rate of the last slate.
  float sampling_weight() const { return sampling_weight_; }

 private:
  static constexpr size_t kMinStepCount = 20'000;
  static constexpr size_t kSamplingInterval = 4;

  bool is_enabled_;
  Random random_;
  size_t sampling_weight_ = 1;
};

struct ActionMatch {
  float predicted_reward = NAN;  ///< Always by the incumbent, so that a candidate does not score itself.
  bool matches_log = false;
};

struct PairedStep {
  size_t session_index;
  double probability;
  float reward;
  float predicted_reward;  ///< For the logged item.
  ActionMatch candidate;
  ActionMatch incumbent;
  bool actions_differ;
  float sampling_weight;
};

struct PolicyReplay {
  const ModelState& model;
  LogReplay replay;
};

/// The candidate's greedy action, with `item` in the incumbent's catalog.
struct CandidateAction {
  ItemId item;
  bool exists;
  bool matches_log;
  double probability;
};

void pair_sessions(const PolicyReplay& candidate, const PolicyReplay& incumbent, size_t begin, size_t end,
                   std::vector<PairedStep>& steps) {
  const std::unique_ptr<PolicySession> candidate_session = candidate.model.policy->start_session();
  const std::unique_ptr<PolicySession> incumbent_session = incumbent.model.policy->start_session();
  std::vector<CandidateAction> actions;
  for (size_t session_index = begin; session_index < end; ++session_index) {
    actions.clear();
    SlateSubsampler subsampler(candidate.replay.counts(), session_index);
    for_each_step(
        candidate.replay, session_index, *candidate_session, 0,
        [&](const PolicySession&, const SlateSampler* sampler, const LoggedStep& logged) {
          if (sampler == nullptr) return actions.push_back({kNone, false, false, logged.probability});
          actions.push_back(
              {incumbent.model.catalog.ids.find(candidate.model.catalog.ids[sampler->get_best_item()]), true,
               sampler->get_best_item() == logged.item, logged.probability});
        },
        SlateSubsampler(subsampler));
    const size_t first = steps.size();
    size_t step_count = 0;
    for_each_step(
        incumbent.replay, session_index, *incumbent_session, 0,
        [&](const PolicySession& session, const SlateSampler* sampler, const LoggedStep& logged) {
          if (step_count++ >= actions.size() || actions[step_count - 1].probability != logged.probability)
            return;
          const CandidateAction& action = actions[step_count - 1];
          const ItemId best = sampler == nullptr ? kNone : sampler->get_best_item();
          steps.push_back({session_index,
                           logged.probability,
                           logged.reward.value_or(0),
                           predict_reward(session, logged.item),
                           {predict_reward(session, action.item), action.matches_log},
                           {predict_reward(session, best), sampler != nullptr && best == logged.item},
                           action.item != best || action.exists != (sampler != nullptr),
                           subsampler.sampling_weight()});
        },
        std::ref(subsampler));
    // The steps cannot be paired if only one model can apply a filter of the session.
    if (step_count != actions.size() || steps.size() - first != step_count) steps.resize(first);
  }
}

void run_promotion_test(const std::vector<PairedStep>& steps, Verdict& verdict) {
  const std::vector<std::int64_t> sessions = get_dense_session_indices(steps);
  const std::uint64_t session_count = count_distinct_sessions(sessions);
  if (session_count < kMinSessionCount) {
    verdict.reason =
        fmt::format("there are {} sessions, and the test needs {}", session_count, kMinSessionCount);
    return;
  }
  const RewardCalibration calibration(steps);
  double total_weight = 0;
  for (const PairedStep& step : steps) total_weight += step.sampling_weight;
  const double weight_clip = std::sqrt(total_weight);
  const auto weight = [&](const PairedStep& step, ActionMatch match) {
    return match.matches_log ? std::min(1 / step.probability, weight_clip) : 0;
  };
  const auto residual = [&](const PairedStep& step) {
    return step.reward - calibration(step.predicted_reward);
  };
  const auto value = [&](const PairedStep& step, ActionMatch match) {
    return calibration(match.predicted_reward) + weight(step, match) * residual(step);
  };

  double reward = 0;
  double mean_square = 0;
  double max_weight = 0;
  double missing_weight = 0;  // The expected minus the observed weight of the candidate's actions.
  double differing_weight = 0;
  size_t matched_count = 0;
  size_t candidate_matched_count = 0;
  for (const PairedStep& step : steps) {
    reward += step.sampling_weight * value(step, step.incumbent) / total_weight;
    mean_square += step.sampling_weight * residual(step) * residual(step) / total_weight;
    if (!step.actions_differ) continue;
    differing_weight += step.sampling_weight;
    matched_count += static_cast<size_t>(step.candidate.matches_log || step.incumbent.matches_log);
    candidate_matched_count += static_cast<size_t>(step.candidate.matches_log);
    max_weight = std::max({max_weight, weight(step, step.candidate), weight(step, step.incumbent)});
    missing_weight += step.sampling_weight * (1 - weight(step, step.candidate));
  }
  const double margin = kRelativeMargin * std::abs(reward);
  // Rewards are in [-1, 1], so this bounds the loss without an estimate.
  const bool is_negligible = 2 * differing_weight / total_weight <= margin;
  const std::string too_few_matches = fmt::format(
      "the models differ at {:.3g}% of the steps; the log showed the candidate's choice at {} such steps, "
      "and a promotion needs {}",
      100 * differing_weight / total_weight, candidate_matched_count, kMinMatchedSteps);
  if (!is_negligible && matched_count < kMinMatchedSteps) {
    verdict.reason = too_few_matches;
    return;
  }

  const double sampled_fraction = steps.size() / total_weight;
  ClusteredMean gain(sessions, session_count, [&](size_t index) {
    const PairedStep& step = steps[index];
    return sampled_fraction * step.sampling_weight *
           (value(step, step.candidate) - value(step, step.incumbent));
  });
  gain.add_tail_variance(sampled_fraction * std::max(max_weight, std::min(missing_weight, weight_clip)),
                         mean_square, std::max(matched_count, kMinMatchedSteps));
  verdict.gain = gain.get_estimate();
  const double lower = gain.mean() - gain.get_margin_of_error(kConfidence);
  const double upper = gain.mean() + gain.get_margin_of_error(kConfidence);
  verdict.worse = upper < 0;
  if (verdict.worse) {
    verdict.reason = fmt::format("it is worse: its gain per impression is at most {:+.4f}", upper);
  } else if (!is_negligible && candidate_matched_count < kMinMatchedSteps) {
    verdict.reason = too_few_matches;
  } else {
    verdict.promote = is_negligible || lower >= -margin;
    verdict.reason =
        is_negligible ? fmt::format("the models differ at only {:.3g}% of the steps",
                                    100 * differing_weight / total_weight)
                      : fmt::format("{}: its gain per impression is at least {:+.4f}, and {:+.4f} is allowed",
                                    verdict.promote ? "it is no worse" : "it may be worse", lower, -margin);
  }
}

/// An untrained incumbent has no greedy policy, and its uniform actions rarely match the candidate's, so a
/// paired test would need a very large log. Instead this compares the candidate at explore = 1 with the log.
Verdict test_against_untrained(const Model& candidate, const DecisionLog& log, int threads) {
  const LogEvaluation evaluation = evaluate_on_log(candidate, log, 1, threads);
  Verdict verdict{.reason = evaluation.held_out ? evaluation.estimates.refusal
                                                : "the candidate has learned from this log",
                  .counts = evaluation.counts,
                  .notes = evaluation.notes};
  if (!verdict.reason.empty()) return verdict;
  const Estimate gain = evaluation.estimates.rows.back().difference;
  const double half_width = gain.half_width.value_or(HUGE_VAL);
  verdict.gain = gain;
  verdict.promote = gain.mean - half_width >= 0;
  verdict.worse = gain.mean + half_width < 0;
  verdict.reason = fmt::format("its sampled lists gain {:+.4f} to {:+.4f} per impression over the log's",
                               gain.mean - half_width, gain.mean + half_width);
  return verdict;
}

}  // namespace

Verdict try_candidate(const Model& candidate, const Model& incumbent, const DecisionLog& log, int threads) {
  kThreadsOption.check(threads);
  if (incumbent.state().policy->start_session()->online_statistics().is_untrained)
    return test_against_untrained(candidate, log, threads);
  LearnedLogs learned;
  for (const Model* model : {&candidate, &incumbent}) learned.spans.append(model->state().learned_logs.spans);
  const auto make_replay = [&](const ModelState& state) {
    return PolicyReplay{state, LogReplay({*state.policy, state.catalog, state.scale}, log.logged(), learned)};
  };
  const PolicyReplay candidate_replay = make_replay(candidate.state());
  const PolicyReplay incumbent_replay = make_replay(incumbent.state());
  Verdict verdict{.counts = candidate_replay.replay.counts()};
  verdict.notes = collect_log_notes(log.logged(), verdict.counts);
  verdict.reason = explain_unusable_log(verdict.counts);
  if (!verdict.reason.empty()) return verdict;
  const auto pair_block =
      std::bind_front(pair_sessions, std::cref(candidate_replay), std::cref(incumbent_replay));
  run_with_threads(threads,
                   [&] { run_promotion_test(collect_steps<PairedStep>(log.logged(), pair_block), verdict); });
  return verdict;
}

}  // namespace tpgr
