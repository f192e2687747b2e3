#include "models/two_stage/context/context_statistics.h"

#include <Eigen/Cholesky>
#include <ranges>

#include "base/parallel.h"
#include "kernels/kernels.h"

namespace tpgr {
namespace {

/// More positives would barely change the shares.
constexpr size_t kMaxContextPositives = 10'000'000;
constexpr size_t kMaxContextItems = 100'000;
constexpr size_t kCandidatesPerValue = 200;
/// The pseudo-count of a key is estimated on this many of the most popular items.
constexpr size_t kDispersionItemCount = 256;
constexpr double kMinPseudoCount = 2;
constexpr double kMaxPseudoCount = 100;

using ContextVector = Eigen::Matrix<float, kContextDimensions, 1>;

struct ContextPositive {
  UserId user;
  std::uint32_t context_row;
  size_t entry;
};

/// Assigns context rows in descending order of positives, and returns the item of each row.
std::vector<ItemId> assign_context_rows(std::span<const std::uint32_t> positive_counts, ContextModel& model) {
  std::vector<ItemId> items;
  for (ItemId item = 0; item < positive_counts.size(); ++item) {
    if (positive_counts[item] >= 2) items.push_back(item);
  }
  std::ranges::stable_sort(items, std::greater(), [&](ItemId item) { return positive_counts[item]; });
  items.resize(std::min(items.size(), kMaxContextItems));
  double total = 0;
  for (const ItemId item : items) total += positive_counts[item];
  model.item_rows = Array<std::uint32_t>(positive_counts.size(), kNone);
  for (const ItemId item : items) {
    model.item_rows[item] = model.item_shares.size();
    model.item_shares.push_back(static_cast<float>(positive_counts[item] / total));
  }
  return items;
}

/// Returns the directions of the items' leading factors, with mean 0 and covariance I under `shares`. The
/// mean vector of a value's positives is then the least-squares fit of its ratio of shares, less 1.
DenseMatrix compute_whitened_vectors(const ItemIndex& index, std::span<const ItemId> items,
                                     std::span<const float> shares) {
  using Square = Eigen::Matrix<float, kContextDimensions, kContextDimensions>;
  DenseMatrix vectors(items.size(), kContextDimensions);
  const auto get_vector = [&](size_t row) { return ContextVector::Map(vectors.row(row).data()); };
  ContextVector mean = ContextVector::Zero();
  for (size_t row = 0; row < items.size(); ++row) {
    const ChannelVectors factors(index.factors, index.get_item_row(items[row]));
    get_vector(row) = ContextVector::Map(factors.interaction().data()).normalized();
    mean += shares[row] * get_vector(row);
  }
  Square covariance = 1e-3F * Square::Identity();
  for (size_t row = 0; row < items.size(); ++row) {
    get_vector(row) -= mean;
    covariance += shares[row] * get_vector(row) * get_vector(row).transpose();
  }
  const Eigen::LLT<Square> cholesky(covariance);
  for (size_t row = 0; row < items.size(); ++row)
    get_vector(row) = cholesky.matrixL().solve(get_vector(row)).eval();
  return vectors;
}

/// Fits one key, given the item rows, shares and vectors of the model.
class ContextKeyFitter {
 public:
  /// `positives` are grouped by user. `items` has the item of each context row.
  ContextKeyFitter(const ContextModel& model, std::span<const ContextPositive> positives,
                   std::span<const ItemId> items, ContextKey& key)
      : model_(model), positives_(positives), items_(items), key_(key) {}

  /// `get_text(positive)` returns the key's value.
  void fit(const auto& get_text) {
    const std::vector<std::vector<std::uint32_t>> groups = group_by_value(get_text);
    key_.vectors = DenseMatrix(groups.size(), kContextDimensions);
    key_.shares.column_count = items_.size();
    key_.candidates.column_count = model_.item_rows.size();
    for (size_t value = 0; value < groups.size(); ++value) {
      ContextVector::Map(key_.vectors.row(value).data()) = compute_shrunk_mean(groups[value]);
      add_shares(groups[value]);
    }
    const double pseudo_count = estimate_pseudo_count(groups);
    for (size_t value = 0; value < groups.size(); ++value) {
      key_.smoothing.push_back(static_cast<float>(pseudo_count / std::max<size_t>(groups[value].size(), 1)));
      add_candidates(value);
    }
  }

 private:
  /// Fits `key_.values`, and returns the indices of each value's positives in ascending order.
  std::vector<std::vector<std::uint32_t>> group_by_value(const auto& get_text) {
    IdTable texts;
    std::vector<std::uint32_t> text_indices(positives_.size(), kNone);
    std::vector<std::uint32_t> user_counts;
    std::vector<UserId> last_users;
    for (size_t index = 0; index < positives_.size(); ++index) {
      const std::string_view text = get_text(positives_[index]);
      if (text.empty()) continue;
      const std::uint32_t text_index = text_indices[index] = texts.intern(text);
      user_counts.resize(texts.size());
      last_users.resize(texts.size(), kNone);
      user_counts[text_index] +=
          std::exchange(last_users[text_index], positives_[index].user) != positives_[index].user;
    }
    key_.values = ValueEncoder::fit(key_.name, texts, user_counts);
    std::vector<std::uint32_t> values(texts.size());
    for (size_t text = 0; text < texts.size(); ++text) values[text] = key_.values.find_value(texts[text]);

    std::vector<std::vector<std::uint32_t>> groups(key_.values.size());
    for (size_t index = 0; index < positives_.size(); ++index) {
      if (text_indices[index] != kNone && values[text_indices[index]] != kNone)
        groups[values[text_indices[index]]].push_back(index);
    }
    // A bin of numbers may still be filled by the requests of a few users.
    for (std::vector<std::uint32_t>& group : groups) {
      if (split_by_user(group).size() < ValueEncoder::kMinUserCount) group.clear();
    }
    return groups;
  }

  std::vector<std::span<const std::uint32_t>> split_by_user(std::span<const std::uint32_t> group) const {
    const auto has_same_user = [&](std::uint32_t left, std::uint32_t right) {
      return positives_[left].user == positives_[right].user;
    };
    return {std::from_range, group | std::views::chunk_by(has_same_user)};
  }

  /// Returns the mean item vector, with each axis shrunk by its sampling variance (the non-negative garrote).
  /// A user's positives are correlated, so the variance is that of the sums by user.
  ContextVector compute_shrunk_mean(std::span<const std::uint32_t> group) const {
    ContextVector total = ContextVector::Zero();
    ContextVector squares = ContextVector::Zero();
    for (const std::span<const std::uint32_t> user_positives : split_by_user(group)) {
      ContextVector sum = ContextVector::Zero();
      for (const std::uint32_t index : user_positives)
        kernels::add_scaled(model_.item_vectors.row(positives_[index].context_row), 1, sum.data());
      total += sum;
      squares += sum.cwiseAbs2();
    }
    const auto shrinkage = (1 - squares.array() / (total.array().square() + 1e-12F)).max(0.0F);
    return total.array() * shrinkage / static_cast<float>(std::max<size_t>(group.size(), 1));
  }

  void add_shares(std::span<const std::uint32_t> group) {
    std::vector<std::uint32_t> rows;
    rows.reserve(group.size());
    for (const std::uint32_t index : group) rows.push_back(positives_[index].context_row);
    std::ranges::sort(rows);
    std::vector<SparseEntry> shares;
    for (const auto run : rows | std::views::chunk_by(std::equal_to()))
      shares.push_back({run.front(), static_cast<float>(run.size()) / group.size()});
    // A value without data gets lifts near 0, because its smoothing exceeds every share.
    key_.shares.add_row(shares);
  }

  /// The method of moments: a count's variance is its Poisson variance plus expected^2 / pseudo-count.
  double estimate_pseudo_count(std::span<const std::vector<std::uint32_t>> groups) const {
    double excess_variance = 0;
    double expected_squares = 0;
    std::vector<double> counts(std::min(items_.size(), kDispersionItemCount));
    for (size_t value = 0; value < groups.size(); ++value) {
      const auto total = static_cast<double>(groups[value].size());
      std::ranges::fill(counts, 0);
      for (const auto [row, share] : key_.shares.row(value)) {
        if (row < counts.size()) counts[row] = share * total;
      }
      for (size_t row = 0; row < counts.size(); ++row) {
        const double expected = model_.item_shares[row] * total;
        const double prior =
            compute_prior_ratio(kernels::dot(key_.vectors.row(value), model_.item_vectors.row(row).data()));
        excess_variance += std::pow(counts[row] - expected * prior, 2) - counts[row];
        expected_squares += expected * expected;
      }
    }
    return excess_variance > 0
               ? std::clamp(expected_squares / excess_variance, kMinPseudoCount, kMaxPseudoCount)
               : kMaxPseudoCount;
  }

  void add_candidates(size_t value) {
    std::vector<std::pair<float, ItemId>> scored;
    for (const SparseEntry entry : key_.shares.row(value))
      scored.emplace_back(
          -std::log(model_.item_shares[entry.index]) - model_.compute_lift(key_, value, entry.index),
          items_[entry.index]);
    std::ranges::sort(scored);
    std::vector<SparseEntry> candidates;
    for (const auto& entry : scored | std::views::take(kCandidatesPerValue))
      candidates.push_back({entry.second, 1});
    key_.candidates.add_row(candidates);
  }

  const ContextModel& model_;
  std::span<const ContextPositive> positives_;
  std::span<const ItemId> items_;
  ContextKey& key_;
};

}  // namespace

ContextModel fit_context_statistics(const CsrMatrix& interactions, const DatasetContexts& contexts,
                                    std::span<const UserId> users, const ItemIndex& index,
                                    std::span<const Array<float>> weights) {
  ContextModel model;
  for (const ContextTable* table : {&contexts.by_user, &contexts.by_entry}) {
    for (const std::string& name : table->keys) model.keys.push_back({.name = name});
  }
  if (std::ranges::all_of(weights, &Array<float>::empty)) return model;

  std::vector<ContextPositive> positives;
  std::vector<std::uint32_t> positive_counts(interactions.column_count);
  for (const UserId user : users) {
    if (positives.size() >= kMaxContextPositives) break;
    for (size_t entry = interactions.starts[user]; entry < interactions.starts[user + 1]; ++entry) {
      if (interactions.entries[entry].reward <= 0) continue;
      positives.push_back({user, kNone, entry});
      ++positive_counts[interactions.entries[entry].index];
    }
  }
  const std::vector<ItemId> items = assign_context_rows(positive_counts, model);
  model.item_vectors = compute_whitened_vectors(index, items, model.item_shares);
  for (ContextPositive& positive : positives)
    positive.context_row = model.item_rows[interactions.entries[positive.entry].index];
  std::erase_if(positives, [](const ContextPositive& positive) { return positive.context_row == kNone; });

  const size_t user_key_count = contexts.by_user.keys.size();
  parallel_for(model.keys.size(), [&](size_t key_index) {
    if (weights[key_index].empty()) return;
    ContextKey& key = model.keys[key_index];
    ContextKeyFitter(model, positives, items, key).fit([&](const ContextPositive& positive) {
      return key_index < user_key_count
                 ? get_context_value(contexts.by_user.get_tuple(positive.user), key_index)
                 : get_context_value(contexts.by_entry.get_tuple(positive.entry), key_index - user_key_count);
    });
    if (key.is_used()) key.weights = weights[key_index];
  });
  return model;
}

}  // namespace tpgr
