#include "io/schema/choose_scale.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <vector>

#include "dataset/cells.h"
#include "dataset/event_types.h"
#include "dataset/limits.h"
#include "io/schema/value_distribution.h"
#include "tpgr/error.h"
#include "tpgr/option.h"

namespace tpgr {
namespace {

std::string format_scale_options() {
  return format_option("feedback") + " and " + format_option("scale");
}

RewardScale make_event_scale(const ReadOptions& options) {
  if (options.feedback != "auto" || !options.scale.empty())
    throw InputError(fmt::format("{} determines the rewards; drop it, or drop {}", format_option("events"),
                                 format_scale_options()));
  const EventValues events(options.events);
  return {.kind = FeedbackKind::kEvents,
          .low = events.get_min_value(),
          .high = std::max(events.get_max_magnitude(), 1.0F),
          .events = events.to_string()};
}

}  // namespace

RewardScale apply_unrated_option(RewardScale scale, const ReadOptions& options) {
  if (options.unrated.empty()) return scale;
  const auto value = parse_number(options.unrated);
  if (!value || std::abs(*value) > kMaxValue)
    throw InputError(format_option("unrated", escape_control_bytes(options.unrated)) + " is not a number");
  scale.unrated = *value;
  return scale;
}

std::optional<RewardScale> parse_declared_scale(const ReadOptions& options) {
  if (!options.events.empty()) return make_event_scale(options);
  if (options.scale.empty()) return options.feedback == "likes" ? std::optional(RewardScale{}) : std::nullopt;
  if (options.feedback == "likes" || options.feedback == "counts") {
    throw InputError(fmt::format("{} is for ratings; drop it or {}", format_option("scale"),
                                 format_option("feedback", options.feedback)));
  }
  const std::string_view text = options.scale;
  const size_t colon = text.find(':');
  const auto low = parse_number(text.substr(0, colon));
  const auto high = parse_number(text.substr(colon + 1));
  RewardScale scale{FeedbackKind::kRatings, low.value_or(0), high.value_or(0)};
  if (!low || !high || !scale.is_valid()) {
    throw InputError(fmt::format("{} {} is not LOW:HIGH with LOW below HIGH, such as 1:5",
                                 format_option("scale"), quote_excerpt(text)));
  }
  return scale;
}

void check_options_match_scale(const ReadOptions& options, const RewardScale& scale) {
  const std::optional<RewardScale> declared = parse_declared_scale(options);
  const auto reject = [&](const std::string& names) {
    throw InputError(fmt::format("the model fixes the feedback ({}: {}); drop {}, or train a new model",
                                 scale.name(), scale.describe(), names));
  };
  if (!options.events.empty() && declared->events != scale.events) reject(format_option("events"));
  if (!options.unrated.empty() && !scale.is_unrated(apply_unrated_option({}, options).unrated))
    reject(format_option("unrated"));
  // Compare as floats, since bounds that were inferred from a log have that precision.
  const auto get_key = [](const RewardScale& other) {
    return std::tuple<FeedbackKind, float, float>(other.kind, other.low, other.high);
  };
  if ((options.feedback != "auto" && options.feedback != scale.name()) ||
      (!options.scale.empty() && get_key(scale) != get_key(*declared)))
    reject(format_scale_options());
}

RewardScale choose_scale(Log& log, const ReadOptions& options) {
  const bool expects_ratings = options.feedback == "ratings" || !options.scale.empty();
  if (expects_ratings && !log.has_values) {
    throw InputError(fmt::format("{}: no column of ratings; name one with {}, or drop {}", log.name,
                                 format_option("columns", "value=COLUMN"), format_scale_options()));
  }
  if (const auto declared = parse_declared_scale(options)) return *declared;
  if (options.feedback == "counts") return {FeedbackKind::kCounts};
  if (!log.has_values) return {FeedbackKind::kLikes};
  return infer_feedback(log, options);
}

double compute_count_cap(const Log& log) {
  const std::vector<float> sample = sample_values(log, 0);
  return sample.empty() ? 1 : get_quantile(sample, 0.99);
}

void note_out_of_range_values(Log& log, const RewardScale& scale) {
  if (!log.has_values) return;
  const ValueRange range(log);
  if (scale.kind == FeedbackKind::kLikes && range.min_positive < range.max) {
    log.summary.notes.push_back(
        fmt::format("the model learned from likes, so every value from {:g} to {:g} counts as a like",
                    range.min_positive, range.max));
  }
  if (scale.kind == FeedbackKind::kRatings &&
      (range.min < static_cast<float>(scale.low) || range.max > static_cast<float>(scale.high))) {
    log.summary.notes.push_back(
        fmt::format("ratings run from {:g} to {:g}; those outside the model's scale, {:g} to {:g}, count as "
                    "its nearest end",
                    range.min, range.max, scale.low, scale.high));
  }
}

}  // namespace tpgr
