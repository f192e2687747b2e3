#pragma once

#include "dataset/id_table.h"

namespace tpgr {

/// Maps the text of one context key's values to indices: of a category, or of a bin of numbers.
class ValueEncoder {
 public:
  /// A value with fewer users would describe those users, so it never enters a model.
  static constexpr size_t kMinUserCount = 10;
  static constexpr size_t kMaxValueCount = 1024;

  /// `user_counts` has the number of users of each of `values`.
  static ValueEncoder fit(std::string_view key, const IdTable& values,
                          std::span<const std::uint32_t> user_counts);

  size_t size() const { return categories_.size() + lower_bounds_.size(); }
  /// Returns kNone for a missing or unseen value.
  std::uint32_t find_value(std::string_view text) const;

  static void serialize(auto& self, auto& archive) {
    archive("categories", self.categories_);
    archive("lower_bounds", self.lower_bounds_);
    archive("upper_bound", self.upper_bound_);
  }
  bool is_valid() const;

 private:
  IdTable categories_;
  Array<double> lower_bounds_;  // Per bin, ascending and inclusive. Empty if there are categories.
  double upper_bound_ = 0;      // Of the last bin, inclusive.
};

}  // namespace tpgr
