#include "decision_log/learned_logs.h"

#include <functional>

#include "base/archive.h"

namespace tpgr {
namespace {

using Span = LearnedLogs::Span;

/// Hashes the decision's time and first item, both of which an export preserves. Never returns 0.
std::uint64_t compute_fingerprint(const DecisionTable& log, const LoggedDecision& decision) {
  const std::string_view item =
      decision.impression_count == 0 ? "" : log.items[log.impressions[decision.first_impression].item];
  return hash_bytes(item, std::llround(decision.made_at * 1e6)) | 1;
}

bool sketch_contains(const Span& span, std::uint64_t fingerprint) {
  return fingerprint != 0 && std::ranges::contains(span.sketch, fingerprint);
}

/// Returns whether the sketch would contain `fingerprint` if its decision were in the span.
bool is_in_sketch_range(const Span& span, std::uint64_t fingerprint) {
  return span.sketch.back() == 0 || fingerprint <= span.sketch.back();
}

void add_to_sketch(Span& span, std::uint64_t fingerprint) {
  if (fingerprint == 0 || !is_in_sketch_range(span, fingerprint) || sketch_contains(span, fingerprint))
    return;
  auto* const position = std::ranges::find_if(
      span.sketch, [&](std::uint64_t element) { return element == 0 || element > fingerprint; });
  std::shift_right(position, span.sketch.end(), 1);
  *position = fingerprint;
}

bool is_made_within(const Span& span, const LoggedDecision& decision) {
  return span.first <= decision.made_at && decision.made_at <= span.last;
}

/// Hashes the table's decisions within `span`, independently of their order.
double compute_table_digest(const Span& span, const DecisionTable& table) {
  std::uint64_t digest = 1;
  for (const LoggedDecision& decision : table.decisions) {
    if (!is_made_within(span, decision)) continue;
    for (const LoggedImpression& impression : table.get_impressions(decision)) {
      const std::array<double, 3> numbers{decision.made_at, impression.value, impression.probability};
      digest += hash_bytes(table.items[impression.item],
                           hash_bytes({reinterpret_cast<const char*>(numbers.data()), sizeof numbers}));
    }
  }
  return static_cast<double>(digest >> 12 | 1);  // Exact as a double, and never 0.
}

/// Returns whether the table's decisions in the span's time range are a non-empty subset of the span's.
/// Returns false if fingerprints repeat, as with times in whole days, since they then identify nothing.
bool overlaps_table(const Span& span, const DecisionTable& table) {
  std::vector<std::uint64_t> matched;
  for (const LoggedDecision& decision : table.decisions) {
    const std::uint64_t fingerprint = compute_fingerprint(table, decision);
    if (!is_made_within(span, decision) || !is_in_sketch_range(span, fingerprint)) continue;
    if (!sketch_contains(span, fingerprint) || std::ranges::contains(matched, fingerprint)) return false;
    matched.push_back(fingerprint);
  }
  return !matched.empty();
}

/// Returns false for a service's span, which has no `table_digest`.
bool is_within_table(const Span& span, const DecisionTable& table) {
  return span.table_hash != 0 &&
         (span.table_hash == table.table_hash || span.table_digest == compute_table_digest(span, table));
}

/// A service's log matches unless it has fingerprints in the sketch's range and none is in the sketch.
bool matches_log(const Span& span, const DecisionTable& log) {
  if ((span.table_hash == 0) != (log.table_hash == 0)) return false;
  if (log.table_hash != 0) return is_within_table(span, log) || overlaps_table(span, log);
  bool is_contradicted = false;
  for (const LoggedDecision& decision : log.decisions) {
    if (!span.covers(log, decision)) continue;
    const std::uint64_t fingerprint = compute_fingerprint(log, decision);
    if (!is_in_sketch_range(span, fingerprint)) continue;
    if (sketch_contains(span, fingerprint)) return true;
    is_contradicted = true;
  }
  return !is_contradicted;
}

/// Returns whether `outer` is from the same service as `inner` and contains its decisions, except those of
/// the last `max_lag_seconds`. `inner` must be a service's span.
bool contains_prefix(const Span& outer, const Span& inner, double max_lag_seconds) {
  if (outer.table_hash != 0) return false;
  // A longer wait finalizes a decision later.
  const double delay = std::max(outer.wait - inner.wait, 0.0);
  if (outer.first > inner.first + delay || inner.last > outer.last + max_lag_seconds) return false;
  const auto is_shared = [&](std::uint64_t fingerprint) { return sketch_contains(outer, fingerprint); };
  const auto is_missing = [&](std::uint64_t fingerprint) {
    return fingerprint != 0 && is_in_sketch_range(outer, fingerprint) && !is_shared(fingerprint);
  };
  return outer.first == inner.first || std::ranges::none_of(inner.sketch, is_missing) ||
         (outer.first < inner.first && std::ranges::any_of(inner.sketch, is_shared));
}

/// Returns a span that covers all finalized decisions of `log`.
Span make_span(const DecisionTable& log) {
  Span span{.table_hash = log.table_hash, .first = HUGE_VAL, .last = log.until, .wait = log.wait};
  if (log.table_hash != 0) {
    const auto [first, last] = std::ranges::minmax(log.decisions, {}, &LoggedDecision::made_at);
    span.first = first.made_at;
    span.last = last.made_at;
    span.table_digest = compute_table_digest(span, log);
  }
  for (const LoggedDecision& decision : log.decisions) {
    if (decision.is_pending()) continue;
    add_to_sketch(span, compute_fingerprint(log, decision));
    if (log.table_hash != 0) continue;
    span.first = std::min(span.first, decision.finalized_at);
    span.last = std::max(span.last, decision.finalized_at);
  }
  return span;
}

}  // namespace

bool Span::covers(const DecisionTable& log, const LoggedDecision& decision) const {
  if (table_hash != 0) return table_hash == log.table_hash || is_made_within(*this, decision);
  if (wait == log.wait) return first <= decision.finalized_at && decision.finalized_at <= last;
  constexpr double kRounding = 1e-5;
  const double finalized_at = std::min(decision.finalized_at_without_timeout, decision.made_at + wait);
  return first - kRounding <= finalized_at && finalized_at <= last + kRounding;
}

LearnedLogs LearnedLogs::select_for_log(const DecisionTable& log) const {
  LearnedLogs selected;
  for (const Span& span : spans) {
    if (matches_log(span, log)) selected.spans.push_back(span);
  }
  return selected;
}

double LearnedLogs::get_last_service_time() const {
  double last = 0;
  for (const Span& span : spans) {
    if (span.table_hash == 0) last = std::max(last, span.last);
  }
  return last;
}

bool LearnedLogs::includes(const LearnedLogs& other, double max_lag_seconds) const {
  const double last = get_last_service_time();
  return std::ranges::all_of(other.spans, [&](const Span& inner) {
    if (inner.table_hash != 0) return std::ranges::contains(spans, inner.table_hash, &Span::table_hash);
    if (inner.last > last + max_lag_seconds) return false;
    return inner.first > last || std::ranges::any_of(spans, [&](const Span& outer) {
             return contains_prefix(outer, inner, max_lag_seconds);
           });
  });
}

bool LearnedLogs::can_retrain_from(const DecisionTable& log) const {
  constexpr double kHalfMicrosecond = 5e-7;  // An export rounds times to microseconds.
  std::vector<std::uint64_t> fingerprints;
  double earliest = HUGE_VAL;
  for (const LoggedDecision& decision : log.decisions) {
    fingerprints.push_back(compute_fingerprint(log, decision));
    earliest = std::min(earliest, decision.made_at);
  }
  std::ranges::sort(fingerprints);
  const auto is_in_log = [&](std::uint64_t fingerprint) {
    return fingerprint == 0 || std::ranges::binary_search(fingerprints, fingerprint);
  };
  return std::ranges::all_of(spans, [&](const Span& span) {
    if (span.table_hash != 0 || log.table_hash != 0) return is_within_table(span, log);
    return earliest <= std::min(span.first, first_decision_time + kHalfMicrosecond) &&
           std::ranges::all_of(span.sketch, is_in_log);
  });
}

void LearnedLogs::add(const DecisionTable& log) {
  for (const LoggedDecision& decision : log.decisions) {
    if (log.table_hash == 0 && !decision.is_pending())
      first_decision_time = std::min(first_decision_time, decision.made_at);
  }
  const Span added = make_span(log);
  const auto is_continuation = [&](const Span& span) {
    return span.table_hash == 0 && added.table_hash == 0 && span.wait == added.wait &&
           span.first <= added.first &&
           (span.last == log.since ||
            std::ranges::any_of(added.sketch, std::bind_front(sketch_contains, span)));
  };
  if (spans.empty() || !is_continuation(spans.back())) return spans.push_back(added);
  spans = Array<Span>(spans);  // A loaded array is read-only.
  Span& last = spans[spans.size() - 1];
  last.last = std::max(last.last, added.last);
  for (const std::uint64_t fingerprint : added.sketch) add_to_sketch(last, fingerprint);
}

}  // namespace tpgr
