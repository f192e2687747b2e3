#include "models/two_stage/context/value_encoder.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <map>
#include <ranges>

#include "dataset/cells.h"
#include "dataset/id_normalization.h"

namespace tpgr {
namespace {

/// A key with at most this many distinct numbers may hold codes, which must not share a bin.
constexpr size_t kMaxCodeCount = 32;
constexpr size_t kMaxQuantileBinCount = 10;

using UserCountByNumber = std::map<double, size_t>;

size_t sum_user_counts(const UserCountByNumber& numbers, size_t min_count = 0) {
  size_t total = 0;
  for (const size_t count : std::views::values(numbers)) total += count >= min_count ? count : 0;
  return total;
}

bool is_identifier_key(std::string_view key) {
  return to_lower(key).ends_with("_id") || key.ends_with("Id") || key.ends_with("ID");
}

/// A file, a data frame and JSON may each write the same Boolean or integer in another form.
std::uint32_t find_category(const IdTable& categories, std::string_view text) {
  if (const std::uint32_t index = find_known_id(categories, text); index != kNone) return index;
  const std::string lower = to_lower(text);
  if (lower != "true" && lower != "false") return kNone;
  for (const char* form :
       lower == "true" ? std::array{"true", "True", "TRUE"} : std::array{"false", "False", "FALSE"}) {
    if (const std::uint32_t index = categories.find(form); index != kNone) return index;
  }
  return kNone;
}

/// Returns nothing unless almost all users have a number.
UserCountByNumber count_numbers(const IdTable& values, std::span<const std::uint32_t> user_counts) {
  UserCountByNumber numbers;
  size_t text_count = 0;
  for (size_t value = 0; value < values.size(); ++value) {
    if (user_counts[value] == 0) continue;
    if (const std::optional<double> number = parse_number(values[value])) {
      numbers[*number] += user_counts[value];
    } else if (!is_null_literal(values[value])) {
      text_count += user_counts[value];
    }
  }
  return 20 * text_count <= sum_user_counts(numbers) ? numbers : UserCountByNumber();
}

/// Returns a number in (low, high] with the fewest significant digits. Requires low < high.
double find_round_number(double low, double high) {
  constexpr int kMaxAttempts = 3;
  double step = std::pow(10, std::ceil(std::log10(high - low)));
  for (int attempt = 0; attempt < kMaxAttempts; ++attempt, step /= 10) {
    if (const double rounded = std::floor(high / step) * step; rounded > low && rounded <= high)
      return rounded;
  }
  return high;
}

/// A quantile is some user's value, so each bound is a round number near it.
Array<double> compute_quantile_bounds(const UserCountByNumber& numbers) {
  std::vector<double> sorted;
  for (const auto& [number, count] : numbers) sorted.insert(sorted.end(), count, number);
  const size_t bin_count = std::min(kMaxQuantileBinCount, sorted.size() / (2 * ValueEncoder::kMinUserCount));
  Array<double> bounds(std::min<size_t>(bin_count, 1), std::numeric_limits<double>::lowest());
  for (size_t bin = 1; bin < bin_count; ++bin) {
    const size_t rank = bin * sorted.size() / bin_count;
    const size_t margin = sorted.size() / bin_count / 4;
    const double high = sorted[rank + margin];
    // If both ends are equal, that value is a common one.
    const double bound = sorted[rank - margin] < high ? find_round_number(sorted[rank - margin], high) : high;
    const auto count_below = [&](double limit) {
      return static_cast<size_t>(std::ranges::lower_bound(sorted, limit) - sorted.begin());
    };
    if (count_below(bound) >= count_below(bounds.back()) + ValueEncoder::kMinUserCount)
      bounds.push_back(bound);
  }
  return bounds;
}

}  // namespace

ValueEncoder ValueEncoder::fit(std::string_view key, const IdTable& values,
                               std::span<const std::uint32_t> user_counts) {
  ValueEncoder encoder;
  const UserCountByNumber numbers =
      is_identifier_key(key) ? UserCountByNumber() : count_numbers(values, user_counts);
  if (numbers.empty()) {
    std::vector<std::pair<std::int64_t, std::string_view>> common;
    for (size_t value = 0; value < values.size(); ++value) {
      if (user_counts[value] >= kMinUserCount)
        common.emplace_back(-std::int64_t{user_counts[value]}, values[value]);
    }
    std::ranges::sort(common);
    for (const auto& entry : common | std::views::take(kMaxValueCount))
      encoder.categories_.intern(entry.second);
  } else if (numbers.size() <= kMaxCodeCount &&
             10 * sum_user_counts(numbers, kMinUserCount) >= 9 * sum_user_counts(numbers)) {
    for (const auto& [number, count] : numbers) {
      if (count >= kMinUserCount) encoder.lower_bounds_.push_back(number);
    }
    encoder.upper_bound_ = encoder.lower_bounds_.back();
  } else {
    encoder.lower_bounds_ = compute_quantile_bounds(numbers);
    encoder.upper_bound_ = std::numeric_limits<double>::max();
  }
  return encoder;
}

std::uint32_t ValueEncoder::find_value(std::string_view text) const {
  text = trim_whitespace(text);
  if (lower_bounds_.empty()) return find_category(categories_, text);
  const std::optional<double> number = parse_number(text);
  if (!number || *number < lower_bounds_[0] || *number > upper_bound_) return kNone;
  return std::ranges::upper_bound(lower_bounds_, *number) - lower_bounds_.begin() - 1;
}

bool ValueEncoder::is_valid() const {
  return size() <= kMaxValueCount && (categories_.size() == 0 || lower_bounds_.empty()) &&
         std::ranges::all_of(lower_bounds_, [](double bound) { return std::isfinite(bound); }) &&
         std::ranges::is_sorted(lower_bounds_);
}

}  // namespace tpgr
